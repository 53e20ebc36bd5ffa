"""From a traced run to findings: the static analysis's where it agrees, and else the tracer's."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace

from autofix.engine.describe import describe
from autofix.index.project import Project
from autofix.model.findings import Finding, Fix, Outcome, Safety
from autofix.model.hazards import HazardKind, WriteKind
from autofix.runtime.claims import Claim, is_at, is_lifetime_rule
from autofix.runtime.line_changes import origins
from autofix.runtime.tracing.checker import Identity, Runner, TracedVersion, find_traced_fix
from autofix.syntax.source import Source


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


def with_traced_places(project: Project, finding: Finding, claims: Iterable[Claim]) -> Finding:
    """The run knows the backward pass that the static analysis could only assume."""
    claim = next((each for each in claims if shows(each, finding)), None)
    if claim is None or finding.backward is not None:
        return finding
    return replace(finding, backward=describe(project, claim.rule, claim.hazard, set()).backward)


def add_traced(
    project: Project,
    static: Outcome,
    claims: list[Claim],
    wants: Callable[[Finding], bool],
    fixer: TracedFixer,
) -> Outcome:
    """Add to the static outcome the findings that only the run showed, with their fixes."""
    taken = {finding.fingerprint for finding in static.findings}
    own: dict[Identity, Finding] = {}
    for claim in claims:
        if claim.identity not in own:
            own[claim.identity] = describe(project, claim.rule, claim.hazard, taken)
    own = {identity: finding for identity, finding in own.items() if wants(finding)}
    outcome = fixer.fix(project, static, own) if own else static
    in_order = sorted(outcome.findings, key=lambda each: (each.place.path, each.place.line))
    return replace(outcome, findings=tuple(in_order))


def with_texts(project: Project, texts: Mapping[str, str]) -> Project:
    return project.edited(
        {
            path: Source(path, text, origins(project.original_text(path), text))
            for path, text in texts.items()
        }
    )


class TracedFixer:
    def __init__(self, run: Runner, editable: Iterable[str], *, unsafe_fixes: bool) -> None:
        self._run = run
        self._editable = frozenset(editable)
        self._unsafe_fixes = unsafe_fixes

    def fix(self, project: Project, static: Outcome, own: dict[Identity, Finding]) -> Outcome:
        """Each fix is sought on top of the static ones, and of those found before it."""
        version = TracedVersion.of(with_texts(project, static.sources), self._run)
        if version and static.sources and not version.recording.has_failed:
            # What the static fixes have cured along the way was no cause of its own.
            left = {(path, rule) for path, _, rule in (each.identity for each in version.claims)}
            own = {key: finding for key, finding in own.items() if (key[0], key[2]) in left}
        fixes: dict[Identity, Fix] = {}
        for identity in own:
            is_open = version and version.of_identity(identity)
            if (
                version
                and is_open
                and (found := find_traced_fix(version, identity, self._editable))
            ):
                cured = (k for k in own if version.of_identity(k) and not found[1].of_identity(k))
                fixes |= dict.fromkeys(cured, found[0])
                version = found[1]
        if version and version.claims:
            fixes = {identity: _doubted(fix, version.claims) for identity, fix in fixes.items()}
        # They were proved together, so they land together.
        is_applied = self._unsafe_fixes or all(f.safety is Safety.SAFE for f in fixes.values())
        findings = tuple(
            replace(finding, fix=fixes.get(identity), fixed=is_applied and identity in fixes)
            for identity, finding in own.items()
        )
        outcome = replace(static, findings=(*static.findings, *findings))
        if not (version and fixes and is_applied):
            return outcome
        return replace(
            outcome,
            sources={path: source.text for path, source in version.project.edits.items()},
            applied=(*static.applied, *dict.fromkeys(fixes.values())),
        )


def _doubted(fix: Fix, left: list[Claim]) -> Fix:
    """A fix is proved only by a run in which nothing is wrong any more."""
    if fix.safety is Safety.UNSAFE:
        return fix
    effect = (
        "It gave the reference gradients, but only in a run that still has the bug at "
        f"{left[0].hazard.blame.path}:{left[0].hazard.blame.line}."
    )
    return replace(fix, safety=Safety.UNSAFE, effect=effect)
