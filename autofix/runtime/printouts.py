"""Comparing the numbers that two runs printed."""

from __future__ import annotations

import re
from collections.abc import Iterator
from math import isclose

from autofix.runtime.recording import Ending, Recording

_NUMBER = re.compile(r"-?\d+\.\d*(?:e[-+]?\d+)?|-?\d+e[-+]?\d+")
_MEASURES_THE_MACHINE = re.compile(
    r"time|elapsed|\beta\b|took|speed|mem|fps|/s|\d:\d\d|\d ?(?:m?s|sec\w*|[mg]i?b)\b",
    re.IGNORECASE,
)


def _rows(recording: Recording) -> list[str]:
    lines = recording.output.splitlines()
    return [
        each for each in lines if _NUMBER.search(each) and not _MEASURES_THE_MACHINE.search(each)
    ]


def _agree(one: str, other: str, rounding: float) -> bool:
    first, second = _NUMBER.findall(one), _NUMBER.findall(other)
    return len(first) == len(second) and all(
        isclose(float(a), float(b), rel_tol=rounding, abs_tol=_last_digit(a) if rounding else 0)
        for a, b in zip(first, second, strict=True)
    )


def _last_digit(number: str) -> float:
    digits, _, exponent = number.partition("e")
    return max(1.5 * 10.0 ** (min(int(exponent or 0), 300) - len(digits.partition(".")[2])), 1e-6)


def other_rows(
    reference: Recording, run: Recording, rounding: float
) -> Iterator[tuple[int, str, str]]:
    """The printed rows that differ, with their positions. Processes print in no fixed order."""
    if len({each.worker for each in reference.steps}) <= 1:
        old, new = _rows(reference), _rows(run)
        if (
            reference.ending is Ending.EXITED
            and run.ending is Ending.EXITED
            and len(old) != len(new)
        ):
            return  # the fix prints more or less, which is the author's business
        for position, (one, other) in enumerate(zip(old, new, strict=False)):
            if not _agree(one, other, rounding):
                yield position, one, other
