"""Say in each hunk's `@@` line which fix it belongs to, and read that back.

    @@ -4,6 +4,7 @@ fix 2, hunk 1 of 2: [step-before-backward, safe] Move the step.

git and patch pass over that text, and it goes with its hunk when a reviewer deletes one.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import NamedTuple, TypeVar

from autofix.patch.build import hunks, split_lines
from autofix.patch.hunks import CONTEXT, FilePatch, Hunk
from autofix.patch.lineage import Lineage

_LABEL = re.compile(r"fix (\d+)(?:, hunk \d+ of (\d+))?: (.*)")
_Item = TypeVar("_Item")


class FileEdit(NamedTuple):
    """What one fix does to one file. `fix` is its index among the descriptions."""

    fix: int
    path: str
    before: str
    after: str
    encode: Callable[[str], bytes]
    """Turns a text into its file. That is done late, as a notebook's holds all its outputs."""

    def saved(self, text: str) -> str:
        """The file that holds the text, with one character for each byte."""
        return self.encode(text).decode("latin-1")


class HunkGroup(NamedTuple):
    """Hunks that are taken or left together."""

    hunks: tuple[tuple[FilePatch, Hunk], ...]
    description: str
    missing: int
    """How many of the group's hunks were deleted from the patch."""


def headings(edits: Sequence[FileEdit], descriptions: Sequence[str]) -> dict[str, list[str]]:
    """For each path, the heading of each hunk of the patch that all the edits add up to."""
    owners: list[tuple[tuple[str, int], set[int]]] = []
    for path in sorted({edit.path for edit in edits}):
        own = [edit for edit in edits if edit.path == path]
        owners += [((path, index), fixes) for index, fixes in enumerate(_owners(own))]
    found: dict[tuple[str, int], str] = {}
    fixes_of = dict(owners)
    for number, group in enumerate(_connected(owners), 1):
        fixes = sorted({fix for place in group for fix in fixes_of[place]})
        text = " ".join(dict.fromkeys(descriptions[fix] for fix in fixes))
        for count, place in enumerate(group, 1):
            part = f", hunk {count} of {len(group)}" if len(group) > 1 else ""
            found[place] = f"fix {number}{part}: {text}"
    by_path: dict[str, list[str]] = {}
    for (path, _), heading in sorted(found.items()):
        by_path.setdefault(path, []).append(heading)
    return by_path


def _owners(edits: Sequence[FileEdit]) -> list[set[int]]:
    first, last = edits[0].saved(edits[0].before), edits[-1].saved(edits[-1].after)
    lineage = Lineage(split_lines(first))
    touched = [
        (edit.fix, span)
        for edit in edits
        for span in lineage.advance(split_lines(edit.saved(edit.after)))
    ]
    owners = []
    for hunk in hunks(first, last):
        top, bottom = hunk.source_start - 1, hunk.source_start - 1 + hunk.source_length
        fixes = {fix for fix, (start, end) in touched if start <= bottom and top <= end}
        owners.append(fixes or {edit.fix for edit in edits})
    return owners


def units(files: Sequence[FilePatch]) -> list[HunkGroup]:
    """Group the hunks by their labels.

    An unlabelled hunk stands alone, unless a line moves between it and another.
    """
    ties: list[tuple[tuple[FilePatch, Hunk], set[Hashable]]] = []
    for file in files:
        changed = {(sign, line.strip()) for hunk in file.hunks for sign, line in hunk.lines}
        for hunk in file.hunks:
            lines = {line.strip() for sign, line in hunk.lines if sign != CONTEXT} - {b""}
            moved = {line for line in lines if {("+", line), ("-", line)} <= changed}
            label = _LABEL.fullmatch(hunk.heading)
            shared = [label.groups()] if label else [(file.names, line) for line in moved]
            ties.append(((file, hunk), {*shared}))
    found = []
    for group in _connected(ties):
        label = _LABEL.fullmatch(group[0][1].heading)
        missing = max(int(label[2] or 1) - len(group), 0) if label else 0
        found.append(
            HunkGroup(tuple(group), f"fix {label[1]}: {label[3]}" if label else "", missing)
        )
    return found


def _connected(items: Sequence[tuple[_Item, Iterable[Hashable]]]) -> list[list[_Item]]:
    """The items in groups, in order, where those that share a tie are in one."""
    leaders = list(range(len(items)))
    first_with: dict[Hashable, int] = {}

    def leader(index: int) -> int:
        while leaders[index] != index:
            index = leaders[index]
        return index

    for index, (_, ties) in enumerate(items):
        for tie in ties:
            low, high = sorted((leader(first_with.setdefault(tie, index)), leader(index)))
            leaders[high] = low
    groups: dict[int, list[_Item]] = {}
    for index, (item, _) in enumerate(items):
        groups.setdefault(leader(index), []).append(item)
    return list(groups.values())
