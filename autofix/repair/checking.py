"""Judging a candidate by analysing the edited program again."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property

from autofix.analysis.entries import Entry, Mode
from autofix.analysis.exploring import explore
from autofix.analysis.hazards import Hazard
from autofix.analysis.project import Project
from autofix.analysis.pytorch.tensor_api import EVIDENCE
from autofix.analysis.records import Behaviour, Line, Record
from autofix.analysis.runs import behaviour_of, run
from autofix.analysis.source import FunctionNode, Source
from autofix.analysis.survey import Sighting, Survey
from autofix.analysis.syntax import Routine, routines
from autofix.repair.candidates import Candidate, Match
from autofix.rewrite.edits import Edit, apply_edits, line_at

_MOST_RECORDS = 20
_MOST_CALLERS = 6
_ADDED_CALL = re.compile(r"\.(?:clone|detach)\(\)(?=[;\s]*\Z)")


def match(before: Behaviour, after: Behaviour, *, has_caller: bool) -> Match:
    if after.faults - before.faults:
        return Match.BROKEN
    if before.whole == after.whole:
        is_same = has_caller or before.for_callers == after.for_callers
        return Match.SAME if is_same else Match.SAME_IN_SIGHT
    if before.trained <= after.trained:
        is_first_same = before.first_update == after.first_update
        return Match.SAME_FIRST_UPDATE if is_first_same else Match.SAME_LOSSES
    for side in (0, 1):
        if {pair[side] for pair in before.trained} - {pair[side] for pair in after.trained}:
            return Match.BROKEN
    return Match.SAME_PARAMETERS


@dataclass(eq=False)
class Trial:
    """One set of edits, tried against one hazard."""

    survey: Survey
    sighting: Sighting
    project: Project
    edits: tuple[Edit, ...]
    _reruns: dict[int, tuple[Record, Match]] = field(default_factory=dict)

    @classmethod
    def of(cls, survey: Survey, sighting: Sighting, edits: tuple[Edit, ...]) -> Trial | None:
        if not edits or any(edit.path not in survey.targets for edit in edits):
            return None
        project = apply_edits(survey.project, edits)
        return cls(survey, sighting, project, edits) if project else None

    def glance(self) -> Match:
        """The verdict of the run that shows the hazard, which weeds out most candidates."""
        return self._rerun(self.sighting.record)[1] if self.sighting.record else Match.SAME

    def leaves_cause(self) -> bool:
        record, cause = self.sighting.record, self.sighting.hazard.cause
        return record is not None and any(h.cause == cause for h in self._rerun(record)[0].hazards)

    def _rerun(self, record: Record) -> tuple[Record, Match]:
        if id(record) not in self._reruns:
            again = run(self.project, record.entry, record.plan, observed=True).record
            has_caller = record.start is None or record.start in self.survey.called
            verdict = self._compare(record, again, has_caller=has_caller)
            known = self.survey.causes
            is_left = record is self.sighting.record and _has(again, self.sighting.hazard)
            if is_left or any(hazard.cause not in known for hazard in again.hazards):
                verdict = Match.BROKEN
            self._reruns[id(record)] = again, verdict
        return self._reruns[id(record)]

    @cached_property
    def _unedited(self) -> Project | None:
        """The original, told only what the edit reveals: that what it clones is a tensor."""
        hints = [
            replace(edit, text=text)
            for edit in self.edits
            if (text := _ADDED_CALL.sub(f".{EVIDENCE}()", edit.text)) != edit.text
        ]
        return apply_edits(self.survey.project, hints) if hints else None

    def _compare(self, record: Record, again: Record, *, has_caller: bool) -> Match:
        after = behaviour_of(self.project, again)
        verdict = match(behaviour_of(self.survey.project, record), after, has_caller=has_caller)
        if verdict < Match.SAME and record.entry.name and self._unedited:
            informed = behaviour_of(self._unedited, replace(record, behaviour=None))
            verdict = match(informed, after, has_caller=has_caller)
        return verdict

    def _is_guesswork(self, record: Record) -> bool:
        """A function run alone, with too little known of its arguments, though callers ran too."""
        witness = self.sighting.record
        is_witness = witness is not None and witness.entry == record.entry
        if record.entry.mode is Mode.SCREEN:
            return True
        return record.start in self.survey.called and not (is_witness or record.sees_updates)

    def verdict(self, candidate: Candidate) -> Match:
        """The worst verdict of the runs that pass through the edited code."""
        records = self._chosen_records()
        worst = Match.SAME
        for record in records:
            verdict = self._rerun(record)[1]
            if not self._is_guesswork(record):
                worst = min(worst, verdict)
            if worst < candidate.tolerance:
                return worst
        ran = frozenset().union(*(self._executed(record) for record in records))
        if not candidate.must_run <= ran or (candidate.rebinds and not self._suits_all_callers()):
            return min(worst, Match.SAME_IN_SIGHT)
        return worst

    def _executed(self, record: Record) -> frozenset[Line]:
        return behaviour_of(self.survey.project, record).executed

    def result(self) -> Survey:
        chosen, affected = (
            {id(r) for r in self._chosen_records()},
            {id(r) for r in self._affected()},
        )
        records = tuple(
            self._rerun(record)[0]
            if id(record) in chosen
            else replace(record, hazards=(), behaviour=None)
            if id(record) in affected
            else record
            for record in self.survey.records
        )
        return Survey(self.project, self.survey.targets, records)

    def _edited_scopes(self) -> Iterator[tuple[Source, FunctionNode | None]]:
        for edit in self.edits:
            source = self.survey.project.source(edit.path)
            assert source is not None
            for line in {*edit.lines[:1], line_at(source, edit.start)}:
                yield source, _function_at(source.tree, line)

    def _affected(self) -> list[Record]:
        starts = {(s.path, s.origin(f.lineno)) for s, f in self._edited_scopes() if f}
        scripts = {source.path for source, function in self._edited_scopes() if function is None}
        return [
            record
            for record in self.survey.records
            if (
                record is self.sighting.record
                or record.start in starts
                or not starts.isdisjoint(record.called)
                or (record.entry.path in scripts and record.entry.name is None)
            )
        ]

    def _chosen_records(self) -> list[Record]:
        """Those that show a hazard, and then those that add the most to what has been covered."""
        witnesses = {id(each.record) for each in self.survey.sightings}
        affected, paths = self._affected(), {edit.path for edit in self.edits}
        chosen = [record for record in affected if id(record) in witnesses]
        covered: set[Line] = {line for record in chosen for line in _reach(record)}
        rest = [r for r in affected if id(r) not in witnesses and not self._is_guesswork(r)]

        def gain(record: Record) -> tuple[int, int]:
            new = _reach(record) - covered
            return sum(path in paths for path, _ in new), len(new)

        while rest and len(chosen) < _MOST_RECORDS:
            best = max(rest, key=gain)
            if gain(best) == (0, 0) and sum(record.steps for record in chosen) > 5_000:
                break
            rest = [record for record in rest if record is not best]
            chosen.append(best)
            covered |= _reach(best)
        return chosen

    def _suits_all_callers(self) -> bool:
        """Try each edited function alone; if its arguments fare differently, try its callers."""
        for source, function in dict.fromkeys(self._edited_scopes()):
            routine = function and _routine_of(source, function)
            if not function or not routine or routine.name == "__init__":
                continue
            worst = self._probe(routine)[0]
            start = source.path, source.origin(function.lineno)
            if worst is Match.SAME_IN_SIGHT and start in self.survey.called:
                worst = self._probe_callers(routine, start)
            if worst is not Match.SAME:
                return False
        return True

    def _probe(self, routine: Routine) -> tuple[Match, frozenset[Line]]:
        worst, called = Match.SAME, frozenset[Line]()
        for record in explore(self.survey.project, Entry.of(routine, Mode.PROBE)):
            again = run(self.project, record.entry, record.plan, observed=True).record
            worst = min(worst, self._compare(record, again, has_caller=False))
            called |= record.called
        return worst, called

    def _probe_callers(self, routine: Routine, start: Line) -> Match:
        if routine.name in ("forward", "__call__"):
            return Match.SAME  # called by no name, so the callers that ran have to stand for all
        ran = frozenset().union(
            *(self._executed(r) for r in self._chosen_records() if start in r.called)
        )
        unseen = list(dict.fromkeys(_callers(self.survey.project, routine, ran)))
        if len(unseen) > _MOST_CALLERS:
            return Match.SAME_IN_SIGHT
        for caller in unseen:
            worst, called = self._probe(caller)
            if worst is not Match.SAME or start not in called:
                return Match.SAME_IN_SIGHT
        return Match.SAME


def _reach(record: Record) -> set[Line]:
    """The functions that it ran and the branches that it took the unlikely way."""
    return {*record.called, *((path, line) for path, line, _ in record.plan)}


def _has(record: Record, hazard: Hazard) -> bool:
    return any(each.key == hazard.key for each in record.hazards)


def _function_at(node: ast.AST, line: int) -> FunctionNode | None:
    """The top-level function or method around a line."""
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.stmt) and child.lineno <= line <= (child.end_lineno or 0):
            return child if isinstance(child, FunctionNode) else _function_at(child, line)
    return None


def _routine_of(source: Source, function: FunctionNode) -> Routine | None:
    owner = getattr(source.parents[function], "name", None)
    return next(
        (r for r in routines(source) if (r.class_name, r.name) == (owner, function.name)), None
    )


def _callers(project: Project, callee: Routine, ran: frozenset[Line]) -> Iterator[Routine]:
    """The routines with a call of that name which no run has reached."""
    pattern = re.compile(rf"(?<!def )\b{callee.name}\(")
    for path in project.paths:
        source = project.source(path) if pattern.search(project.original_text(path)) else None
        if source is None or (path != callee.path and f"def {callee.name}(" in source.text):
            continue
        for node in source.parents:
            called = node.func if isinstance(node, ast.Call) else None
            name = getattr(called, "attr", "") or getattr(called, "id", "")
            if (
                name == callee.name
                and (path, source.origin(source.statement(node).lineno)) not in ran
            ):
                function = _function_at(source.tree, source.statement(node).lineno)
                yield (function and _routine_of(source, function)) or routines(source)[-1]
