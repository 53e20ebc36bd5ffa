"""What became of each parameter in a pass through DistributedDataParallel.

Torch's error only numbers the parameters that got no gradient. This names them, and says why.
"""

from __future__ import annotations

import functools
import re
import sys
import weakref
from types import FrameType
from typing import Any, Callable, Iterator

import torch

from . import stacks
from .channel import SETTINGS
from .crashes import Cause, frames_of
from .patches import patch
from .signs import CUTS
from .stacks import Stack

_INDICES = re.compile(r"indices which did not receive grad for rank (\d+):((?: \d+)+)")
_WALKED_BY = "autofix.walked_by"


class _Pass:
    """What is known of one backward pass. It holds no node, so it keeps no graph alive."""

    def __init__(self, parameters: list[torch.Tensor]) -> None:
        self.watched = set(map(id, parameters))
        self.uses: dict[int, tuple[str, Stack]] = {}
        self.cuts: dict[int, Stack] = {}


class _Replica:
    def __init__(self, parameters: list[torch.Tensor]) -> None:
        self.parameters = parameters
        """The parameters as the reducer numbers them, whatever has been frozen since."""
        self.last = _Pass([])
        self.used_before: set[int] = set()


_replicas: weakref.WeakKeyDictionary[Any, _Replica] = weakref.WeakKeyDictionary()
_under_way: list[_Pass] = []
is_watching = False


def watch() -> None:
    wrapper: Any = torch.nn.parallel.DistributedDataParallel
    if not hasattr(wrapper, "_build_params_for_reducer"):
        return
    number, forward = wrapper._build_params_for_reducer, wrapper.forward

    @functools.wraps(number)
    def numbered(self: Any) -> Any:
        global is_watching
        result = number(self)
        _replicas[self], is_watching = _Replica(list(result[0])), True
        return result

    @functools.wraps(forward)
    def watched(self: Any, *args: Any, **kwargs: Any) -> Any:
        replica = _replicas.get(self)
        if replica is None or not torch.is_grad_enabled():
            return forward(self, *args, **kwargs)
        current = _Pass(replica.parameters)
        _under_way.append(current)
        try:
            result = forward(self, *args, **kwargs)
        finally:
            _under_way.remove(current)
        # The error comes as a pass begins, and is about the one before.
        replica.used_before.update(replica.last.uses)
        replica.last = current
        return result

    patch(wrapper, "_build_params_for_reducer", numbered)
    patch(wrapper, "forward", watched)


def before_operation(name: str, args: Any) -> None:
    is_cut = name in CUTS and torch.is_grad_enabled()
    for current in _under_way:
        for given in args:
            for each in given if isinstance(given, (list, tuple)) else (given,):
                key = id(each)
                if key in current.watched and current.uses.get(key, ("",))[0] != "dropped":
                    current.uses[key] = "cut" if is_cut else _kind_of_use(each), stacks.here()
    if is_cut and args and isinstance(args[0], torch.Tensor) and args[0].requires_grad:
        for current in (*_under_way, *(each.last for each in list(_replicas.values()))):
            _note_cut(current, args[0])


def _kind_of_use(parameter: torch.Tensor) -> str:
    """Named for what must have happened, should the parameter get no gradient after all."""
    if not parameter.requires_grad:
        return "frozen"
    if torch.is_grad_enabled():
        return "dropped"
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        # A custom Function runs with gradients off, and has a graph all the same.
        names = frame.f_globals.get("__name__"), frame.f_code.co_name
        if names == ("torch.utils.checkpoint", "forward"):
            given = frame.f_locals.get("args", ())
            has_graph = any(getattr(each, "requires_grad", False) for each in given)
            return "dropped" if has_graph else "checkpoint"
        if names == ("torch.autograd.function", "apply"):
            return "dropped"
        frame = frame.f_back
    return "no-grad"


def _note_cut(current: _Pass, tensor: torch.Tensor) -> None:
    """Each node is walked once in a pass, so the first cut above a parameter is the one kept."""
    # Asking a view for its node may make torch build one.
    root = (tensor if tensor._base is None else tensor._base).grad_fn
    nodes: list[Any] = [root]
    stack = stacks.here()
    for node in nodes:
        if hasattr(node, "variable"):
            current.cuts.setdefault(id(node.variable), stack)
        elif node is not None and current not in node.metadata.setdefault(_WALKED_BY, []):
            node.metadata[_WALKED_BY].append(current)
            nodes += [parent for parent, _ in node.next_functions]


def examine(built_at: Callable[[object], Stack], error: BaseException) -> Iterator[Cause]:
    match = _INDICES.search(str(error))
    selves = (frame.f_locals.get("self") for frame in frames_of(error)) if match else ()
    wrappers: list[Any] = [w for each in selves for w in list(_replicas) if w is each]
    # Once a live trace has ended, the last pass that it saw is not the one that failed.
    if not match or not wrappers or SETTINGS["is_over"]:
        return
    replica, root = _replicas[wrappers[-1]], wrappers[-1].module
    unused = (id(replica.parameters[int(index)]) for index in match[2].split())
    fates = {key: _fate(replica, key) for key in unused}
    for path, part, key in _folded(root, "", fates, set(map(id, replica.parameters))):
        reason, stack = fates[key]
        yield Cause(reason, path, stack, built_at(part), f"rank {match[1]}")


def _fate(replica: _Replica, key: int) -> tuple[str, Stack]:
    last = replica.last
    reason, stack = last.uses.get(key, ("skipped" if key in replica.used_before else "idle", ()))
    return ("cut", last.cuts[key]) if reason == "dropped" and key in last.cuts else (reason, stack)


def _folded(
    module: torch.nn.Module, prefix: str, fates: dict[int, tuple[str, Stack]], watched: set[int]
) -> Iterator[tuple[str, object, int]]:
    """The largest modules whose parameters all share one fate, and the parameters left over."""
    for name, parameter in module.named_parameters(recurse=False):
        if id(parameter) in fates:
            yield prefix + name, parameter, id(parameter)
    for name, child in module.named_children():
        keys = [id(each) for each in child.parameters() if id(each) in watched]
        reasons = {fates.get(key, ("",))[0] for key in keys}
        if len(reasons) == 1 and all(reasons):
            yield prefix + name, child, keys[0]
        elif any(reasons):
            yield from _folded(child, f"{prefix}{name}.", fates, watched)
