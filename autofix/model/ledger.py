"""What the dataflow analysis says of one write: cleared, a suspect, or open."""

from __future__ import annotations

from enum import IntEnum
from typing import NamedTuple


class WriteStatus(IntEnum):
    """Whether a write may be a bug. Of several writes on one line, the highest status counts."""

    CLEARED = 0
    """The write is harmless on every path."""
    OPEN = 1
    """The write's harm depends on callers, on state or on code out of sight."""
    SUSPECT = 2
    """A save in the same function may reach the write."""


class Ground(IntEnum):
    """Why a write has its status. Of several grounds, the highest counts."""

    NO_TENSOR = 0
    FRESH = 1
    STEP = 2
    WEIGHTS = 3
    LAYER = 4
    SHARED_FIELD = 5
    STATE = 6
    HANDED_ON = 7
    UNSEEN = 8
    ARGUMENT = 9
    VIEW = 10
    LEAF = 11
    MAYBE_SAVED = 12
    """The target is saved only if it is a tensor, and another operand needs a gradient."""
    SAVED = 13

    @property
    def status(self) -> WriteStatus:
        if self <= Ground.FRESH:
            return WriteStatus.CLEARED
        return WriteStatus.SUSPECT if self >= Ground.MAYBE_SAVED else WriteStatus.OPEN


class Premise(IntEnum):
    """What a file cannot show of a field of `self`, and the rest of the project has to."""

    SET_HERE = 0
    """No other code sets the field."""
    UNHOOKED = 1
    """The field's layer has no hook, and keeps the options that it was built with."""
    CALLED_HERE = 2
    """No other code calls the field's layer, or takes it apart."""


class WriteVerdict(NamedTuple):
    line: int
    ground: Ground
    saves: tuple[int, ...] = ()
    """The lines that may save a suspect's target, or the unseen calls that had an open one's."""
    premises: tuple[tuple[Premise, str], ...] = ()

    @property
    def status(self) -> WriteStatus:
        return self.ground.status

    def joined(self, other: WriteVerdict) -> WriteVerdict:
        """The verdict that holds for both writes together, at this one's line."""
        ground = max(self.ground, other.ground)
        worst = [each for each in (self, other) if each.status is ground.status]
        saves = {line for each in worst for line in each.saves}
        premises = {premise for each in worst for premise in each.premises}
        return WriteVerdict(self.line, ground, tuple(sorted(saves)), tuple(sorted(premises)))
