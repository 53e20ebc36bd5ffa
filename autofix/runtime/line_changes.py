"""How the lines of two versions of a file correspond."""

from __future__ import annotations

from autofix.patch.matching import differences
from autofix.syntax.source import split_lines


def changed_lines(old: str, new: str) -> tuple[list[int], list[int]]:
    """The lines that only the old text has, and those that only the new one has."""
    found = differences(split_lines(old), split_lines(new))
    return (
        [line + 1 for each in found for line in range(each.old_start, each.old_end)],
        [line + 1 for each in found for line in range(each.new_start, each.new_end)],
    )


def origins(old: str, new: str) -> list[int]:
    """For each line of the new text, the line of the old one that it most likely came from."""
    old_lines, new_lines = split_lines(old), split_lines(new)
    found = differences(old_lines, new_lines)
    moved = {old_lines[n].strip(): n + 1 for d in found for n in range(d.old_start, d.old_end)}
    result: list[int] = []
    shift = 0
    for each in found:
        result += range(len(result) + shift + 1, each.new_start + shift + 1)
        for offset, line in enumerate(new_lines[each.new_start : each.new_end], 1):
            nearest = min(each.old_start + offset, max(each.old_end, each.old_start + 1))
            result.append(moved.get(line.strip(), nearest))
        shift = each.old_end - each.new_end
    return [*result, *range(len(result) + shift + 1, len(new_lines) + shift + 1)]
