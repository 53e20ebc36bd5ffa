"""Running the edited program as the original was run. That can refute an edit, but not prove it."""

from __future__ import annotations

import ast
from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from functools import cached_property

from autofix import limits
from autofix.analysis.coverage import LineRange
from autofix.analysis.entries import Mode
from autofix.analysis.records import Behaviour, RunRecord, trust
from autofix.analysis.result import AnalysisResult, Witness
from autofix.analysis.runs import Run, behaviour_of
from autofix.dataflow.analysis import AnalysedProgram
from autofix.index.project import Project
from autofix.model.equivalence import Equivalence
from autofix.model.hazards import Hazard, HazardKind
from autofix.model.locations import Line
from autofix.proof.changes import Difference, EditKind, differences_between
from autofix.proof.doubts import Doubt
from autofix.proof.subject import ProofSubject
from autofix.rewrite.edits import Edit, apply_edits, line_at
from autofix.syntax.source import FunctionNode, Source, span_of


def equivalence(before: Behaviour, after: Behaviour, *, has_caller: bool) -> Equivalence:
    if after.faults - before.faults:
        return Equivalence.BROKEN
    if before.whole == after.whole:
        is_same = has_caller or before.for_callers == after.for_callers
        return Equivalence.SAME if is_same else Equivalence.SAME_IN_SIGHT
    if before.training == after.training and before.trained and before.trained == after.trained:
        return Equivalence.SAME_TRAINING
    # What stands for an unseen module's weights is only made where a run has a use for it.
    trained = {pair for pair in before.trained if pair[1] in after.leaves}
    if trained <= after.trained:
        is_first_same = before.first_update == after.first_update
        return Equivalence.SAME_FIRST_UPDATE if is_first_same else Equivalence.SAME_LOSSES
    for side in (0, 1):
        if {pair[side] for pair in trained} - {pair[side] for pair in after.trained}:
            return Equivalence.BROKEN
    return Equivalence.SAME_PARAMETERS


def _retrained(before: Behaviour, after: Behaviour) -> Equivalence:
    """Grade an edit that is meant to change the training: nothing may newly fail or fall idle."""
    passes = [{lines for lines, _ in each.trained} for each in (before, after)]
    is_broken = after.faults - before.faults or passes[0] - passes[1]
    return Equivalence.BROKEN if is_broken else Equivalence.SAME_PARAMETERS


Reruns = dict[int, tuple[RunRecord, Equivalence]]
"""What has been run of one edited project, by the identity of the original's record."""


@dataclass(eq=False)
class Trial:
    """One set of edits, tried against one hazard."""

    analysis: AnalysisResult
    witness: Witness
    project: Project
    edits: tuple[Edit, ...]
    reruns: Reruns = field(default_factory=dict)
    """The runs of the edited project, which the trials of a batch share."""
    doubts: list[Doubt | None] = field(default_factory=list)
    """The answer of the arguments, once they have been asked."""
    _covered: dict[RunRecord, frozenset[Line]] = field(default_factory=dict)

    @classmethod
    def of(
        cls, analysis: AnalysisResult, witness: Witness, edits: tuple[Edit, ...]
    ) -> Trial | None:
        if not edits or any(edit.path not in analysis.targets for edit in edits):
            return None
        project = analysis.store.edited(
            analysis.project, edits, lambda: apply_edits(analysis.project, edits)
        )
        return cls(analysis, witness, project, edits) if project else None

    def quick_check(self) -> Equivalence:
        """The verdict of the run that shows the hazard, which weeds out most candidates."""
        return self._rerun(self.witness.record)[1] if self.witness.record else Equivalence.SAME

    @cached_property
    def breaks_a_short_run(self) -> bool:
        """Whether `worst` will refute the edit, as far as a fraction of the witness's run shows."""
        room = self.witness.record.steps // limits.SHORTER_RUNS if self.witness.record else 0
        if all(each.steps >= room for each in self._affected.values()):
            return False
        for record in self.chosen_records():
            if record.steps < room and not self.is_guesswork(record):
                room -= record.steps
                if self._rerun(record)[1] is Equivalence.BROKEN:
                    return True
        return False

    def remaining(self) -> tuple[Hazard, ...]:
        """The hazards that the witness's run still shows."""
        return self._rerun(self.witness.record)[0].hazards if self.witness.record else ()

    def run_before(self) -> Run:
        assert self.witness.record is not None
        return self.analysis.traced(self.witness.record)

    def run_after(self) -> Run:
        assert self.witness.record is not None
        return self.analysis.store.traced(self.project, self.witness.record)

    def behaviour_after(self) -> Behaviour:
        assert self.witness.record is not None
        return behaviour_of(self.project, self._rerun(self.witness.record)[0])

    def leaves_cause(self) -> bool:
        record, cause = self.witness.record, self.witness.hazard.cause
        return record is not None and any(h.cause == cause for h in self._rerun(record)[0].hazards)

    def starts_a_leak(self) -> bool:
        if (record := self.witness.record) is None:
            return False
        before = behaviour_of(self.analysis.project, record)
        return bool(self.behaviour_after().trained - before.trained)

    def frees_too_soon(self) -> bool:
        """Whether some run has a hazard that it had not, though another may have had it."""
        return any(
            len(self.analysis.store.rerun(self.project, record).hazards) > len(record.hazards)
            for record in self.chosen_records()
        )

    def _rerun(self, record: RunRecord) -> tuple[RunRecord, Equivalence]:
        if id(record) not in self.reruns:
            again = self.analysis.store.rerun(self.project, record)
            is_new = not all(map(self.analysis.has_cause_of, again.hazards))
            is_new = is_new or self._adds_detection(record, again)
            verdict = Equivalence.BROKEN if is_new else self._compare(record, again)
            self.reruns[id(record)] = again, verdict
        again, verdict = self.reruns[id(record)]
        is_left = record is self.witness.record and _has(again, self.witness.hazard)
        return again, Equivalence.BROKEN if is_left else verdict

    def _adds_detection(self, record: RunRecord, again: RunRecord) -> bool:
        """Whether the edit brings a detection, and does not only uncover one that the bug hid."""
        hazard, known = self.witness.hazard, {each.key for each in record.detections}
        # A graph that joins all the updates hides what is wrong within each of them.
        may_hide, edited = hazard.rule or hazard.kind is HazardKind.OUTLIVED, self._edited_lines
        return any(
            not may_hide or each.rule == hazard.rule or (each.blame.path, each.blame.line) in edited
            for each in again.detections
            if each.key not in known and self.analysis.stands(each, record)
        )

    @cached_property
    def differences(self) -> list[Difference]:
        paths = {edit.path for edit in self.edits}
        return differences_between(self.analysis.project, self.project, paths)

    @cached_property
    def subject(self) -> ProofSubject:
        paths = frozenset(edit.path for edit in self.edits)
        if paths not in self.analysis.programs:
            self.analysis.programs[paths] = AnalysedProgram(self.analysis.project, paths)
        return ProofSubject(self.analysis.programs[paths], self.witness.hazard, self.differences)

    @cached_property
    def known_tensors(self) -> frozenset[ast.AST]:
        """What the edit reveals about the original: that what it clones is a tensor."""
        kinds = EditKind.CLONE, EditKind.DETACH
        return frozenset(n for each in self.differences if each.kind in kinds for n in each.old)

    def has_caller(self, record: RunRecord) -> bool:
        return record.start is None or self.analysis.is_called(record.start)

    def _compare(self, record: RunRecord, again: RunRecord) -> Equivalence:
        original, has_caller = self.analysis.project, self.has_caller(record)
        after = behaviour_of(self.project, again)
        found = equivalence(behaviour_of(original, record), after, has_caller=has_caller)
        if self.witness.hazard.rule and found < Equivalence.SAME_IN_SIGHT:
            return _retrained(behaviour_of(original, record), after)
        if found < Equivalence.SAME and record.entry.name and self.known_tensors:
            informed = self.analysis.store.traced(original, record, self.known_tensors)
            found = equivalence(
                behaviour_of(original, informed.record), after, has_caller=has_caller
            )
        return found

    def is_guesswork(self, record: RunRecord) -> bool:
        """Whether a function ran alone, on unknown arguments, though its callers ran too."""
        shown_by = self.witness.record
        is_witness = shown_by is not None and shown_by.entry == record.entry
        if record.entry.mode is Mode.SCREEN or record.is_partial:
            return True
        return not (is_witness or record.sees_updates) and self.analysis.is_called(record.start)

    def worst(self, tolerance: Equivalence) -> Equivalence:
        """The worst equivalence of the runs through the edit, or the first below the tolerance."""
        worst = Equivalence.SAME
        for record in self.chosen_records():
            if not self.is_guesswork(record):
                worst = min(worst, self._rerun(record)[1])
            if worst < tolerance:
                break
        return worst

    def result(self) -> AnalysisResult:
        """The analysis after the edit, which may have cured a hazard on only some paths.

        Each witness through the edit runs again. A hazard that one run still shows is left in the
        others. One that is gone runs again for each further route that it has through the edit.
        """
        left: set[object] = set()
        cured: set[tuple[object, Hashable]] = set()
        replaced = {}
        for position, record in self._affected.items():
            shown = {
                each.key: self._route(record, each)
                for each in _shown(record)
                if self.analysis.has_witness(each)
            }
            is_settled = all(key in left or (key, route) in cured for key, route in shown.items())
            if id(record) in self.reruns or self.analysis.is_witness(record) or not is_settled:
                replaced[position] = again = self.analysis.store.rerun(self.project, record)
                left.update(each.key for each in _shown(again))
                cured.update(each for each in shown.items() if each[0] not in left)
            else:
                kept = {key for key, route in shown.items() if (key, route) not in cured}
                replaced[position] = replace(
                    record,
                    hazards=tuple(each for each in record.hazards if each.key in kept),
                    detections=tuple(each for each in record.detections if each.key in kept),
                    behaviour=None,
                )
        return self.analysis.after(self.project, replaced)

    def _route(self, record: RunRecord, hazard: Hazard) -> Hashable:
        """A value that two runs share if the edit does the same to the hazard in both."""
        blame = hazard.blame
        if (blame.path, blame.line) in self._edited_lines:
            return None  # No run can show the hazard and miss the edit.
        is_inside = any(
            place.path == path and first <= place.line <= last
            for place in (blame, *hazard.written[-1:])
            for path, first, last in self._edited_functions
        )
        return self._lines_run(record) if is_inside else record

    def _lines_run(self, record: RunRecord) -> frozenset[Line]:
        """The lines of the edited functions that the run executes."""
        if record not in self._covered:
            self._covered[record] = record.executed.within(self._edited_functions)
        return self._covered[record]

    @cached_property
    def _edited_lines(self) -> set[Line]:
        """The line at which each edit starts."""
        return {
            (source.path, source.origin(line_at(source, edit.start)))
            for edit in self.edits
            if (source := self.analysis.project.source(edit.path))
        }

    @cached_property
    def _edited_scopes(self) -> set[tuple[Source, FunctionNode | None]]:
        """The functions that the edits touch. None stands for a module's own statements."""
        return {
            (source, _function_at(source.tree, line))
            for edit in self.edits
            if (source := self.analysis.project.source(edit.path))
            for line in (*edit.lines[:1], line_at(source, edit.start))
        }

    @cached_property
    def _edited_functions(self) -> list[LineRange]:
        ranges = []
        for source, function in self._edited_scopes:
            first, _, last, _ = span_of(function) if function else (1, 0, len(source.lines), 0)
            origins = list(map(source.origin, range(first, last + 1)))
            ranges.append((source.path, min(origins), max(origins)))
        return ranges

    @cached_property
    def _affected(self) -> dict[int, RunRecord]:
        """The runs through the edited code, by their positions, most trusted first."""
        starts = ((s.path, s.origin(f.lineno) if f else 0) for s, f in self._edited_scopes)
        records = [*self.analysis.runs_through(starts), self.witness.record]
        if not all(function for _, function in self._edited_scopes):
            # A module's own statements also run on demand, for whatever uses its variables.
            lines = self._edited_lines
            records += (r for r in self.analysis.records if any(e in r.executed for e in lines))
        found = {
            n: each for each in records if each and (n := self.analysis.position(each)) is not None
        }
        return dict(sorted(found.items(), key=lambda each: (trust(each[1]), each[0])))

    def chosen_records(self) -> list[RunRecord]:
        """The runs to repeat: the witnesses, then enough to cover the edit and its updates."""
        affected = self._affected.values()
        chosen = [record for record in affected if self.analysis.is_witness(record)]
        if self.witness.hazard.rule:
            return chosen  # The proof of an old idiom does not rest on the other runs.
        routes = {
            each: self._lines_run(each) | each.updates
            for each in affected
            if not self.is_guesswork(each)
        }
        covered = {line for record in chosen for line in routes.get(record, ())}
        while routes and len(chosen) < limits.RERUNS:
            best = max(routes, key=lambda record: len(routes[record] - covered))
            if routes[best] <= covered:
                break
            chosen.append(best)
            covered |= routes[best]
        return chosen


def _shown(record: RunRecord) -> tuple[Hazard, ...]:
    return *record.hazards, *record.detections


def _has(record: RunRecord, hazard: Hazard) -> bool:
    return any(each.key == hazard.key for each in _shown(record))


def _function_at(node: ast.AST, line: int) -> FunctionNode | None:
    """The top-level function or method around a line."""
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.stmt) and child.lineno <= line <= (child.end_lineno or 0):
            return child if isinstance(child, FunctionNode) else _function_at(child, line)
    return None
