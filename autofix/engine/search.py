"""Finding the fix for one finding: the first safe candidate, or else the first defensible one."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from autofix import limits
from autofix.analysis.result import AnalysisResult, Witness
from autofix.model.equivalence import Equivalence
from autofix.model.findings import Change, Fix, Safety
from autofix.proof.prover import judge
from autofix.proof.refutation import Trial
from autofix.proof.verdicts import Judgement, Verdict
from autofix.repair.candidates import Candidate, RepairContext
from autofix.rewrite.edits import Edit
from autofix.rule import Rule

_SILENT = "The program runs today with wrong gradients, and will train differently with right ones."
_AMBIGUOUS = "The write may mean a new value or a lasting change to the leaf, and this picks one."


@dataclass(frozen=True)
class FixStep:
    summary: str
    effect: str
    is_safe: bool
    analysis: AnalysisResult


def find_fix(
    analysis: AnalysisResult, rule: Rule, remaining: Callable[[AnalysisResult], list[Witness]]
) -> tuple[Fix, AnalysisResult] | None:
    """The fix that clears all of a finding's hazards, and the survey once it is applied."""
    steps: list[FixStep] = []
    current = analysis
    while witnesses := remaining(current):
        step = _step(current, rule, witnesses[0]) if len(steps) < limits.EDITS_IN_A_FIX else None
        if step is None:
            return None
        steps.append(step)
        current = step.analysis
    unsafe = [step for step in steps if not step.is_safe]
    fix = Fix(
        Safety.UNSAFE if unsafe else Safety.SAFE,
        " ".join(dict.fromkeys(step.summary for step in steps)),
        " ".join(dict.fromkeys(step.effect for step in unsafe or steps)),
        _changes(analysis, current),
    )
    return fix, current


def _changes(before: AnalysisResult, after: AnalysisResult) -> tuple[Change, ...]:
    changes = []
    for path, new in sorted(after.project.edits.items()):
        old = before.project.source(path)
        if old is not None and old.text != new.text:
            changes.append(Change(path, old.text, new.text))
    return tuple(changes)


def _step(analysis: AnalysisResult, rule: Rule, witness: Witness) -> FixStep | None:
    hazard = witness.hazard
    always = _SILENT if hazard.is_silent else _AMBIGUOUS if hazard.is_ambiguous else ""
    trials: dict[tuple[Edit, ...], Trial | None] = {}
    fallbacks: list[tuple[Candidate, Trial]] = []
    for candidate in rule.repairs(RepairContext(analysis.project, hazard, witness.record)):
        if candidate.edits not in trials and len(trials) < limits.CANDIDATES:
            trials[candidate.edits] = Trial.of(analysis, witness, candidate.edits)
        trial = trials.get(candidate.edits)
        if trial is None or trial.quick_check() < candidate.tolerance:
            continue
        if candidate.is_all_or_nothing and trial.leaves_cause():
            continue
        is_hopeful = trial.quick_check() is Equivalence.SAME and not candidate.doubt
        if is_hopeful and _judge(trial, candidate).verdict is Verdict.PROVED:
            return FixStep(
                candidate.summary, always or candidate.reason, not always, trial.result()
            )
        fallbacks.append((candidate, trial))
    # What matches in all the code that ran comes before what is known to train differently.
    for candidate, trial in sorted(
        fallbacks, key=lambda pair: pair[1].quick_check() < Equivalence.SAME_IN_SIGHT
    ):
        judgement = _judge(trial, candidate)
        if judgement.verdict is not Verdict.REFUTED:
            is_same = judgement.equivalence >= Equivalence.SAME_IN_SIGHT
            effect = (candidate.doubt or judgement.doubt) if is_same else candidate.change
            return FixStep(candidate.summary, always or effect, False, trial.result())
    return None


def _judge(trial: Trial, candidate: Candidate) -> Judgement:
    return judge(trial, candidate.tolerance, candidate.must_run, rebinds=candidate.rebinds)
