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
from dataclasses import dataclass, field, replace
from itertools import count
from typing import NamedTuple

from autofix import limits
from autofix.analysis.aims import AIMS, Aim
from autofix.analysis.entries import Entry
from autofix.analysis.explored import Explored, Path
from autofix.analysis.records import RunRecord, Standing
from autofix.analysis.runs import Run, run
from autofix.index.project import Project
from autofix.interpreter.branches import BranchPlan


class _Proposal(NamedTuple):
    priority: tuple[int, ...]
    aim: Aim
    path: Path
    plans: Iterator[BranchPlan]
    """Each is worked out when its turn comes, from all that is known by then."""


def explore(project: Project, entry: Entry) -> list[RunRecord]:
    explored, runner = Explored(project, entry), _Runner(project, entry)
    queue: list[_Proposal] = []
    serials = count()

    def add(path: Path) -> None:
        for rank, aim in enumerate(AIMS):
            order = -next(serials) if aim.is_depth_first else next(serials)
            priority = (rank, 0 if aim.is_depth_first else -path.promise, order)
            heapq.heappush(queue, _Proposal(priority, aim, path, aim.propose(explored, path)))

    first = explored.add(runner.run({}, is_short=entry.is_probe), None)
    if not entry.is_test or first.record.steps <= limits.LONG_TEST:
        add(first)
    scale = limits.THOROUGH if entry.is_thorough else 1
    budget, wasted = limits.PATH_STEPS[entry.mode] * scale, 0
    while queue and len(explored.paths) < limits.PATHS * scale:
        _, aim, parent, plans = queue[0]
        is_affordable = wasted + aim.foresight * parent.record.steps < aim.patience * budget
        if not is_affordable or (plan := next(plans, None)) is None:
            heapq.heappop(queue)
        elif all(plan != each.record.plan for each in explored.paths):
            made = runner.run(plan, is_short=entry.is_probe or aim.is_depth_first)
            path = explored.add(made, parent)
            wasted += 0 if path.is_news else path.record.steps + limits.STEPS_OF_STARTING
            add(path)
    return [path.record for path in explored.paths]


@dataclass(slots=True)
class _Runner:
    project: Project
    entry: Entry
    made: list[tuple[Run, int | None]] = field(default_factory=list)
    """Each run, with the statement at which it was to stop."""

    def run(self, plan: BranchPlan, *, is_short: bool) -> Run:
        """A short run stops early, unless it has written to a saved tensor at a goal by then."""
        scale = limits.THOROUGH if self.entry.is_thorough else 1
        last_step = limits.PROBING_STEPS * scale if is_short else None
        latest = self._shared(plan, last_step)
        if latest.record.steps > latest.machine.budget.last_step == last_step:
            if Standing.CUT_SHORT in map(latest.record.sites.get, self.entry.goals):
                return self._shared(plan, None)
            latest.record.is_partial = True
        return latest

    def _shared(self, plan: BranchPlan, last_step: int | None) -> Run:
        """Many plans differ only in decisions that their path never comes to."""
        if not self.project.reuses_work:
            return run(self.project, self.entry, plan, last_step=last_step)
        for made, limit in self.made:
            fits = all(made.record.steps <= each for each in (limit, last_step) if each)
            if (fits or limit == last_step) and made.machine.chooser.has_followed(plan):
                break
        else:
            # Once one path has restarted to be traced, the entry's others are traced at once.
            traced = any(each.machine.log.trace is not None for each, _ in self.made)
            made = run(self.project, self.entry, plan, traced=traced, last_step=last_step)
            self.made.append((made, last_step))
        return Run(made.machine, made.diagnoses, replace(made.record, plan=dict(plan)))
