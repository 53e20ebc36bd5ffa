"""Optimizer steps: their writes, their gradients, and the limit on their number."""

from __future__ import annotations

import functools
import gc
import os
import sys
import time
import weakref
from array import array
from collections import Counter
from contextlib import contextmanager, suppress
from itertools import count
from types import MethodType
from typing import Any, Callable, Iterator

import torch

from . import cuda_graphs, gradients, graphs, identities, reference, signs, stacks, versions
from .channel import FOLDER, SETTINGS, emit, tally
from .learning import observer
from .patches import EngineProxy, patch
from .saves import before_write, local, storage_of
from .stacks import Stack
from .writes import unwatched


class _Record:
    def __init__(self) -> None:
        self.index = next(_indices)
        self.built = stacks.here()[:1]
        self.steps = 0
        self.waiting = -1
        """How many changed statements had not run at its last step."""
        self.is_stepping = False


_indices = count()
_records: weakref.WeakKeyDictionary[Any, _Record] = weakref.WeakKeyDictionary()
_history = array("L")
"""The optimizer of each step so far."""
_passes: Counter[Stack] = Counter()
_is_awaited = False
_first_update: list[float] = []


def taken() -> int:
    return len(_history)


def progress() -> int:
    """How far the run has come, as the limit counts it.

    An optimizer that is gone counts too, or a run with this limit would end in its phase.
    """
    return max([0, *_passes.values(), *Counter(_history).values()])


def optimizer_at(step: int) -> int | None:
    return _history[step] if step < len(_history) else None


def has_optimizers() -> bool:
    return bool(_history or _records)


def announce_next() -> None:
    """Report the optimizer that steps next, which tells a loop over updates from one over nets."""
    global _is_awaited
    _is_awaited = True


def may_train(leaves: set[int]) -> bool:
    owned = (id(each) for optimizer in list(_records) for each in gradients.parameters(optimizer))
    return not has_optimizers() or not leaves.isdisjoint(owned)


def is_stepped(storage: int) -> bool:
    owned = (each for optimizer in list(_records) for each in gradients.parameters(optimizer))
    return storage in map(storage_of, owned)


def _before_backward(stack: Stack) -> None:
    """Where updates are written by hand, the limit counts backward passes."""
    if not has_optimizers():
        _passes[stack] += 1
        if _is_enough(_passes[stack] - 1):
            _stop()


def _is_enough(taken: int) -> bool:
    _first_update[:] = _first_update or [time.monotonic()]
    if SETTINGS["is_live"]:
        return False
    if (SETTINGS["steps"] and taken >= SETTINGS["steps"]) or reference.has_shown_enough(taken):
        return True
    reference.before_step(taken)
    if not SETTINGS["early_stop"]:
        return False
    fewest, seconds = SETTINGS["early_stop"]
    # Each optimizer has to step after the last of the changes has run.
    is_covered = not versions.waiting and not any(each.waiting for each in list(_records.values()))
    return bool(taken >= fewest and is_covered and time.monotonic() - _first_update[0] > seconds)


class _CountingEngine(EngineProxy):
    """Stands in for autograd's engine, which both `backward` and `grad` go through."""

    _count = 0

    def run_backward(self, outputs: Any, *rest: Any, **named: Any) -> Any:
        if torch._C._current_autograd_node() is not None:  # a part of a pass that is under way
            return self._engine.run_backward(outputs, *rest, **named)
        if cuda_graphs.is_capturing:
            if named.get("accumulate_grad", True):
                cuda_graphs.at_each_replay(functools.partial(_replayed_pass, stacks.here()))
            return self._engine.run_backward(outputs, *rest, **named)
        _before_backward(stacks.here())
        tally("backward")
        if signs.is_watching:
            with unwatched():
                accumulates = named.get("accumulate_grad", True)
                signs.before_pass(outputs, list(_records), accumulates=accumulates)
        leaves = _unowned_leaves(outputs) if SETTINGS["records_gradients"] else []
        with gradients.collected(leaves) as given:
            result = self._engine.run_backward(outputs, *rest, **named)
        if leaves and named.get("accumulate_grad", True):
            self._count += 1
            with unwatched():
                gradients.record_pass(leaves, given, self._count)
        return result


@contextmanager
def _replayed_pass(stack: Stack) -> Iterator[None]:
    """A pass that is out of sight would make each later step look as if it had no gradients."""
    observer.finish(may_go_on=True)
    signs.is_watching = False
    _before_backward(stack)
    tally("backward")
    yield


def _unowned_leaves(outputs: Any) -> list[torch.Tensor]:
    """The leaves of a pass whose gradients no optimizer's step will show."""
    nodes = graphs.below(graphs.roots_of(outputs))
    leaves = [node.variable for node in nodes if hasattr(node, "variable")]
    return [] if has_optimizers() and may_train(set(map(id, leaves))) else leaves


def watch_passes() -> None:
    variable: Any = torch.autograd.Variable
    patch(variable, "_execution_engine", _CountingEngine(variable._execution_engine))


def _stop() -> None:
    """Leave at once: code that runs at the end would save a model that is not trained."""
    observer.finish()
    emit("stopped")
    for optimizer, record in list(_records.items()):
        if not record.steps:
            emit("idle", kind=type(optimizer).__name__, stack=stacks.serialised(record.built))
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError, ValueError, AttributeError):
            stream.flush()
    with suppress(OSError):
        os.close(os.open(os.path.join(FOLDER, "stopped"), os.O_CREAT))
    os._exit(0)


def watch_optimizers() -> None:
    # The second is how a copied or unpickled optimizer comes to be.
    for name in ("__init__", "__setstate__"):
        patch(torch.optim.Optimizer, name, _registering(getattr(torch.optim.Optimizer, name)))
    for each in gc.get_objects() if SETTINGS["is_live"] else ():
        if issubclass(type(each), torch.optim.Optimizer) and "param_groups" in vars(each):
            _adopt(each)


def _adopt(optimizer: Any) -> None:
    """Trace an optimizer older than the tracer. A scheduler may have bound its untraced step."""
    _register(optimizer)
    _records[optimizer].built = ()
    if bound := vars(optimizer).get("step"):
        step = functools.wraps(bound)(lambda _, *args, **kwargs: bound(*args, **kwargs))
        patch(optimizer, "step", MethodType(_traced(step), optimizer))


def _registering(initialise: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(initialise)
    def register(optimizer: Any, *args: Any, **kwargs: Any) -> None:
        initialise(optimizer, *args, **kwargs)
        if not SETTINGS["is_over"]:
            _register(optimizer)

    return register


def _register(optimizer: Any) -> None:
    if optimizer not in _records:
        _records[optimizer] = _Record()
        if SETTINGS["records_gradients"]:
            with unwatched():
                identities.of(gradients.parameters(optimizer))
    kind = type(optimizer)
    if getattr(kind.step, "traced_by", None) != __name__:
        patch(kind, "step", _traced(kind.step))


def _traced(step: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(step)
    def traced(optimizer: Any, *args: Any, **kwargs: Any) -> Any:
        if SETTINGS["is_over"]:  # A scheduler keeps the step that it has found.
            return step(optimizer, *args, **kwargs)
        record = _records.get(optimizer) or _records.setdefault(optimizer, _Record())
        if record.is_stepping:  # through super().step()
            return step(optimizer, *args, **kwargs)
        if cuda_graphs.is_capturing:
            cuda_graphs.at_each_replay(functools.partial(_replayed_step, optimizer, record))
            return step(optimizer, *args, **kwargs)
        if _is_enough(record.steps):
            _stop()
        was_stepping = local.is_stepping
        record.is_stepping = local.is_stepping = True
        try:
            if args and callable(args[0]):
                return step(optimizer, _closure(optimizer, record, args[0]), *args[1:], **kwargs)
            if callable(kwargs.get("closure")):
                kwargs["closure"] = _closure(optimizer, record, kwargs["closure"])
                return step(optimizer, *args, **kwargs)
            _count(optimizer, record)
            if not type(optimizer).__module__.startswith("torch.optim."):
                return step(optimizer, *args, **kwargs)
            with unwatched():
                stepped = (p for p in gradients.parameters(optimizer) if p.grad is not None)
                before_write(stepped, "step")
                return step(optimizer, *args, **kwargs)
        finally:
            record.is_stepping, local.is_stepping = False, was_stepping
            _record_weights(optimizer, record)

    traced.traced_by = __name__  # type: ignore[attr-defined]
    return traced


@contextmanager
def _replayed_step(optimizer: Any, record: _Record) -> Iterator[None]:
    """A replay writes its gradients into the tensors of the capture, where they stay."""
    if _is_enough(record.steps):
        _stop()
    yield
    _count(optimizer, record)
    _record_weights(optimizer, record)


def _record_weights(optimizer: Any, record: _Record) -> None:
    if SETTINGS["records_gradients"]:
        with unwatched():
            gradients.record_weights(optimizer, record.index, record.steps)


def _closure(optimizer: Any, record: _Record, closure: Callable[[], Any]) -> Callable[[], Any]:
    """A closure is no part of the step, and the gradients exist only once it has run."""
    steps_before = record.steps

    def run() -> Any:
        local.is_stepping = False
        try:
            loss = closure()
        finally:
            local.is_stepping = True
        if record.steps == steps_before:
            _count(optimizer, record)
        return loss

    return run


def _count(optimizer: Any, record: _Record) -> None:
    global _is_awaited
    record.steps += 1
    _history.append(record.index)
    record.waiting = len(versions.waiting)
    tally("step")
    if signs.is_watching:
        with unwatched():
            signs.before_step(optimizer)
    if _is_awaited:
        _is_awaited = False
        emit("next-step", optimizer=record.index)
    if SETTINGS["records_gradients"]:
        given = (each.grad for each in gradients.parameters(optimizer))
        reference.note_trained(sum(each.numel() for each in given if each is not None))
        with unwatched():
            gradients.record(optimizer, record.index, record.steps)
