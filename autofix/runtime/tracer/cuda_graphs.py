"""CUDA graphs: no value may be read while one is captured, and a replay runs no Python."""

from __future__ import annotations

import functools
import weakref
from contextlib import ExitStack
from typing import Any, Callable, ContextManager

import torch

from . import stacks
from .patches import patch

Repetition = Callable[[], ContextManager[object]]
"""What the tracer does around each replay, in place of what it could not do in the capture."""

is_capturing = False
_pending: list[Repetition] = []
_repetitions: weakref.WeakKeyDictionary[Any, list[Repetition]] = weakref.WeakKeyDictionary()


def at_each_replay(repetition: Repetition) -> None:
    """Register work for the graph that is being captured."""
    _pending.append(repetition)


def watch() -> None:
    kind: Any = torch.cuda.CUDAGraph
    begin, end, replay = kind.capture_begin, kind.capture_end, kind.replay

    @functools.wraps(begin)
    def begun(graph: Any, *args: Any, **kwargs: Any) -> None:
        global is_capturing
        begin(graph, *args, **kwargs)
        is_capturing = True

    @functools.wraps(end)
    def ended(graph: Any) -> None:
        global is_capturing
        is_capturing, _repetitions[graph] = False, _pending.copy()
        _pending.clear()
        end(graph)

    @functools.wraps(replay)
    def replayed(graph: Any) -> None:
        stacks.blind("cuda graph")
        with ExitStack() as around:
            for repetition in _repetitions.get(graph, ()):
                around.enter_context(repetition())
            replay(graph)

    patch(kind, "capture_begin", begun)
    patch(kind, "capture_end", ended)
    patch(kind, "replay", replayed)
