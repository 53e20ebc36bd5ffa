"""Finding the fix for one finding: the first proved candidate, or else the first unproved one.

The search is given its checker. The interpreter's is here; `runtime` has one that runs the program.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Generic, TypeVar

from autofix import limits
from autofix.analysis.result import AnalysisResult, Witness
from autofix.engine.cpython import collect_if_due
from autofix.index.project import Project
from autofix.model.equivalence import Equivalence
from autofix.model.findings import Change, Fix, Safety
from autofix.proof.prover import judge
from autofix.proof.refutation import Trial
from autofix.proof.verdicts import Judgement, Verdict
from autofix.repair.candidates import Candidate, RepairContext
from autofix.repair.evidence import Evidence
from autofix.repair.interpreted.evidence import InterpreterEvidence
from autofix.rewrite.edits import Edit
from autofix.rule import Rule

_SILENT = "The program runs today with wrong gradients, and will train differently with right ones."
_AMBIGUOUS = "The write may mean a new value or a lasting change to the leaf, and this picks one."

_Version = TypeVar("_Version")
"""What a checker knows of one version of the project."""


class Attempt(ABC, Generic[_Version]):
    """One set of edits, applied. Candidates that differ only in what they tolerate share it."""

    project: Project

    @abstractmethod
    def quick_check(self, candidate: Candidate) -> Equivalence:
        """The best that `judge` can answer."""

    @abstractmethod
    def judge(self, candidate: Candidate) -> Judgement: ...

    @abstractmethod
    def result(self) -> _Version: ...

    def grounds(self, candidate: Candidate) -> str:
        """Why a proved candidate is safe."""
        return candidate.reason

    def ends_search(self, candidate: Candidate) -> bool:
        """Whether to settle for it unproved, as further attempts are not worth their cost."""
        return False


@dataclass(frozen=True)
class FixTask(Generic[_Version]):
    """One hazard in one version of the project."""

    rule: Rule
    context: RepairContext
    checker: Callable[[tuple[Edit, ...]], Attempt[_Version] | None]
    """None stands for edits that cannot be made, or cannot be checked."""


@dataclass(frozen=True)
class _Repair(Generic[_Version]):
    summary: str
    effect: str
    is_safe: bool
    attempt: Attempt[_Version]


def search(
    version: _Version, next_task: Callable[[_Version], FixTask[_Version] | None]
) -> tuple[Fix, _Version] | None:
    """The fix that leaves no task, and the version once it is applied."""
    repairs: list[_Repair[_Version]] = []
    first = task = next_task(version)
    while task:
        repair = _repair(task) if len(repairs) < limits.EDITS_IN_A_FIX else None
        if repair is None:
            return None
        repairs.append(repair)
        version = repair.attempt.result()
        task = next_task(version)
    if first is None:
        return None
    unsafe = [repair for repair in repairs if not repair.is_safe]
    fix = Fix(
        Safety.UNSAFE if unsafe else Safety.SAFE,
        " ".join(dict.fromkeys(repair.summary for repair in repairs)),
        " ".join(dict.fromkeys(repair.effect for repair in unsafe or repairs)),
        _changes(first.context.project, repairs[-1].attempt.project),
    )
    return fix, version


def _changes(before: Project, after: Project) -> tuple[Change, ...]:
    changes = []
    for path, new in sorted(after.edits.items()):
        old = before.source(path)
        if old is not None and old.text != new.text:
            changes.append(Change(path, old.text, new.text))
    return tuple(changes)


def _attempts(task: FixTask[_Version]) -> Iterator[tuple[Candidate, Attempt[_Version]]]:
    """The candidates that pass the quick check."""
    made: dict[tuple[Edit, ...], Attempt[_Version] | None] = {}
    for candidate in task.rule.repairs(task.context):
        if candidate.edits and candidate.edits not in made and len(made) < limits.CANDIDATES:
            made[candidate.edits] = task.checker(candidate.edits)
        attempt = made.get(candidate.edits)
        if attempt and attempt.quick_check(candidate) >= candidate.tolerance:
            yield candidate, attempt


def _repair(task: FixTask[_Version]) -> _Repair[_Version] | None:
    hazard = task.context.hazard
    always = _SILENT if hazard.is_silent else _AMBIGUOUS if hazard.is_ambiguous else ""
    judged: dict[tuple[object, ...], Judgement] = {}

    def judgement_of(candidate: Candidate, attempt: Attempt[_Version]) -> Judgement:
        key = candidate.edits, candidate.tolerance  # rules reach one edit in several ways
        if key not in judged:
            judged[key] = attempt.judge(candidate)
        return judged[key]

    fallbacks: list[tuple[Candidate, Attempt[_Version]]] = []
    for candidate, attempt in _attempts(task):
        is_hopeful = attempt.quick_check(candidate) is Equivalence.SAME and not candidate.doubt
        if is_hopeful and judgement_of(candidate, attempt).verdict is Verdict.PROVED:
            effect = always or attempt.grounds(candidate)
            return _Repair(candidate.summary, effect, not always, attempt)
        fallbacks.append((candidate, attempt))
        if attempt.ends_search(candidate):
            break
    # What is the same in all the code that ran comes before what is known to train differently.
    fallbacks.sort(key=lambda pair: pair[1].quick_check(pair[0]) < Equivalence.SAME_IN_SIGHT)
    for candidate, attempt in fallbacks:
        judgement = judgement_of(candidate, attempt)
        if judgement.verdict is not Verdict.REFUTED:
            is_same = judgement.equivalence >= Equivalence.SAME_IN_SIGHT
            effect = (candidate.doubt or judgement.doubt) if is_same else candidate.change
            return _Repair(candidate.summary, always or effect, False, attempt)
    return None


class _InterpretedAttempt(Attempt[AnalysisResult]):
    def __init__(self, trial: Trial) -> None:
        self.project = trial.project
        self._trial = trial
        self._judged: dict[Equivalence, Judgement] = {}

    def quick_check(self, candidate: Candidate) -> Equivalence:
        if candidate.is_all_or_nothing and self._trial.leaves_cause():
            return Equivalence.BROKEN
        return self._trial.quick_check()

    def judge(self, candidate: Candidate) -> Judgement:
        if candidate.tolerance not in self._judged:
            collect_if_due()  # a proof's runs leave much behind
            self._judged[candidate.tolerance] = judge(self._trial, candidate.tolerance)
        return self._judged[candidate.tolerance]

    def ends_search(self, candidate: Candidate) -> bool:
        return self._trial.is_spent and self.judge(candidate).verdict is not Verdict.REFUTED

    def result(self) -> AnalysisResult:
        return self._trial.result()


def find_fix(
    analysis: AnalysisResult, rule: Rule, remaining: Callable[[AnalysisResult], list[Witness]]
) -> tuple[Fix, AnalysisResult] | None:
    """The search, with the interpreter for its evidence and its checker."""

    def next_task(current: AnalysisResult) -> FixTask[AnalysisResult] | None:
        witnesses = remaining(current)
        return _interpreted_task(current, rule, witnesses[0]) if witnesses else None

    return search(analysis, next_task)


def _interpreted_task(
    analysis: AnalysisResult, rule: Rule, witness: Witness
) -> FixTask[AnalysisResult]:
    def check(edits: tuple[Edit, ...]) -> _InterpretedAttempt | None:
        trial = Trial.of(analysis, witness, edits)
        return _InterpretedAttempt(trial) if trial else None

    project, hazard, record = analysis.project, witness.hazard, witness.record
    evidence = InterpreterEvidence(project, hazard, record) if record else Evidence()
    return FixTask(rule, RepairContext(project, hazard, evidence), check)
