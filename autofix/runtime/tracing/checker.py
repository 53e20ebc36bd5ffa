"""The search for one bug's fix, with each candidate traced in a scratch copy."""

from __future__ import annotations

from collections.abc import Container
from dataclasses import replace
from functools import cache, partial

from autofix.engine.search import Attempt, FixTask, fix_of, repairs_from
from autofix.index.project import Project
from autofix.model.equivalence import Equivalence
from autofix.model.findings import Fix, Identity, Safety
from autofix.proof.verdicts import Judgement, Verdict
from autofix.repair.candidates import Candidate
from autofix.rewrite.edits import Edit, apply_edits
from autofix.runtime.claims import Claim
from autofix.runtime.stack_evidence import context_of
from autofix.runtime.tracing.agreement import Agreement, Likeness, agreement_of, cures, judgement_of
from autofix.runtime.tracing.obligations import obligation_of
from autofix.runtime.tracing.versions import TracedVersion

_REFUTED = Judgement(Verdict.REFUTED, Equivalence.BROKEN)


def find_traced_fix(
    start: TracedVersion, identity: Identity, editable: Container[str]
) -> tuple[Fix, TracedVersion] | None:
    def next_task(version: TracedVersion) -> FixTask[TracedVersion] | None:
        # A refused write that comes to light joins the fix, as no run can judge one without it.
        revealed = [each for each in version.refused if each.cause not in start.causes]
        if not (claims := version.of_identity(identity) or revealed):
            return None
        context = context_of(version.locator, claims[0], version.claims)
        return FixTask(claims[0].rule, context, partial(_attempt, version, claims[0], editable))

    first = next_task(start)
    found = first and repairs_from(first, next_task)
    if first and not found:
        found = repairs_from(first, next_task, lambda each: each.is_second_choice)
    if not found:
        return None
    repairs, version = found
    fix, candidates = fix_of(start.project, repairs), [each.candidate for each in repairs]
    if not fix.may_be_exact:
        return fix, version
    # Each edit was judged against the one before it, and the fix has to hold against the start.
    whole = _TracedAttempt(start, version.project, start.of_identity(identity)[0])
    candidate = max(candidates, key=lambda each: bool(each.doubt))
    judgement = whole.judge(candidate)
    if not judgement.steps:
        doubt = judgement.doubt or fix.effect
        return replace(fix, safety=Safety.UNSAFE, verified_steps=0, effect=doubt), version
    safety = Safety.SAFE if judgement.verdict is Verdict.PROVED else Safety.UNSAFE
    effect, check = judgement.doubt or candidate.reason, str(whole.agreement(candidate))
    fix = replace(fix, safety=safety, effect=effect, verified_steps=judgement.steps, check=check)
    return fix, whole.result()


def is_meant_to_be_exact(candidate: Candidate) -> bool:
    return candidate.tolerance >= Equivalence.SAME_TRAINING and not candidate.retrains


def _attempt(
    before: TracedVersion, claim: Claim, editable: Container[str], edits: tuple[Edit, ...]
) -> _TracedAttempt | None:
    edited = all(edit.path in editable for edit in edits) and apply_edits(before.project, edits)
    return _TracedAttempt(before, edited, claim) if edited else None


class _TracedAttempt(Attempt[TracedVersion]):
    def __init__(self, before: TracedVersion, project: Project, claim: Claim) -> None:
        self.project, self._before, self._claim = project, before, claim
        self._obligation = cache(partial(obligation_of, before.project, project, claim.hazard))
        self._after: TracedVersion | None = None

    def agreement(self, candidate: Candidate) -> Agreement:
        obligations, insists = [self._obligation(candidate.doubt)], is_meant_to_be_exact(candidate)
        return agreement_of(self._before, self.result(), obligations, insists=insists)

    def quick_check(self, candidate: Candidate) -> Equivalence:
        return self.judge(candidate).equivalence  # the run is the only check

    def judge(self, candidate: Candidate) -> Judgement:
        obligation = self._obligation(candidate.doubt)
        self._after = self._before.edited(self.project, obligation.lines)
        if not (self._after and cures(self._before, self._after, [self._claim])):
            return _REFUTED
        agreement = self.agreement(candidate)
        if agreement.likeness is Likeness.STOPS_LEARNING:
            return _REFUTED
        if agreement.likeness is Likeness.DIFFERS:
            # A run does not tell the losses apart, so "each parameter still learns" has to do.
            is_late = agreement.is_first_update_same
            kept = Equivalence.SAME_FIRST_UPDATE if is_late else Equivalence.SAME_LOSSES
            return Judgement(Verdict.UNPROVED, kept) if kept >= candidate.tolerance else _REFUTED
        judgement = judgement_of(agreement, obligation, self._after)
        is_compared = agreement.likeness is Likeness.EXACT
        if candidate.retrains or not (is_compared or is_meant_to_be_exact(candidate)):
            return Judgement(Verdict.UNPROVED, judgement.equivalence, candidate.change)
        return judgement

    def result(self) -> TracedVersion:
        assert self._after is not None
        return self._after

    def ends_search(self, candidate: Candidate) -> bool:
        """All findings share a few runs, which are spent only on fixes that may be verified."""
        is_close = self.judge(candidate).equivalence >= Equivalence.SAME_FIRST_UPDATE
        return is_close and (bool(self.result().refused) or not is_meant_to_be_exact(candidate))
