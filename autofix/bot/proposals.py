"""Divide the fixes into pull requests, each of which holds up when it is merged alone."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass

from autofix.bot.job import CommitAnalysis, Job, among
from autofix.model.findings import Finding, Safety
from autofix.report.contents import places_of

_MOST_FINDINGS = 200
"""A pull request gets this many findings, as its marker lists them all. The rest follow later."""


@dataclass(frozen=True, eq=False)
class Proposal:
    findings: tuple[Finding, ...]
    files: Mapping[str, bytes]
    unsafe: bool = False
    parent: Proposal | None = None
    """The safe fixes that this builds on."""

    @property
    def fingerprints(self) -> set[str]:
        return _fingerprints(self.findings)

    @property
    def paths(self) -> set[str]:
        """The files that must be readable for the findings to show."""
        return {place.path for each in self.findings for place in places_of(each)} | {*self.files}


@dataclass(frozen=True)
class PullPlan:
    analysis: CommitAnalysis
    """The analysis with every finding that nobody has declined."""
    proposals: list[Proposal]
    """The safe ones first."""
    waiting: list[Finding]
    """The findings whose fixes hold only after others have been merged."""


def make_plan(job: Job, declined: Collection[str]) -> PullPlan:
    def is_undecided(finding: Finding) -> bool:
        return finding.fingerprint not in declined

    whole = job.analyse(is_undecided)
    groups = _related(_fixed_as(Safety.SAFE, whole))
    safe = [proposal for group in groups if (proposal := _safe_proposal(job, group, whole))]
    proposals = list(safe)
    if job.request.unsafe_fixes and any(each.fix and not each.fixed for each in whole.findings):
        whole = job.analyse(is_undecided, unsafe_fixes=True)
        for group in _related(_fixed_as(Safety.UNSAFE, whole)):
            if proposal := _unsafe_proposal(job, group, safe):
                proposals.append(proposal)
    offered = {fingerprint for each in proposals for fingerprint in each.fingerprints}
    return PullPlan(
        whole, proposals, [each for each in whole.fixed if each.fingerprint not in offered]
    )


def _fixed_as(safety: Safety, analysis: CommitAnalysis) -> list[Finding]:
    return [each for each in analysis.fixed if each.fix and each.fix.safety is safety]


def _fingerprints(findings: Iterable[Finding]) -> set[str]:
    return {finding.fingerprint for finding in findings}


def _edited(findings: Iterable[Finding]) -> set[str]:
    return {change.path for each in findings if each.fix for change in each.fix.changes}


def _related(findings: Sequence[Finding]) -> list[list[Finding]]:
    """Fixes that edit the same file go together, so that no two pull requests conflict."""
    groups: list[set[str]] = []
    for finding in findings:
        paths = _edited([finding])
        joined = paths.union(*(group for group in groups if group & paths))
        groups = [*(group for group in groups if not group & paths), joined]
    return [
        [finding for finding in findings if _edited([finding]) & group][:_MOST_FINDINGS]
        for group in sorted(groups, key=min)
    ]


def _safe_proposal(job: Job, group: Sequence[Finding], whole: CommitAnalysis) -> Proposal | None:
    # The engine checked each fix with the earlier ones in place, so a part must be checked again.
    alone = whole if group == whole.fixed else job.analyse(among(_fingerprints(group)))
    return Proposal(tuple(alone.fixed), alone.files) if alone.files else None


def _unsafe_proposal(
    job: Job, group: Sequence[Finding], safe: Sequence[Proposal]
) -> Proposal | None:
    overlapping = [each for each in safe if each.files.keys() & _edited(group)]
    if len(overlapping) > 1:
        return None
    mentioned = {place.path for finding in group for place in places_of(finding)}
    nearby = [each for each in safe if each.paths & mentioned]
    parents: list[Proposal | None] = [*overlapping] if overlapping else [None, *nearby]
    return next(filter(None, (_built_on(job, group, parent) for parent in parents)), None)


def _built_on(job: Job, group: Sequence[Finding], parent: Proposal | None) -> Proposal | None:
    beneath = parent.fingerprints if parent else set()
    both = job.analyse(among(_fingerprints(group) | beneath), unsafe_fixes=True)
    if _fingerprints(_fixed_as(Safety.SAFE, both)) != beneath:
        return None
    before = parent.files if parent else {}
    files = {path: content for path, content in both.files.items() if before.get(path) != content}
    own = _fixed_as(Safety.UNSAFE, both)
    return Proposal(tuple(own), files, unsafe=True, parent=parent) if own and files else None
