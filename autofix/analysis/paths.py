"""Running an entry along the paths that are likeliest to show a bug.

The first run takes the likelier arm of each branch. Every finished path then proposes plans, one
stream for each aim in `aims.py`, and they wait in one queue, the best aim first. One budget ends
the search: the statements of the runs that showed nothing new. For example, in

    if self.gated:
        gate = torch.sigmoid(x)
    if self.shifted:
        gate += 1

a path that takes one arm and not the other proposes the plan that takes both.
"""

from __future__ import annotations

import heapq
from collections.abc import Iterator
from itertools import count
from typing import NamedTuple

from autofix import limits
from autofix.analysis.aims import AIMS, Aim
from autofix.analysis.entries import Entry
from autofix.analysis.explored import Explored, Path
from autofix.analysis.records import RunRecord
from autofix.analysis.run_store import Recent
from autofix.analysis.walker import MadeRun, Walker
from autofix.index.project import Project
from autofix.interpreter.branches import BranchPlan


class _Proposal(NamedTuple):
    priority: tuple[int, ...]
    aim: Aim
    path: Path
    plans: Iterator[BranchPlan]
    """The proposed plans.

    Each is worked out when its turn comes, from all that is known by then.
    """


def explore(project: Project, entry: Entry, kept: Recent[list[MadeRun]]) -> list[RunRecord]:
    explored, walker = Explored(project, entry), Walker(project, entry, kept)
    queue: list[_Proposal] = []
    serials = count()

    def add(path: Path) -> None:
        for rank, aim in enumerate(AIMS):
            order = -next(serials) if aim.is_depth_first else next(serials)
            priority = (rank, 0 if aim.is_depth_first else -path.promise, order)
            heapq.heappush(queue, _Proposal(priority, aim, path, aim.propose(explored, path)))

    first = explored.add(walker.walk({}, is_short=entry.is_probe), None)
    if not entry.is_test or first.record.steps <= limits.LONG_TEST:
        add(first)
    scale = limits.THOROUGH if entry.is_thorough else 1
    budget, wasted = limits.PATH_STEPS[entry.mode] * scale, 0
    while queue and len(explored.paths) < limits.PATHS * scale and not explored.is_superseded:
        _, aim, parent, plans = queue[0]
        is_affordable = wasted + aim.foresight * parent.record.steps < aim.patience * budget
        if not is_affordable or (plan := next(plans, None)) is None:
            heapq.heappop(queue)
        elif all(plan != each.record.plan for each in explored.paths):
            made = walker.walk(plan, is_short=entry.is_probe or aim.is_depth_first)
            path = explored.add(made, parent)
            wasted += 0 if path.is_news else path.record.steps + limits.STEPS_OF_STARTING
            add(path)
    return [path.record for path in explored.paths]
