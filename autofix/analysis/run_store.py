"""Runs that the search for fixes has made. Findings with one cause try the same edits."""

from __future__ import annotations

import ast
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Generic, TypeVar

from autofix import limits
from autofix.analysis.records import RunRecord
from autofix.index.project import Project

if TYPE_CHECKING:
    from autofix.analysis.runs import Run

_Value = TypeVar("_Value")


class Recent(Generic[_Value]):
    """The values that were last asked for, up to a total size."""

    def __init__(self, room: int, size: Callable[[_Value], int] = lambda value: 1) -> None:
        self._room, self._size = room, size
        self._values: dict[Hashable, _Value] = {}

    def get(self, key: Hashable, make: Callable[[], _Value]) -> _Value:
        if key in self._values:
            value = self._values.pop(key)
        else:
            value = make()
            self._room -= self._size(value)
        self._values[key] = value
        while self._room < 0:
            self._room += self._size(self._values.pop(next(iter(self._values))))
        return value

    def clear(self) -> None:
        self._room += sum(map(self._size, self._values.values()))
        self._values.clear()


class BudgetSpentError(Exception):
    """Raised when the search for one fix has run all the statements that it may."""


class RunStore:
    def __init__(self, *, is_on: bool = True) -> None:
        self._projects: Recent[Project | None] = Recent(limits.KEPT_EDITS * is_on)
        self._records: Recent[tuple[RunRecord, RunRecord]] = Recent(limits.KEPT_RERUNS * is_on)
        self._traces: Recent[Run] = Recent(
            limits.KEPT_TRACE_STEPS * is_on, lambda made: made.record.steps + 1
        )
        self._edited_lines = 0
        self._steps_left: int | None = None
        self._charged: set[Hashable] = set()

    @contextmanager
    def budget(self, steps: int) -> Iterator[None]:
        """Within the block, raise once the runs that are asked for have had so many statements.

        Each run counts once, even if it is kept from an earlier search, so reuse changes no result.
        """
        self._steps_left = steps
        try:
            yield
        finally:
            self._steps_left = None
            self._charged.clear()

    def _paid_for(
        self,
        kept: Recent[_Value],
        key: Hashable,
        make: Callable[[], _Value],
        steps: Callable[[_Value], int],
    ) -> _Value:
        if self._steps_left is None or key in self._charged:
            return kept.get(key, make)
        if self._steps_left <= 0:
            raise BudgetSpentError
        made = kept.get(key, make)
        self._charged.add(key)
        self._steps_left -= steps(made)
        return made

    def trim(self) -> None:
        """Drop all that is kept once the trees of the edited files have too many lines."""
        if self._edited_lines > limits.KEPT_EDITED_LINES:
            self.clear()

    def clear(self) -> None:
        self._edited_lines = 0
        for kept in (self._projects, self._records, self._traces):
            kept.clear()

    def edited(
        self, project: Project, edits: Hashable, apply: Callable[[], Project | None]
    ) -> Project | None:
        """The project with the edits.

        The same edits give the same object, by which its runs are known.
        """

        def make() -> Project | None:
            made = apply()
            for path, source in made.edits.items() if made else ():
                self._edited_lines += len(source.lines) * (source is not project.edits.get(path))
            return made

        return self._projects.get((project, edits), make)

    def rerun(self, project: Project, record: RunRecord) -> RunRecord:
        """The record's path through another version of the project."""
        from autofix.analysis.runs import repeat  # a warm run never loads the interpreter

        def make() -> tuple[RunRecord, RunRecord]:
            # Holding the first keeps its identity from being given to another.
            return record, repeat(project, record)

        return self._paid_for(self._records, (project, id(record)), make, lambda e: e[1].steps)[1]

    def traced(
        self, project: Project, record: RunRecord, known_tensors: frozenset[ast.AST] = frozenset()
    ) -> Run:
        """The record's path through a version of the project, with every expression logged."""
        from autofix.analysis.runs import run

        entry, plan = record.entry, record.plan
        return self._paid_for(
            self._traces,
            (project, entry, tuple(plan.items()), known_tensors),
            lambda: run(
                project, entry, plan, traced=True, observed=True, known_tensors=known_tensors
            ),
            lambda made: made.record.steps,
        )
