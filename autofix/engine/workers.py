"""Who does the engine's independent tasks. Only a front end may start processes for them."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Protocol, TypeVar

Task = TypeVar("Task")
Result = TypeVar("Result")


class Workers(Protocol):
    def run(
        self, work: Callable[[Task], Result], tasks: Sequence[Task], at_most: int | None = None
    ) -> Iterator[tuple[Task, Result | None]]:
        """Each task with its result, in any order. None means that the task killed its worker.

        `at_most` is how many workers the tasks are worth.
        """


class InProcess:
    def run(
        self, work: Callable[[Task], Result], tasks: Sequence[Task], at_most: int | None = None
    ) -> Iterator[tuple[Task, Result | None]]:
        return ((task, work(task)) for task in tasks)
