"""Holding the equal parts of explorations once. Thousands of runs cross the same helpers."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any, TypeVar

from autofix.analysis.coverage import Coverage
from autofix.engine.database import Exploration

_Part = TypeVar("_Part", bound=Hashable)


class SharedParts:
    def __init__(self) -> None:
        self._known: dict[Hashable, Any] = {}

    def adopt(self, exploration: Exploration) -> None:
        """Replace its bulky parts with the equal ones of earlier explorations."""
        exploration.dependencies[:] = map(self._one, exploration.dependencies)
        for record in exploration.records:
            record.called = self._one(frozenset(map(self._one, record.called)))
            record.executed = self._coverage(record.executed)
            record.executed_with_grad = self._coverage(record.executed_with_grad)

    def _coverage(self, lines: Coverage) -> Coverage:
        return Coverage({self._one(path): self._one(mask) for path, mask in lines.masks.items()})

    def _one(self, part: _Part) -> _Part:
        first: _Part = self._known.setdefault(part, part)
        return first
