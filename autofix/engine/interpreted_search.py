"""The search for a fix, with the interpreter for its evidence and its checker."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from typing import NamedTuple

from autofix.analysis.result import AnalysisResult, Witness
from autofix.analysis.run_store import BudgetSpentError
from autofix.engine.search import Attempt, FixTask, Repair, fix_of, may_be_safe, repairs_from
from autofix.model.equivalence import Equivalence
from autofix.model.findings import Fix
from autofix.model.hazards import Hazard, HazardKind, WriteKind
from autofix.proof.prover import doubt_of, judge
from autofix.proof.refutation import Trial
from autofix.proof.verdicts import Judgement, Verdict
from autofix.repair import retain_graph
from autofix.repair.candidates import Candidate, RepairContext
from autofix.repair.evidence import Evidence
from autofix.repair.interpreted.evidence import InterpreterEvidence
from autofix.rewrite.edits import Edit
from autofix.rule import Rule

Repairs = list[Repair[AnalysisResult]]


class CheckedFix(NamedTuple):
    fix: Fix
    after: AnalysisResult
    """The analysis of the project with the fix applied."""


class InterpretedAttempt(Attempt[AnalysisResult]):
    def __init__(self, trial: Trial) -> None:
        self.project = trial.project
        self._trial = trial
        self._judged: dict[Equivalence, Judgement] = {}
        self._result: AnalysisResult | None = None

    def may_be_proved(self, candidate: Candidate) -> bool:
        is_proved = not candidate.doubt and doubt_of(self._trial) is None
        return is_proved and self.quick_check(candidate) >= Equivalence.SAME_TRAINING

    def quick_check(self, candidate: Candidate) -> Equivalence:
        is_doubted = any(each is not None for each in self._trial.doubts)
        if is_doubted and self._trial.breaks_a_short_run:
            return Equivalence.BROKEN
        if candidate.is_all_or_nothing and self._trial.leaves_cause():
            return Equivalence.BROKEN
        found = self._trial.quick_check()
        is_leaky = found and candidate.only_ends_leaks and self._trial.starts_a_leak()
        return Equivalence.BROKEN if is_leaky else found

    def judge(self, candidate: Candidate) -> Judgement:
        for tolerance, known in self._judged.items():
            if known.equivalence >= max(tolerance, candidate.tolerance):
                return known  # a tolerance only matters to an edit that falls below it
        if candidate.tolerance not in self._judged:
            self._judged[candidate.tolerance] = judge(self._trial, candidate.tolerance)
        return self._judged[candidate.tolerance]

    def result(self) -> AnalysisResult:
        self._result = self._result or self._trial.result()
        return self._result


def find_fixes(
    analysis: AnalysisResult,
    rule: Rule,
    remaining: Callable[[AnalysisResult], list[Witness]],
    *,
    has_unsafe_fix: bool = False,
) -> list[CheckedFix]:
    """The fix, and after it the other reading of the code, if that has one too.

    A finding that has an unsafe fix already gets another only if that may be safe.
    """

    def next_task(current: AnalysisResult) -> FixTask[AnalysisResult] | None:
        witnesses = remaining(current)
        return task_for(current, rule, witnesses[0]) if witnesses else None

    first = next_task(analysis)
    if first is None or (has_unsafe_fix and not may_be_safe(first)):
        return []
    # The plain form is better than nothing, though it changes values.
    best = repairs_from(first, next_task) or repairs_from(
        first, next_task, lambda each: each.is_second_choice
    )
    if not best:
        return []
    tidy = partial(_tidied, analysis, first.context, remaining(analysis)[0])
    found = [best]
    with suppress(BudgetSpentError):  # A fix that has been checked stands without these extras.
        found += filter(None, [_other_reading(first, next_task, best[0])])
        for position, each in enumerate(found):
            found[position] = tidy(*each)
    return [CheckedFix(fix_of(analysis.project, repairs), after) for repairs, after in found]


def _other_reading(
    first: FixTask[AnalysisResult],
    next_task: Callable[[AnalysisResult], FixTask[AnalysisResult] | None],
    best: Repairs,
) -> tuple[Repairs, AnalysisResult] | None:
    chosen = best[0].candidate
    if first.rule.has_choices:
        other = repairs_from(first, next_task, lambda each: each.recomputes != chosen.recomputes)
        return None if other and _trains_the_same(best) and _trains_the_same(other[0]) else other
    if (chosen.copies or _drops_a_write(best[0])) and _has_plain_form(first.context.hazard):
        return repairs_from(first, next_task, lambda each: each.copies != chosen.copies)
    return None


def _drops_a_write(repair: Repair[AnalysisResult]) -> bool:
    return repair.candidate.is_likely_meant and not _trains_the_same([repair])


def _has_plain_form(hazard: Hazard) -> bool:
    is_write = hazard.is_activation_write or hazard.kind is HazardKind.VIEW_WRITE
    return is_write and hazard.write is not WriteKind.INDEXED


def _trains_the_same(repairs: Repairs) -> bool:
    return all(e.attempt.quick_check(e.candidate) >= Equivalence.SAME_TRAINING for e in repairs)


def _tidied(
    before: AnalysisResult,
    context: RepairContext,
    witness: Witness,
    repairs: Repairs,
    after: AnalysisResult,
) -> tuple[Repairs, AnalysisResult]:
    """The repairs, with each `retain_graph=True` removed that the fix has made needless."""
    position = before.position(witness.record)
    if position is None or witness.hazard.rule:
        return repairs, after
    ran = filter(None, map(after.project.source, before.records[position].executed.masks))
    if not any("retain_graph" in each.text for each in ran):
        return repairs, after
    for line in retain_graph.retaining_lines(context):
        candidate = retain_graph.release(after.project, line)
        cured = Witness(witness.hazard, after.records[position])
        if candidate and (trial := Trial.of(after, cured, candidate.edits)):
            # The runs come first, as each proof here would have to read the program anew.
            attempt = InterpretedAttempt(trial)
            if attempt.quick_check(candidate) < Equivalence.SAME_TRAINING or trial.frees_too_soon():
                continue
            is_proved = doubt_of(trial, is_optional=True) is None
            if is_proved and attempt.judge(candidate).verdict is Verdict.PROVED:
                repairs, after = [*repairs, Repair(candidate, "", True, attempt)], attempt.result()
    return repairs, after


def task_for(analysis: AnalysisResult, rule: Rule, witness: Witness) -> FixTask[AnalysisResult]:
    @cache  # the search for the other reading meets the same edits
    def check(edits: tuple[Edit, ...]) -> InterpretedAttempt | None:
        trial = Trial.of(analysis, witness, edits)
        return InterpretedAttempt(trial) if trial else None

    hazard, record = witness.hazard, witness.record
    evidence = (
        InterpreterEvidence(hazard, record.hazards, partial(analysis.traced, record))
        if record
        else Evidence()
    )
    context = RepairContext(analysis.project, hazard, evidence, analysis.targets)
    return FixTask(rule, context, check)
