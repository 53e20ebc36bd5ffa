"""Follow a file's lines through successive edits."""

from __future__ import annotations

from collections.abc import Sequence

from autofix.patch.matching import differences


class Lineage:
    def __init__(self, lines: Sequence[str]) -> None:
        self._lines = lines
        self.origins = [(index, index + 1) for index in range(len(lines))]
        """For each present line, the range of the first text's lines that it stands for."""
        self.is_original = [True] * len(lines)

    def advance(self, lines: Sequence[str]) -> list[tuple[int, int]]:
        """Take the next text, and return the ranges of the first one that this edit touches."""
        touched = []
        for start, end, new_start, new_end in reversed(differences(self._lines, lines)):
            span = self.span(start, end)
            self.origins[start:end] = [span] * (new_end - new_start)
            self.is_original[start:end] = [False] * (new_end - new_start)
            touched.append(span)
        self._lines = lines
        return touched

    def span(self, start: int, end: int) -> tuple[int, int]:
        if start < end:
            return self.origins[start][0], self.origins[end - 1][1]
        above = self.origins[start - 1][1] if start else 0
        return above, above
