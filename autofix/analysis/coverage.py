"""The lines at which a run executed a statement."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from autofix.model.locations import Line
from autofix.syntax.source import Source

LineRange = tuple[str, int, int]
"""A file, with the first and the last line of a part of it."""


@dataclass(frozen=True, slots=True)
class Coverage:
    masks: Mapping[str, int]
    """For each file, an integer with one bit for each line. Sets would fill the cache."""

    @classmethod
    def of(cls, statements: Iterable[tuple[ast.stmt, Source]]) -> Coverage:
        lines: dict[Source, set[int]] = {}
        for statement, source in statements:
            if source not in lines:
                lines[source] = set()
            lines[source].add(statement.lineno)
        return cls(
            {
                source.path: sum(1 << line for line in set(map(source.origin, numbers)))
                for source, numbers in lines.items()
                if not source.is_model
            }
        )

    def __contains__(self, line: Line) -> bool:
        path, number = line
        return bool(self.masks.get(path, 0) >> number & 1)

    def within(self, ranges: Iterable[LineRange]) -> frozenset[Line]:
        return frozenset(
            (path, number)
            for path, first, last in ranges
            if (mask := self.masks.get(path))
            for number in range(first, last + 1)
            if mask >> number & 1
        )
