"""Checking the likeliest fixes of all the bugs in one run."""

from __future__ import annotations

from collections.abc import Container, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from autofix.engine.search import changes_between
from autofix.index.project import Project
from autofix.model.findings import Fix, Safety
from autofix.proof.verdicts import Verdict
from autofix.rewrite.edits import Edit, apply_edits
from autofix.runtime.claims import Claim
from autofix.runtime.line_changes import origins
from autofix.runtime.stack_evidence import context_of
from autofix.runtime.tracing.agreement import Likeness, agreement_of, cures, judgement_of
from autofix.runtime.tracing.checker import is_meant_to_be_exact
from autofix.runtime.tracing.obligations import Obligation, obligation_of
from autofix.runtime.tracing.versions import TracedVersion
from autofix.syntax.source import Source


class UntriedFix(NamedTuple):
    """A fix that no run has tried. It stands on top of the untried fixes before it."""

    fix: Fix
    project: Project
    claims: list[Claim]
    """The bugs that the fix should end."""
    obligation: Obligation = Obligation(keeps_graph=True)


def from_analysis(before: Project, fix: Fix, claims: list[Claim]) -> UntriedFix:
    edited = {
        each.path: Source(
            each.path, each.after, origins(before.original_text(each.path), each.after)
        )
        for each in fix.changes
    }
    after = before.edited(edited)
    if fix.safety is Safety.SAFE or not (fix.may_be_exact and claims):
        return UntriedFix(fix, after, claims)
    # Where the source alone leaves no doubt, the analysis had one of its own.
    obligation = obligation_of(before, after, claims[0].hazard, fallback=fix.effect)
    return UntriedFix(fix, after, claims, obligation)


def guesses(
    start: TracedVersion, base: Project, claims: Sequence[Claim], editable: Container[str]
) -> Iterator[UntriedFix]:
    """Each bug's first candidate, where that is meant to be exact and `base` leaves it room."""
    edits: list[Edit] = []
    before = base
    for claim in {each.identity: each for each in reversed(claims)}.values():
        candidates = claim.rule.repairs(context_of(start.locator, claim, start.claims))
        first = next((each for each in candidates if each.edits), None)
        if first is None or claim.hazard.is_silent or not is_meant_to_be_exact(first):
            continue
        is_free = all(each.path in editable and each.path not in base.edits for each in first.edits)
        is_new = not set(first.edits) <= set(edits)
        if is_free and is_new and (edited := apply_edits(start.project, [*edits, *first.edits])):
            edits += first.edits
            after = base.edited(edited.edits)
            fix = Fix(
                Safety.UNSAFE, first.summary, first.reason, changes_between(before, after), True
            )
            obligation = obligation_of(before, after, claim.hazard, first.doubt)
            own = [each for each in claims if each.identity == claim.identity]
            yield UntriedFix(fix, after, own, obligation)
            before = after


def check_together(
    start: TracedVersion, proposals: Sequence[UntriedFix], *, unsafe_fixes: bool
) -> tuple[list[Fix], TracedVersion] | None:
    """The fixes as the run has judged them, unless one of them fails or may not be applied."""
    obligations = [each.obligation for each in proposals]
    after = start.edited(proposals[-1].project, frozenset().union(*(e.lines for e in obligations)))
    if after is None or not cures(start, after, [c for each in proposals for c in each.claims]):
        return None
    is_exact = all(each.fix.safety is Safety.SAFE or each.fix.may_be_exact for each in proposals)
    agreement = agreement_of(start, after, obligations, insists=is_exact)
    if agreement.is_against:
        is_meant = not is_exact and agreement.likeness is Likeness.DIFFERS
        return ([each.fix for each in proposals], after) if is_meant else None
    fixes = []
    for fix, _, _, obligation in proposals:
        judgement = judgement_of(agreement, obligation, after)
        if judgement.steps and (fix.safety is Safety.SAFE or fix.may_be_exact):
            safety = Safety.SAFE if judgement.verdict is Verdict.PROVED else fix.safety
            fix = replace(fix, safety=safety, verified_steps=judgement.steps, check=str(agreement))
        if fix.safety is Safety.UNSAFE and fix.may_be_exact:
            fix = replace(fix, effect=judgement.doubt or fix.effect)
        fixes.append(fix)
    is_allowed = unsafe_fixes and not (is_exact and after.refused)
    return (fixes, after) if is_allowed or all(each.is_trusted for each in fixes) else None
