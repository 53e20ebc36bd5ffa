"""What a run would write and report, worked out before anything is written."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING

from autofix.checking.presenting import notes, shown_examination, shown_findings, shown_sources
from autofix.checking.request import FixRequest
from autofix.model.findings import Finding, Fix, Outcome, Skipped
from autofix.report.contents import Note, Report
from autofix.report.style import harmless
from autofix.workspace.errors import WorkspaceError
from autofix.workspace.project_files import ProjectFiles, Workspace

if TYPE_CHECKING:
    from autofix.workspace.writing import Replacement


@dataclass(frozen=True)
class FixPlan:
    request: FixRequest
    workspace: Workspace
    outcomes: Sequence[Outcome]
    """One for each of the workspace's projects."""

    @cached_property
    def results(self) -> list[tuple[ProjectFiles, Outcome]]:
        return list(zip(self.workspace.projects, self.outcomes, strict=True))

    @cached_property
    def _replacements_by_root(self) -> dict[Path, list[Replacement]]:
        by_root: dict[Path, list[Replacement]] = {}
        for project, outcome in self.results:
            for replacement in _replacements(self.workspace, project, outcome):
                by_root.setdefault(project.root, []).append(replacement)
        return by_root

    @property
    def replacements(self) -> list[Replacement]:
        return [each for group in self._replacements_by_root.values() for each in group]

    @cached_property
    def undo_patches(self) -> dict[Path, bytes]:
        from autofix.workspace.undo import undo_patch

        return dict(undo_patch(*each) for each in self._replacements_by_root.items())

    def write(self) -> None:
        """All the files, or none. Raises WorkspaceError."""
        if self.replacements:
            from autofix.workspace.undo import write_with_undo

            write_with_undo(self.replacements, self.undo_patches)

    def patch(self) -> bytes:
        from autofix.patch.build import diff_bytes
        from autofix.patch.labels import FileEdit, headings

        edits, descriptions = [], list[str]()
        for project, outcome in self.results:
            for fix in outcome.applied:
                for change in fix.changes:
                    encode = project.sources.load(change.path).encode
                    path = self.workspace.shown_path(project, change.path)
                    edits.append(
                        FileEdit(len(descriptions), path, change.before, change.after, encode)
                    )
                descriptions.append(_description(fix, outcome.findings))
        labels = headings(edits, descriptions)
        return b"".join(
            diff_bytes(each.shown_path, each.before, each.after, labels.get(each.shown_path, ()))
            for each in self.replacements
        )

    def report(self) -> Report:
        findings: list[Finding] = []
        skipped: list[Skipped] = []
        remarks: list[Note] = []
        sources: dict[str, str] = {}
        checked, workspace = 0, self.workspace
        for project, outcome in self.results:
            shown = partial(workspace.shown_path, project)
            findings += shown_findings(workspace, project, outcome.findings)
            sources |= shown_sources(workspace, project, outcome.findings)
            remarks += notes(workspace, project, outcome.findings)
            skipped += [
                replace(s, path=shown(s.path)) for s in (*project.skipped, *outcome.skipped)
            ]
            checked += len(set(project.targets) - {entry.path for entry in outcome.skipped})
        return Report(
            findings=tuple(_with_unique_fingerprints(findings)),
            skipped=tuple(sorted(skipped, key=lambda entry: entry.path)),
            sources=sources,
            checked=checked,
            changed=tuple(replacement.shown_path for replacement in self.replacements),
            dry_run=self.request.dry_run,
            is_check=self.request.is_check,
            is_verbose=self.request.verbose,
            unsafe_fixes=self.request.unsafe_fixes,
            base=None if workspace.base_is_current else str(workspace.base),
            notes=tuple(remarks),
            examination=shown_examination(workspace, self.results),
            is_thorough=self.request.thorough,
            hidden=sum(outcome.hidden for outcome in self.outcomes),
        )


def _replacements(
    workspace: Workspace, project: ProjectFiles, outcome: Outcome
) -> Iterator[Replacement]:
    if not outcome.sources:
        return
    from autofix.workspace.writing import Replacement

    targets = set(project.targets)
    for name, text in sorted(outcome.sources.items()):
        shown_path = workspace.shown_path(project, name)
        try:
            if name not in targets:
                raise WorkspaceError("it is outside the given paths")
            source = project.sources.load(name)
            content = source.encode(text)
        except WorkspaceError as error:
            message = f"cannot fix {shown_path}: {error}. No file was changed."
            raise WorkspaceError(message) from error
        if content != source.content:
            yield Replacement(project.root / name, shown_path, source.content, content)


def _description(fix: Fix, findings: Sequence[Finding]) -> str:
    rules = dict.fromkeys(finding.rule for finding in findings if finding.fix == fix)
    effect = "" if fix.is_trusted else f" {fix.effect}"
    return harmless(f"[{', '.join([*rules, fix.label])}] {fix.summary}{effect}")


def _with_unique_fingerprints(findings: Sequence[Finding]) -> Iterator[Finding]:
    """The engine sees one project at a time, and two projects may hold the same file."""
    seen: Counter[str] = Counter()
    for finding in findings:
        seen[finding.fingerprint] += 1
        copy = seen[finding.fingerprint]
        suffix = f"-{copy}" if copy > 1 else ""
        yield replace(finding, fingerprint=finding.fingerprint + suffix)
