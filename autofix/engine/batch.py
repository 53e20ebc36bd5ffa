"""Fixing many findings of one file at once, as each search would otherwise parse it all again."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

from autofix import limits
from autofix.analysis.result import AnalysisResult, Witness
from autofix.engine.interpreted_search import CheckedFix, InterpretedAttempt, task_for
from autofix.engine.search import Repair, fix_of
from autofix.model.hazards import HazardKind
from autofix.proof.changes import Difference
from autofix.proof.prover import doubt_of, judge
from autofix.proof.refutation import Trial
from autofix.proof.verdicts import Verdict
from autofix.repair.candidates import Candidate
from autofix.rewrite.edits import line_at
from autofix.rule import Rule
from autofix.syntax.source import span_of


class _Member(NamedTuple):
    witness: Witness
    candidate: Candidate


def fix_together(
    analysis: AnalysisResult, findings: Sequence[tuple[Rule, Witness]]
) -> list[CheckedFix]:
    """Seek one fix for many findings.

    It joins the findings whose n-th candidate is proved, for the first n that has any. Failing
    that, it is an unsafe fix, found in the same way, which cuts carried graphs.
    """
    pending = [
        (witness, iter(task.rule.repairs(task.context)))
        for rule, witness in findings
        if not (witness.hazard.is_silent or witness.hazard.is_ambiguous)
        and (task := task_for(analysis, rule, witness))
    ]
    cuts: list[list[_Member]] = []
    for _ in range(limits.BATCH_ROUNDS):
        members = [
            _Member(witness, each)
            for witness, left in pending
            for each in islice((each for each in left if each.edits), 1)
            if not each.doubt
        ]
        if found := _fix_for(analysis, members, Verdict.PROVED):
            return found
        carried = (each for each in members if each.witness.hazard.kind is HazardKind.OUTLIVED)
        cuts.append([each for each in carried if each.candidate.is_likely_meant])
    return next(filter(None, (_fix_for(analysis, each, Verdict.UNPROVED) for each in cuts)), [])


def _fix_for(analysis: AnalysisResult, members: list[_Member], wanted: Verdict) -> list[CheckedFix]:
    while members and (whole := _trial(analysis, members)):
        judged = _judged_as(wanted, whole, members)
        if len(judged) == len(members):
            return [_proposal(whole, members, is_safe=wanted is Verdict.PROVED)]
        members = judged  # They are judged again, without the others' edits.
    return []


def _trial(analysis: AnalysisResult, members: list[_Member]) -> Trial | None:
    edits = tuple(edit for each in members for edit in each.candidate.edits)
    return Trial.of(analysis, members[0].witness, edits)


def _judged_as(wanted: Verdict, whole: Trial, members: list[_Member]) -> list[_Member]:
    """The members of a batch that get the wanted verdict.

    Nothing is run while a member that the arguments rule out could spoil it for the others.
    """
    hopeful, unclaimed = [], set(whole.differences)
    for member in members:
        witness, candidate = member
        own = Trial(whole.analysis, witness, whole.project, candidate.edits, whole.reruns)
        own.differences = [each for each in whole.differences if _is_made_by(each, candidate)]
        unclaimed -= set(own.differences)
        if own.differences and (doubt_of(own) is None) == (wanted is Verdict.PROVED):
            hopeful.append((member, own))
    if unclaimed or len(hopeful) < len(members):
        return [] if unclaimed else [member for member, _ in hopeful]
    judged = ((member, judge(own, member.candidate.tolerance)) for member, own in hopeful)
    return [member for member, each in judged if each.verdict is wanted and not each.has_objection]


def _is_made_by(change: Difference, candidate: Candidate) -> bool:
    before, after = change.before, change.after
    for node in change.new[:1]:
        first, _, last, _ = span_of(after.statement(node))
        lines = range(after.origin(first), after.origin(last) + 1)
        return any(
            edit.path == before.path and before.origin(line) in lines
            for edit in candidate.edits
            for line in edit.lines or [line_at(before, edit.start)]
        )
    return False


def _proposal(whole: Trial, members: list[_Member], *, is_safe: bool) -> CheckedFix:
    attempt = InterpretedAttempt(whole)
    candidates = (each.candidate for each in members)
    repairs = [
        Repair(e, e.reason if is_safe else e.change, is_safe, attempt, may_be_exact=is_safe)
        for e in candidates
    ]
    fix = fix_of(whole.analysis.project, repairs)
    if len(members) > 1:
        summary = (
            f"Repair {len(members)} findings together. The first: {members[0].candidate.summary}"
        )
        fix = replace(fix, summary=summary)
    return CheckedFix(fix, whole.result())
