"""Making the user's own run serve as the reference that fixes are compared with.

Recording is dear, so a run that shows no fault in its first steps stops doing it.
"""

from __future__ import annotations

import sys
import time
from itertools import count

from .channel import SETTINGS, emit

_OPENING_STEPS = 2
_MOST_ELEMENTS = 50_000_000
_MOST_WRITES = 20_000
_latest_crash: list[float] = []
"""The step and the time at which torch would last have raised for a new cause."""


def watch_output() -> None:
    """The output goes to the user's terminal, where autofix cannot read it."""
    write, writes = sys.stdout.write, count()

    def noted(text: str) -> int:
        written = write(text)
        if SETTINGS["records_gradients"] and next(writes) < _MOST_WRITES:
            emit("printed", text=text)
        return written

    sys.stdout.write = noted  # type: ignore[method-assign]


def note_crash(progress: int) -> None:
    _latest_crash[:] = progress, time.monotonic()


def before_step(taken: int) -> None:
    if taken >= (SETTINGS["recorded_steps"] if _latest_crash else _OPENING_STEPS):
        _stop_recording()


def note_trained(elements: int) -> None:
    if elements > _MOST_ELEMENTS:
        _stop_recording()


def _stop_recording() -> None:
    if SETTINGS["records_gradients"] and not SETTINGS["scratch"]:
        SETTINGS["records_gradients"] = False
        emit("unrecorded")


def has_shown_enough(taken: int) -> bool:
    """Whether a program that would have crashed has since gone on for long with nothing new."""
    if not (_latest_crash and SETTINGS["after_crash"]):
        return False
    (step, then), (steps, seconds) = _latest_crash, SETTINGS["after_crash"]
    return bool(taken >= step + steps and time.monotonic() - then > seconds)
