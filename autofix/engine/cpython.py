"""Making room on CPython's stack for a long analysis."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from threading import Lock
from typing import TypeVar

from autofix import limits

Result = TypeVar("Result")

_STACK_SLOTS = 140_000
"""The size of the huge frame: just over a megabyte, which CPython rounds up to two."""
_lock = Lock()
_former_limits: list[int] = []
"""The recursion limit to restore for each analysis that is under way, in any thread."""


@contextmanager
def deep_recursion() -> Iterator[None]:
    """Raise the recursion limit far enough for the deepest syntax that is accepted."""
    with _lock:
        _former_limits.append(sys.getrecursionlimit())
        sys.setrecursionlimit(max(_former_limits[0], limits.PYTHON_FRAMES))
    try:
        yield
    finally:
        with _lock:
            sys.setrecursionlimit(_former_limits.pop())


def on_roomy_stack(work: Callable[[], Result]) -> Result:
    """Run the work below one huge frame, for speed.

    CPython maps and unmaps a block of its frame stack whenever a call crosses the block's edge,
    which an interpreter does all the time. One huge frame gets a block with room to spare.
    """

    def holder() -> Result:
        return work()

    holder.__code__ = holder.__code__.replace(co_stacksize=_STACK_SLOTS)
    return holder()
