"""A patch as it was read. Lines are bytes, and keep their endings."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, replace

CONTEXT, REMOVED, ADDED = " ", "-", "+"
_OPPOSITE = {CONTEXT: CONTEXT, REMOVED: ADDED, ADDED: REMOVED}


class PatchError(Exception):
    """The patch cannot be read or applied. The message names the cause."""


@dataclass(frozen=True, eq=False)
class Hunk:
    old_start: int
    """How many lines come before it."""
    new_start: int
    lines: tuple[tuple[str, bytes], ...]
    heading: str = ""
    """What follows the second `@@`."""

    @property
    def old(self) -> list[bytes]:
        return [line for sign, line in self.lines if sign != ADDED]

    @property
    def new(self) -> list[bytes]:
        return [line for sign, line in self.lines if sign != REMOVED]

    def reversed(self) -> Hunk:
        lines = tuple((_OPPOSITE[sign], line) for sign, line in self.lines)
        return Hunk(self.new_start, self.old_start, lines, self.heading)


@dataclass(frozen=True)
class FilePatch:
    names: tuple[str, ...]
    """The paths that the patch's header may mean, the likeliest first."""
    hunks: tuple[Hunk, ...]
    creates: bool = False
    deletes: bool = False

    def reversed(self) -> FilePatch:
        hunks = tuple(hunk.reversed() for hunk in self.hunks)
        return FilePatch(self.names, hunks, creates=self.deletes, deletes=self.creates)

    def without(self, hunks: Collection[Hunk]) -> FilePatch:
        return replace(self, hunks=tuple(hunk for hunk in self.hunks if hunk not in hunks))
