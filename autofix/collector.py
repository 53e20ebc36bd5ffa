"""Keeping CPython's collector out of the way of a long analysis.

The collector is touched only in a process of our own. A host keeps all its settings.
"""

from __future__ import annotations

import gc
from collections.abc import Iterator
from contextlib import contextmanager

from autofix import limits

_is_own_process = False
_grace = limits.UNCOLLECTED_OBJECTS
"""The objects that may yet be made before any is collected. Most checks end sooner."""
_survivors = 0
"""The objects that have outlived one collection, and have not been looked at since."""


def claim_process() -> None:
    """The collector's first threshold is raised, as imports make many objects and no garbage."""
    global _is_own_process
    _is_own_process = True
    gc.set_threshold(limits.OBJECTS_OF_IMPORTS)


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
        collect_latest()
        keep_all()  # or the next allocation would start a collection of all that was made
        gc.unfreeze()
        if was_enabled:
            gc.enable()


def keep_all() -> None:
    """What exists now is no garbage, so the collector need not look at it."""
    global _grace, _survivors
    if _is_own_process:
        _grace, _survivors = _grace - gc.get_count()[0], 0
        gc.freeze()


def collect_latest() -> None:
    """Each run leaves a web of cycles, which is cheapest to free while the processor caches it."""
    global _survivors
    made = gc.get_count()[0]
    if _is_own_process and made > max(_grace, limits.YOUNG_OBJECTS):
        if _grace > 0:
            keep_all()  # Freeing what has gathered so far would cost more than its room is worth.
        else:
            _survivors += max(0, made - gc.collect(0))


def collect_between_entries() -> None:
    """No run is held then, so whatever survives is kept for good."""
    if _is_due():
        gc.collect()
        keep_all()


def collect_between_searches(*, is_huge: bool) -> None:
    """What survives is looked at again now and then, as a frozen run would never be freed."""
    global _survivors
    made = _survivors + gc.get_count()[0]
    is_crowded = _is_own_process and is_huge and made > limits.SURVIVING_IN_A_HUGE_PROJECT
    if is_crowded:
        gc.unfreeze()  # A tree that a proof has read is part of a cycle.
    if is_crowded or _is_due():
        gc.collect()
        _survivors = 0


def _is_due() -> bool:
    return _survivors > limits.SURVIVING_OBJECTS
