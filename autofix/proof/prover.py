"""Judging an edit: first try to refute it, then to prove it."""

from __future__ import annotations

from autofix.model.equivalence import Equivalence
from autofix.model.locations import Line
from autofix.proof.refutation import Trial
from autofix.proof.verdicts import Judgement, Verdict

_OUT_OF_SIGHT = (
    "The code that was analysed trains the same, but code that was not may notice the edit."
)


def judge(
    trial: Trial, tolerance: Equivalence, must_run: frozenset[Line], *, rebinds: bool
) -> Judgement:
    """`tolerance` is the worst equivalence at which the edit is still worth offering."""
    equivalence = trial.verdict(tolerance, must_run, rebinds=rebinds)
    if equivalence < tolerance:
        return Judgement(Verdict.REFUTED, equivalence)
    if equivalence is Equivalence.SAME:
        return Judgement(Verdict.PROVED, equivalence)
    is_same = equivalence is Equivalence.SAME_IN_SIGHT
    return Judgement(Verdict.UNPROVED, equivalence, _OUT_OF_SIGHT if is_same else "")
