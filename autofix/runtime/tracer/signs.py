"""Signs of gradients that are lost or misused. Alone they prove nothing: they confirm findings."""

from __future__ import annotations

import functools
import warnings
import weakref
from typing import Any, Callable, Iterable

import torch

from . import gradients, graphs, stacks
from .channel import emit
from .patches import patch
from .stacks import Stack

_WATCHED_PASSES = 200
"""Only this many passes are watched: the bugs show early, and looking makes a GPU wait."""
CUTS = frozenset(
    {"detach", "_local_scalar_dense", "argmax", "argmin", "gt", "ge", "lt", "le", "eq"}
)


class _Gradients:
    """What has become of one optimizer's."""

    def __init__(self) -> None:
        self.pending: Stack | None = None
        """The latest backward pass that reached them since the last step."""
        self.is_used = self.is_carried = False


class _Token:
    """Lives as long as the graph that it is kept in."""


_states: weakref.WeakKeyDictionary[Any, _Gradients] = weakref.WeakKeyDictionary()
_tokens: dict[tuple[Stack, int], weakref.WeakSet[_Token]] = {}
_said: set[tuple[str, Stack]] = set()
_clips: list[Stack] = []
"""Since the latest backward pass."""
_plain_float = torch.Tensor.__float__
_passes = 0
is_watching = _has_warned = False


def sign(kind: str, stack: Stack | None = None) -> None:
    stack = stacks.here() if stack is None else stack
    if stack and (kind, stack[:2]) not in _said:
        _said.add((kind, stack[:2]))
        emit("sign", kind=kind, stack=stacks.serialised(stack))


def watch() -> None:
    global is_watching
    is_watching = True
    patch(torch.Tensor, "__float__", _as_float)
    for name in ("clip_grad_norm_", "clip_grad_value_"):
        clip = _noting(getattr(torch.nn.utils, name))
        for module in (torch.nn.utils, torch.nn.utils.clip_grad):
            patch(module, name, clip)


def _noting(clip: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(clip)
    def noted(*args: Any, **kwargs: Any) -> Any:
        if is_watching:
            _clips.append(stacks.here())
            if not any(each.pending for each in list(_states.values())):
                sign("idle-clip")
        return clip(*args, **kwargs)

    return noted


def before_operation(name: str, args: Any) -> None:
    if "unscale" in name:
        for clip in _clips:
            sign("scaled-clip", clip)
    elif (name in CUTS or not torch.is_grad_enabled()) and any(map(_needs_gradient, args)):
        sign("cut")


def _needs_gradient(value: object) -> bool:
    return isinstance(value, torch.Tensor) and value.requires_grad


def _as_float(tensor: torch.Tensor) -> float:
    """A constructor reads a list's members with this, out of every mode's sight."""
    if is_watching and tensor.requires_grad:
        sign("cut")
    if tensor.requires_grad and not _has_warned:
        return _warning_the_caller(tensor)
    return float(_plain_float(tensor))


def _warning_the_caller(tensor: torch.Tensor) -> float:
    """Torch warns once of this conversion, and would name the tracer's line as its place."""
    global _has_warned
    with warnings.catch_warnings(record=True) as caught:
        value = float(_plain_float(tensor))
    _has_warned = torch.is_grad_enabled()
    for each in caught:
        warnings.warn(each.message, stacklevel=3)
    return value


def _has_gradients(optimizer: Any) -> bool:
    """Shards and other subclasses are not looked into."""
    held = (each.grad for each in gradients.parameters(optimizer) if each.grad is not None)
    return any(
        type(each) is not torch.Tensor or each.is_sparse or each.is_meta or bool(each.any())
        for each in held
    )


def _settle(optimizer: Any) -> _Gradients:
    state = _states.setdefault(optimizer, _Gradients())
    if not _has_gradients(optimizer):
        if state.pending:
            sign("dropped", state.pending)
        state = _states[optimizer] = _Gradients()
    return state


def before_pass(outputs: Iterable[Any], optimizers: list[Any], *, accumulates: bool) -> None:
    global _passes, is_watching
    if not accumulates:
        sign("cut")
        return
    _passes += 1
    is_watching = _passes < _WATCHED_PASSES
    _clips.clear()
    stack, roots = stacks.here(), graphs.roots_of(outputs)
    leaves = graphs.trained_through(roots)
    unowned = set(leaves)
    for optimizer in optimizers:
        state, own = _settle(optimizer), set(map(id, gradients.parameters(optimizer)))
        state.is_carried |= state.is_used
        state.pending = stack if own & leaves else state.pending
        unowned -= own
    if unowned and optimizers:
        sign("unowned")
    # A total may keep only one term of the loss, and with it the start of the graph.
    starts = [node for node in graphs.below(roots) if not hasattr(node, "variable")][-1:]
    for position, node in enumerate([*roots[:1], *starts]):
        tokens = _tokens.setdefault((stack, position), weakref.WeakSet())
        if len(tokens) > 1:
            sign("kept")
        tokens.add(node.metadata.setdefault("autofix", _Token()))


def before_step(optimizer: Any) -> None:
    state = _settle(optimizer)
    if state.is_carried:
        sign("summed")
    state.pending, state.is_used, state.is_carried = None, True, False
