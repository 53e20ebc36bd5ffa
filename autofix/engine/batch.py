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
from autofix.proof.changes import Difference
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
    """One safe fix for those whose n-th candidate is proved, for the first n that has any."""
    offers = [
        (witness, task.rule.repairs(task.context))
        for rule, witness in findings
        if not (witness.hazard.is_silent or witness.hazard.is_ambiguous)
        and (task := task_for(analysis, rule, witness))
    ]
    pending = [(witness, iter(candidates)) for witness, candidates in offers]
    for _ in range(limits.BATCH_ROUNDS):
        members = [_Member(w, each) for w, left in pending for each in islice(left, 1)]
        members = [each for each in members if each.candidate.edits and not each.candidate.doubt]
        while members and (whole := _trial(analysis, members)):
            proved = _proved(whole, members)
            if len(proved) == len(members):
                return [_proposal(whole, members)]
            members = proved  # to be proved again, without the others' edits
    return []


def _trial(analysis: AnalysisResult, members: list[_Member]) -> Trial | None:
    edits = tuple(edit for each in members for edit in each.candidate.edits)
    return Trial.of(analysis, members[0].witness, edits)


def _proved(whole: Trial, members: list[_Member]) -> list[_Member]:
    proved, unclaimed = [], set(whole.differences)
    for member in members:
        witness, candidate = member
        own = Trial(whole.analysis, witness, whole.project, candidate.edits, whole.reruns)
        own.differences = [each for each in whole.differences if _is_made_by(each, candidate)]
        unclaimed -= set(own.differences)
        attempt = InterpretedAttempt(own)
        is_hopeful = own.differences and attempt.may_be_proved(candidate)
        if is_hopeful and attempt.judge(candidate).verdict is Verdict.PROVED:
            proved.append(member)
    return [] if unclaimed else proved


def _is_made_by(change: Difference, candidate: Candidate) -> bool:
    before, after = change.before, change.after
    for node in change.new[:1]:
        first, _, last, _ = span_of(after.statement(node))
        lines = range(after.origin(first), after.origin(last) + 1)
        return any(
            edit.path == before.path and before.origin(line_at(before, edit.start)) in lines
            for edit in candidate.edits
        )
    return False


def _proposal(whole: Trial, members: list[_Member]) -> CheckedFix:
    attempt = InterpretedAttempt(whole)
    repairs = [Repair(each.candidate, each.candidate.reason, True, attempt) for each in members]
    fix = fix_of(whole.analysis.project, repairs)
    if len(members) > 1:
        summary = (
            f"Repair {len(members)} findings together. The first: {members[0].candidate.summary}"
        )
        fix = replace(fix, summary=summary)
    return CheckedFix(fix, whole.result())
