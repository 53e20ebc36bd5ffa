"""Decide which lines changed, in the way that a reviewer would read the change.

The shortest diff of two swapped blocks pairs up their blank lines and boilerplate, and shreds both.
Anchoring on lines that occur once, as patience diff does, gives one deletion and one insertion.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from rapidfuzz.distance import LCSseq

_LONGEST_SLIDE = 50


class LineChange(NamedTuple):
    """`old[old_start:old_end]` becomes `new[new_start:new_end]`."""

    old_start: int
    old_end: int
    new_start: int
    new_end: int

    def shifted(self, lines: int) -> LineChange:
        return LineChange(*(index + lines for index in self))


def differences(old: Sequence[str], new: Sequence[str]) -> list[LineChange]:
    """The changes between two texts, in order, with an unchanged line between any two."""
    # rapidfuzz compares items by hash, which only for small integers cannot collide.
    numbers: dict[str, int] = {}
    old_numbers = [numbers.setdefault(line, len(numbers)) for line in old]
    new_numbers = [numbers.setdefault(line, len(numbers)) for line in new]
    blank = {number for line, number in numbers.items() if not line.strip()}

    found = []
    pending = [LineChange(0, len(old), 0, len(new))]
    while pending:
        region = _trimmed(pending.pop(), old_numbers, new_numbers)
        if region.old_start == region.old_end and region.new_start == region.new_end:
            continue
        if anchors := _anchors(region, old_numbers, new_numbers, blank):
            pending += _between(region, anchors)
        else:
            found.append(region)
    return _slid(sorted(found), old, new)


def _trimmed(region: LineChange, old: list[int], new: list[int]) -> LineChange:
    old_start, old_end, new_start, new_end = region
    while old_start < old_end and new_start < new_end and old[old_start] == new[new_start]:
        old_start, new_start = old_start + 1, new_start + 1
    while old_start < old_end and new_start < new_end and old[old_end - 1] == new[new_end - 1]:
        old_end, new_end = old_end - 1, new_end - 1
    return LineChange(old_start, old_end, new_start, new_end)


def _anchors(
    region: LineChange, old: list[int], new: list[int], blank: set[int]
) -> list[tuple[int, int]]:
    """Pairs of lines that stay: unique ones if there are any, and blank ones only at last."""
    old_counts = Counter(old[region.old_start : region.old_end])
    new_counts = Counter(new[region.new_start : region.new_end])
    common = old_counts.keys() & new_counts.keys()
    unique = {line for line in common - blank if old_counts[line] == new_counts[line] == 1}
    eligible = unique or common - blank or common
    old_indices = [i for i in range(region.old_start, region.old_end) if old[i] in eligible]
    new_indices = [i for i in range(region.new_start, region.new_end) if new[i] in eligible]
    opcodes = LCSseq.opcodes([old[i] for i in old_indices], [new[i] for i in new_indices])
    return [
        (old_indices[block.a + offset], new_indices[block.b + offset])
        for block in opcodes.as_matching_blocks()
        for offset in range(block.size)
    ]


def _between(region: LineChange, anchors: list[tuple[int, int]]) -> Iterator[LineChange]:
    old_start, new_start = region.old_start, region.new_start
    for old_index, new_index in (*anchors, (region.old_end, region.new_end)):
        if (old_start, new_start) != (old_index, new_index):
            yield LineChange(old_start, old_index, new_start, new_index)
        old_start, new_start = old_index + 1, new_index + 1


def _slid(found: list[LineChange], old: Sequence[str], new: Sequence[str]) -> list[LineChange]:
    """Where an insertion or deletion could sit at several lines, take the most natural one."""
    placed: list[LineChange] = []
    for index, difference in enumerate(found):
        if difference.new_start == difference.new_end:
            lines, start, end = old, difference.old_start, difference.old_end
        elif difference.old_start == difference.old_end:
            lines, start, end = new, difference.new_start, difference.new_end
        else:
            placed.append(difference)
            continue
        floor = placed[-1].old_end + 1 if placed else 0
        ceiling = found[index + 1].old_start - 1 if index + 1 < len(found) else len(old)
        room = difference.old_start - floor, ceiling - difference.old_end
        placed.append(difference.shifted(_best_shift(lines, start, end, *room)))
    return placed


def _best_shift(lines: Sequence[str], start: int, end: int, above: int, below: int) -> int:
    up = down = 0
    while up < min(above, _LONGEST_SLIDE) and lines[start - up - 1] == lines[end - up - 1]:
        up += 1
    while down < min(below, _LONGEST_SLIDE) and lines[start + down] == lines[end + down]:
        down += 1
    return min(
        range(down, -up - 1, -1),
        key=lambda shift: _cost_of_cut(lines, start + shift) + _cost_of_cut(lines, end + shift),
    )


def _cost_of_cut(lines: Sequence[str], index: int) -> int:
    """How badly a boundary just above `lines[index]` splits what belongs together."""
    if index in (0, len(lines)):
        return 0
    above, below = lines[index - 1], lines[index]
    if not below.strip():
        return 1
    if not above.strip():
        return 0
    heads_what_follows = above.lstrip().startswith(("#", "@")) or above.rstrip().endswith(":")
    return 3 + 3 * heads_what_follows + len(below) - len(below.lstrip())
