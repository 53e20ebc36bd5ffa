"""Which findings of the static analysis a traced run has shown."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

from autofix.engine.describe import describe
from autofix.index.project import Project
from autofix.model.findings import Finding
from autofix.model.hazards import HazardKind, WriteKind
from autofix.runtime.claims import Claim, is_at, is_lifetime_rule
from autofix.runtime.recording import Recording
from autofix.runtime.tracing.confirmation import confirmation


def shows(claim: Claim, finding: Finding) -> bool:
    """Whether a finding of the static analysis is about what the run showed."""
    hazard = claim.hazard
    if is_at(finding.place, (hazard.blame,)):
        return True
    is_same_pass = finding.backward is None or is_at(finding.backward, hazard.backward)
    if is_lifetime_rule(finding.rule):
        is_same_end = is_at(finding.written, hazard.freed or hazard.written)
        is_same_graph = is_at(finding.saved, hazard.saved) or is_at(finding.place, hazard.saved)
        is_kept = hazard.kind is HazardKind.OUTLIVED
        return is_same_pass and (is_kept or is_same_end or is_same_graph)
    if hazard.kind in (HazardKind.OUTLIVED, HazardKind.FREED):
        # A step between two passes spoils a graph that the first has also freed.
        return is_same_pass and is_at(finding.saved, hazard.saved)
    if hazard.write is WriteKind.LAYER and is_at(finding.written, hazard.written[-1:]):
        return True
    return is_at(finding.place, hazard.written) or (
        is_at(finding.place, hazard.saved) and finding.written in (None, finding.place)
    )


def is_covered(claim: Claim, finding: Finding) -> bool:
    """Whether the finding shows the bug, or an earlier write to the same saved tensor.

    One fix cures both as a rule. Where it does not, the analysis has a finding for each.
    """
    is_beside = claim.hazard.blame.path == finding.place.path
    return shows(claim, finding) or (is_beside and is_at(finding.saved, claim.hazard.saved))


def is_shown_by_run(finding: Finding, claims: Iterable[Claim], recording: Recording) -> bool:
    """Whether the run showed the finding's bug, or confirmed its warning."""
    return any(shows(claim, finding) for claim in claims) or bool(confirmation(finding, recording))


def with_run_evidence(
    project: Project, finding: Finding, claims: Iterable[Claim], recording: Recording
) -> Finding:
    """Add what confirms a warning, or the backward pass that the analysis could only assume."""
    if finding.is_warning:
        return replace(finding, why=f"{finding.why} {confirmation(finding, recording)}")
    claim = next((each for each in claims if shows(each, finding)), None)
    if claim is None or finding.backward is not None:
        return finding
    return replace(finding, backward=describe(project, claim.rule, claim.hazard, set()).backward)
