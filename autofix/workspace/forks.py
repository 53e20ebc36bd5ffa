"""Doing independent tasks on several cores, with the results of doing them in turn."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar

Task = TypeVar("Task")
Result = TypeVar("Result")


def available_cores() -> int:
    affinity = getattr(os, "sched_getaffinity", None)
    return len(affinity(0)) if affinity else os.cpu_count() or 1


@dataclass(frozen=True)
class ForkedWorkers:
    """The engine's `Workers`. Forks share the syntax trees parsed so far, so nothing is sent."""

    jobs: int

    def run(
        self, work: Callable[[Task], Result], tasks: Sequence[Task], at_most: int | None = None
    ) -> Iterator[tuple[Task, Result | None]]:
        jobs = min(self.jobs, at_most or self.jobs)
        if jobs < 2 or not hasattr(os, "fork") or threading.active_count() > 1:
            return ((task, work(task)) for task in tasks)
        from autofix.workspace.pool import in_parallel  # a small run never loads multiprocessing

        results = in_parallel(lambda position: work(tasks[position]), len(tasks), jobs)
        return ((tasks[position], result) for position, result in results)
