"""Judging a candidate by analysing the edited program again."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property

from autofix import limits
from autofix.analysis.entries import Entry, Mode
from autofix.analysis.paths import explore
from autofix.analysis.records import Behaviour, RunRecord
from autofix.analysis.result import AnalysisResult, Witness
from autofix.analysis.runs import behaviour_of, run
from autofix.index.function_facts import FunctionFacts, function_facts
from autofix.index.project import Project
from autofix.libraries.pytorch.tensor_api import EVIDENCE
from autofix.model.equivalence import Equivalence
from autofix.model.hazards import Hazard
from autofix.model.locations import Line
from autofix.rewrite.edits import Edit, apply_edits, line_at
from autofix.syntax.source import FunctionNode, Source

_ADDED_CALL = re.compile(r"\.(?:clone|detach)\(\)(?=[;\s]*\Z)")


def match(before: Behaviour, after: Behaviour, *, has_caller: bool) -> Equivalence:
    if after.faults - before.faults:
        return Equivalence.BROKEN
    if before.whole == after.whole:
        is_same = has_caller or before.for_callers == after.for_callers
        return Equivalence.SAME if is_same else Equivalence.SAME_IN_SIGHT
    if before.trained <= after.trained:
        is_first_same = before.first_update == after.first_update
        return Equivalence.SAME_FIRST_UPDATE if is_first_same else Equivalence.SAME_LOSSES
    for side in (0, 1):
        if {pair[side] for pair in before.trained} - {pair[side] for pair in after.trained}:
            return Equivalence.BROKEN
    return Equivalence.SAME_PARAMETERS


@dataclass(eq=False)
class Trial:
    """One set of edits, tried against one hazard."""

    analysis: AnalysisResult
    witness: Witness
    project: Project
    edits: tuple[Edit, ...]
    _reruns: dict[int, tuple[RunRecord, Equivalence]] = field(default_factory=dict)

    @classmethod
    def of(
        cls, analysis: AnalysisResult, witness: Witness, edits: tuple[Edit, ...]
    ) -> Trial | None:
        if not edits or any(edit.path not in analysis.targets for edit in edits):
            return None
        project = apply_edits(analysis.project, edits)
        return cls(analysis, witness, project, edits) if project else None

    def quick_check(self) -> Equivalence:
        """The verdict of the run that shows the hazard, which weeds out most candidates."""
        return self._rerun(self.witness.record)[1] if self.witness.record else Equivalence.SAME

    def leaves_cause(self) -> bool:
        record, cause = self.witness.record, self.witness.hazard.cause
        return record is not None and any(h.cause == cause for h in self._rerun(record)[0].hazards)

    def _rerun(self, record: RunRecord) -> tuple[RunRecord, Equivalence]:
        if id(record) not in self._reruns:
            again = run(self.project, record.entry, record.plan, observed=True).record
            has_caller = record.start is None or record.start in self.analysis.called
            verdict = self._compare(record, again, has_caller=has_caller)
            known = self.analysis.causes
            is_left = record is self.witness.record and _has(again, self.witness.hazard)
            if is_left or any(hazard.cause not in known for hazard in again.hazards):
                verdict = Equivalence.BROKEN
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
        return apply_edits(self.analysis.project, hints) if hints else None

    def _compare(self, record: RunRecord, again: RunRecord, *, has_caller: bool) -> Equivalence:
        after = behaviour_of(self.project, again)
        verdict = match(behaviour_of(self.analysis.project, record), after, has_caller=has_caller)
        if verdict < Equivalence.SAME and record.entry.name and self._unedited:
            informed = behaviour_of(self._unedited, replace(record, behaviour=None))
            verdict = match(informed, after, has_caller=has_caller)
        return verdict

    def _is_guesswork(self, record: RunRecord) -> bool:
        """A function run alone, with too little known of its arguments, though callers ran too."""
        shown_by = self.witness.record
        is_witness = shown_by is not None and shown_by.entry == record.entry
        if record.entry.mode is Mode.SCREEN:
            return True
        return record.start in self.analysis.called and not (is_witness or record.sees_updates)

    def verdict(
        self, tolerance: Equivalence, must_run: frozenset[Line], *, rebinds: bool
    ) -> Equivalence:
        """The worst verdict of the runs that pass through the edited code."""
        records = self._chosen_records()
        worst = Equivalence.SAME
        for record in records:
            verdict = self._rerun(record)[1]
            if not self._is_guesswork(record):
                worst = min(worst, verdict)
            if worst < tolerance:
                return worst
        ran = frozenset().union(*(self._executed(record) for record in records))
        if not must_run <= ran or (rebinds and not self._suits_all_callers()):
            return min(worst, Equivalence.SAME_IN_SIGHT)
        return worst

    def _executed(self, record: RunRecord) -> frozenset[Line]:
        return behaviour_of(self.analysis.project, record).executed

    def result(self) -> AnalysisResult:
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
            for record in self.analysis.records
        )
        return AnalysisResult(self.project, self.analysis.targets, records)

    def _edited_scopes(self) -> Iterator[tuple[Source, FunctionNode | None]]:
        for edit in self.edits:
            source = self.analysis.project.source(edit.path)
            assert source is not None
            for line in {*edit.lines[:1], line_at(source, edit.start)}:
                yield source, _function_at(source.tree, line)

    def _affected(self) -> list[RunRecord]:
        starts = {(s.path, s.origin(f.lineno)) for s, f in self._edited_scopes() if f}
        scripts = {source.path for source, function in self._edited_scopes() if function is None}
        return [
            record
            for record in self.analysis.records
            if (
                record is self.witness.record
                or record.start in starts
                or not starts.isdisjoint(record.called)
                or (record.entry.path in scripts and record.entry.name is None)
            )
        ]

    def _chosen_records(self) -> list[RunRecord]:
        """Those that show a hazard, and then those that add the most to what has been covered."""
        showing = {id(each.record) for each in self.analysis.witnesses}
        affected, paths = self._affected(), {edit.path for edit in self.edits}
        chosen = [record for record in affected if id(record) in showing]
        covered: set[Line] = {line for record in chosen for line in _reach(record)}
        rest = [r for r in affected if id(r) not in showing and not self._is_guesswork(r)]

        def gain(record: RunRecord) -> tuple[int, int]:
            new = _reach(record) - covered
            return sum(path in paths for path, _ in new), len(new)

        while rest and len(chosen) < limits.RERUNS:
            best = max(rest, key=gain)
            if gain(best) == (0, 0) and sum(record.steps for record in chosen) > limits.RERUN_STEPS:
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
            if worst is Equivalence.SAME_IN_SIGHT and start in self.analysis.called:
                worst = self._probe_callers(routine, start)
            if worst is not Equivalence.SAME:
                return False
        return True

    def _probe(self, routine: FunctionFacts) -> tuple[Equivalence, frozenset[Line]]:
        worst, called = Equivalence.SAME, frozenset[Line]()
        for record in explore(self.analysis.project, Entry.of(routine, Mode.PROBE)):
            again = run(self.project, record.entry, record.plan, observed=True).record
            worst = min(worst, self._compare(record, again, has_caller=False))
            called |= record.called
        return worst, called

    def _probe_callers(self, routine: FunctionFacts, start: Line) -> Equivalence:
        if routine.name in ("forward", "__call__"):
            return (
                Equivalence.SAME
            )  # called by no name, so the callers that ran have to stand for all
        ran = frozenset().union(
            *(self._executed(r) for r in self._chosen_records() if start in r.called)
        )
        unseen = list(dict.fromkeys(_callers(self.analysis.project, routine, ran)))
        if len(unseen) > limits.PROBED_CALLERS:
            return Equivalence.SAME_IN_SIGHT
        for caller in unseen:
            worst, called = self._probe(caller)
            if worst is not Equivalence.SAME or start not in called:
                return Equivalence.SAME_IN_SIGHT
        return Equivalence.SAME


def _reach(record: RunRecord) -> set[Line]:
    """The functions that it ran and the branches that it took the unlikely way."""
    return {*record.called, *((path, line) for path, line, _ in record.plan)}


def _has(record: RunRecord, hazard: Hazard) -> bool:
    return any(each.key == hazard.key for each in record.hazards)


def _function_at(node: ast.AST, line: int) -> FunctionNode | None:
    """The top-level function or method around a line."""
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.stmt) and child.lineno <= line <= (child.end_lineno or 0):
            return child if isinstance(child, FunctionNode) else _function_at(child, line)
    return None


def _routine_of(source: Source, function: FunctionNode) -> FunctionFacts | None:
    owner = getattr(source.parents[function], "name", None)
    return next(
        (r for r in function_facts(source) if (r.class_name, r.name) == (owner, function.name)),
        None,
    )


def _callers(
    project: Project, callee: FunctionFacts, ran: frozenset[Line]
) -> Iterator[FunctionFacts]:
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
                yield (function and _routine_of(source, function)) or function_facts(source)[-1]
