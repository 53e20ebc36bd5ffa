"""The memory that a tensor shares with its views, and the writes to it."""

from __future__ import annotations

from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, NamedTuple

from autofix import limits
from autofix.domain.values import ProgramPoint
from autofix.model.hazards import WriteKind


class ViewStep(NamedTuple):
    """One view operation. Steps of one family with different parts do not overlap."""

    family: int
    part: int = -1


ViewPath = tuple[ViewStep, ...]


class Role(Enum):
    ACTIVATION = auto()
    PARAMETER = auto()
    BUFFER = auto()


# Looking a member up on its enum costs as much as the rest of making a tensor.
_ACTIVATION = Role.ACTIVATION


@dataclass(slots=True, eq=False)
class Write:
    kind: WriteKind
    point: ProgramPoint
    version: Any
    """The version counter that the write bumps. Torch misses it if the saved tensor has another."""
    operation: str = ""
    flag_point: ProgramPoint | None = None
    """Where an in-place layer got its flag."""
    is_projection: bool = False
    """Whether writing twice is the same as writing once, as with a mask."""


def shared_length(path: ViewPath, written: ViewPath) -> int | None:
    """How many leading steps two views share, or None when they cannot overlap."""
    for position, (mine, theirs) in enumerate(zip(path, written, strict=False)):
        if mine != theirs:
            apart = mine.family == theirs.family and mine.part >= 0 and theirs.part >= 0
            return None if apart else position
    return min(len(path), len(written))


class Storage:
    """The values of a storage, and who wrote to it."""

    __slots__ = ("is_saved", "package", "pieces", "role", "shape", "whole", "writes")

    def __init__(self, whole: int) -> None:
        self.whole = self.shape = whole
        self.pieces: tuple[tuple[ViewPath, int], ...] = ()
        """The writes through views since the last write to the whole storage."""
        self.writes: list[Write] = []
        self.role = _ACTIVATION
        self.is_saved = False
        self.package = ""
        """The dotted name of the unseen package's code that made the storage or got it."""

    def read(self, path: ViewPath, count: int | None = None) -> int:
        term, rest = self.whole, path
        index = len(self.pieces) if count is None else count
        while index:
            index -= 1
            written, value = self.pieces[index]
            shared = shared_length(path, written)
            if shared is not None:
                term, rest = value, path[shared:]
                if shared < len(written):
                    term = hash((self.read(path[:shared], index), written[shared:], value))
                break
        for step in rest:
            term = hash((term, step))
        return term

    def store(self, path: ViewPath, value: int) -> None:
        if len(self.pieces) > limits.REMEMBERED_PIECES:
            self.whole, self.pieces = self.read(()), ()
        if path:
            self.pieces += ((path, value),)
        else:
            self.whole, self.pieces = value, ()
