"""Running an entry along a plan, unless an earlier run has already gone that way."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from autofix import limits
from autofix.analysis.entries import Entry
from autofix.analysis.explored import Walk
from autofix.analysis.harness import registered_names
from autofix.analysis.records import RunRecord, SiteStatus
from autofix.analysis.run_store import Recent
from autofix.analysis.runs import run
from autofix.index.dependencies import Dependency
from autofix.index.project import Project
from autofix.interpreter.branches import BranchPlan, Chooser


class MadeRun(NamedTuple):
    walk: Walk
    questions: Chooser
    limit: int | None
    """The statement at which the run was to stop early."""
    is_stopped: bool
    is_traced: bool
    dependencies: set[Dependency]

    def serves(self, entry: Entry, plan: BranchPlan, limit: int | None) -> bool:
        """Whether this run is the one that the plan would give.

        Many plans differ only in decisions that their path never comes to.
        """
        fits = all(self.walk.record.steps <= each for each in (self.limit, limit) if each)
        return (
            (fits or self.limit == limit)
            and self.questions.has_followed(plan)
            and self.questions.wanted_names.answers_as(entry.via)
        )


class Walker:
    def __init__(self, project: Project, entry: Entry, kept: Recent[list[MadeRun]]) -> None:
        """Start from the runs in `kept`, as a function is explored anew for each further goal."""
        self._project, self._entry = project, entry
        self._made = kept.get(_start_of(project, entry), list)

    def walk(self, plan: BranchPlan, *, is_short: bool) -> Walk:
        """Run the plan.

        A short run stops early, unless it has written to a saved tensor at a goal.
        """
        entry = self._entry
        scale = limits.THOROUGH if entry.is_thorough else 1
        made = self._shared(plan, limits.PROBING_STEPS * scale if is_short else None)
        if made.is_stopped and SiteStatus.CUT_SHORT in map(made.walk.record.sites.get, entry.goals):
            made = self._shared(plan, None)
        record = replace(made.walk.record, entry=entry, plan=dict(plan), is_partial=made.is_stopped)
        return made.walk._replace(record=record)

    def _shared(self, plan: BranchPlan, limit: int | None) -> MadeRun:
        earlier = self._made if self._project.reuses_work else []
        made = next((each for each in earlier if each.serves(self._entry, plan, limit)), None)
        if made is None:
            made = self._run(plan, limit, earlier)
            earlier.append(made)
        self._project.depend_on(made.dependencies)
        return made

    def _run(self, plan: BranchPlan, limit: int | None, earlier: list[MadeRun]) -> MadeRun:
        # Once one path has had to start again, the entry's others are run in that way at once.
        traced = any(each.is_traced for each in earlier)
        start = partial(run, self._project, self._entry, plan, traced=traced, last_step=limit)
        with self._project.recording() as dependencies:
            made = start(is_quick=not any(_is_faulty(each.walk.record) for each in earlier))
            if made.machine.idle.spared and _is_faulty(made.record):
                made = start()
            m, walk = made.machine, Walk.of(made)
        is_stopped, is_traced = (
            made.record.steps > m.budget.last_step == limit,
            m.log.trace is not None,
        )
        return MadeRun(walk, m.chooser.questions(), limit, is_stopped, is_traced, dependencies)


def _is_faulty(record: RunRecord) -> bool:
    return bool(record.hazards or record.detections)


def _start_of(project: Project, entry: Entry) -> Hashable:
    """All that a run reads of its entry without asking its chooser."""
    if entry.reads_packages:
        return entry  # the runs that check its guesses ask questions of their own
    return entry.function, entry.mode, entry.is_thorough, *registered_names(project, entry)
