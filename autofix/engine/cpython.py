"""Keeping CPython's collector and stack out of the way of a long analysis.

The collector is touched only in a process of our own. A host keeps all its settings.
"""

from __future__ import annotations

import gc
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from threading import Lock
from typing import TypeVar

from autofix import limits

Result = TypeVar("Result")

_STACK_SLOTS = 140_000
"""Just over a megabyte, which CPython rounds up to two."""
_is_own_process = False
_lock = Lock()
_former_limits: list[int] = []
"""One for each analysis that is under way, in any thread."""


def claim_process() -> None:
    global _is_own_process
    _is_own_process = True


@contextmanager
def deep_recursion() -> Iterator[None]:
    """Room to parse, walk and interpret the deepest syntax that is accepted."""
    with _lock:
        _former_limits.append(sys.getrecursionlimit())
        sys.setrecursionlimit(max(_former_limits[0], limits.PYTHON_FRAMES))
    try:
        yield
    finally:
        with _lock:
            sys.setrecursionlimit(_former_limits.pop())


@contextmanager
def collecting_rarely() -> Iterator[None]:
    """Left on, the collector spends most of a run walking syntax trees."""
    if not _is_own_process:
        yield
        return
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()  # or the next allocation would start a collection of all that was made
        gc.unfreeze()
        if was_enabled:
            gc.enable()


def keep_all() -> None:
    """What exists now is no garbage, so the collector need not look at it."""
    if _is_own_process:
        gc.freeze()


def collect_if_due() -> None:
    """To be called when no run is held, as each leaves a web of cycles behind."""
    if _is_due():
        gc.collect()
        gc.freeze()


def collect_around_kept_runs() -> None:
    """What survives is looked at again now and then, as a frozen run would never be freed."""
    if _is_due():
        gc.collect(2 if gc.get_count()[2] >= limits.YOUNG_COLLECTIONS else 1)


def _is_due() -> bool:
    return _is_own_process and gc.get_count()[0] > limits.UNCOLLECTED_OBJECTS


def on_roomy_stack(work: Callable[[], Result]) -> Result:
    """CPython maps and unmaps a block of its frame stack whenever a call crosses the block's edge.

    An interpreter crosses it all the time. One huge frame gets a block with room to spare.
    """

    def holder() -> Result:
        return work()

    holder.__code__ = holder.__code__.replace(co_stacksize=_STACK_SLOTS)
    return holder()
