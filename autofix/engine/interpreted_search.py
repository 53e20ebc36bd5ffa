"""The search for a fix, with the interpreter for its evidence and its checker."""

from __future__ import annotations

import ast
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

from autofix.analysis.records import RunRecord
from autofix.analysis.result import AnalysisResult, Witness
from autofix.analysis.runs import Run, run
from autofix.engine.cpython import collect_around_kept_runs
from autofix.engine.search import Attempt, FixTask, Repair, fix_of, repairs_from
from autofix.model.equivalence import Equivalence
from autofix.model.findings import Fix
from autofix.model.hazards import Hazard, HazardKind, WriteKind
from autofix.proof.prover import judge
from autofix.proof.refutation import Trial
from autofix.proof.sight import Sight, called_as
from autofix.proof.verdicts import Judgement, Verdict
from autofix.repair import retain_graph
from autofix.repair.candidates import Candidate, RepairContext
from autofix.repair.evidence import Evidence
from autofix.repair.interpreted.evidence import InterpreterEvidence
from autofix.rewrite.edits import Edit
from autofix.rule import Rule
from autofix.syntax.source import Source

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

    def quick_check(self, candidate: Candidate) -> Equivalence:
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
            collect_around_kept_runs()  # a proof's runs leave much behind
            self._judged[candidate.tolerance] = judge(self._trial, candidate.tolerance)
        return self._judged[candidate.tolerance]

    def ends_search(self, candidate: Candidate) -> bool:
        return self._trial.is_spent and self.judge(candidate).verdict is not Verdict.REFUTED

    def result(self) -> AnalysisResult:
        self._result = self._result or self._trial.result()
        return self._result


def find_fixes(
    analysis: AnalysisResult, rule: Rule, remaining: Callable[[AnalysisResult], list[Witness]]
) -> list[CheckedFix]:
    """The fix, and after it the other reading of the code, if that has one too."""

    def next_task(current: AnalysisResult) -> FixTask[AnalysisResult] | None:
        witnesses = remaining(current)
        return task_for(current, rule, witnesses[0]) if witnesses else None

    first = next_task(analysis)
    best = first and repairs_from(first, next_task)
    if not (first and best):
        return []
    found, chosen = [best], best[0][0].candidate
    if rule.has_choices:
        other = repairs_from(first, next_task, lambda each: each.recomputes != chosen.recomputes)
        if other and not (_trains_the_same(best[0]) and _trains_the_same(other[0])):
            found.append(other)
    elif (chosen.copies or _drops_a_write(best[0][0])) and _has_plain_form(first.context.hazard):
        other = repairs_from(first, next_task, lambda each: each.copies != chosen.copies)
        found += [other] if other else []
    witness = remaining(analysis)[0]
    tidied = (_tidied(analysis, first.context, witness, *each) for each in found)
    return [CheckedFix(fix_of(analysis.project, repairs), after) for repairs, after in tidied]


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
    """Without each `retain_graph=True` that the fix has made needless."""
    is_safe = all(each.is_safe for each in repairs)
    position = before.position(witness.record)
    for line in (
        retain_graph.retaining_lines(context)
        if position is not None and not witness.hazard.rule
        else ()
    ):
        candidate = retain_graph.release(after.project, line)
        cured = Witness(witness.hazard, after.records[position or 0])
        if candidate and (trial := Trial.of(after, cured, candidate.edits)):
            attempt = InterpretedAttempt(trial)
            if (
                trial.worst(Equivalence.SAME_IN_SIGHT) < Equivalence.SAME_IN_SIGHT
                or trial.frees_too_soon()
            ):
                continue
            if (
                attempt.judge(candidate).verdict is Verdict.PROVED
                if is_safe
                else _meets_every_pass(trial)
            ):
                repairs, after = [*repairs, Repair(candidate, "", True, attempt)], attempt.result()
    return repairs, after


def _meets_every_pass(trial: Trial) -> bool:
    """Whether each backward pass in the files that ran was made, so none can miss the graph."""
    sight = Sight(trial)
    ran = {each.path for each in sight.coverage.scopes.values()}
    unrun = sight.unrun_mentions(("backward", "manual_backward", "grad"))
    return all(
        source.path not in ran or not called_as(source, node) or _is_unused(sight, source, node)
        for source, node in unrun
    )


def _is_unused(sight: Sight, source: Source, node: ast.AST) -> bool:
    """Whether it is in a plain function that no file of this script names."""
    function = source.function(node)
    if not (sight.is_whole_program and function and function in source.tree.body):
        return False
    ran = {each.path for each in sight.coverage.scopes.values()}
    users = {home.path for home, _ in sight.mentions(function.name)}
    return not function.decorator_list and ran.isdisjoint(users)


def task_for(analysis: AnalysisResult, rule: Rule, witness: Witness) -> FixTask[AnalysisResult]:
    @cache  # the search for the other reading meets the same edits
    def check(edits: tuple[Edit, ...]) -> InterpretedAttempt | None:
        trial = Trial.of(analysis, witness, edits)
        return InterpretedAttempt(trial) if trial else None

    def traced(record: RunRecord) -> Run:
        """Findings that follow each other often come from one run."""
        if id(record) not in analysis.latest_trace:
            analysis.latest_trace.clear()
            again = run(analysis.project, record.entry, record.plan, traced=True)
            analysis.latest_trace[id(record)] = again
        return analysis.latest_trace[id(record)]

    hazard, record = witness.hazard, witness.record
    evidence = InterpreterEvidence(hazard, lambda: traced(record)) if record else Evidence()
    context = RepairContext(analysis.project, hazard, evidence, analysis.targets)
    return FixTask(rule, context, check)
