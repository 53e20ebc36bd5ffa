"""Act on what the engine found: write the files or print the patch, and report."""

from __future__ import annotations

import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from autofix.cli.request import COMMAND_NAMES, FixRequest, Format, Status
from autofix.cli.streams import wants_colour, write_bytes, write_text
from autofix.findings import Finding, Outcome, Skipped
from autofix.report.diffs import patch_for_terminal
from autofix.report.model import Report, places_of
from autofix.report.relocate import relocated
from autofix.report.style import Style
from autofix.report.text import render_text
from autofix.workspace.errors import WorkspaceError
from autofix.workspace.project import Project, Workspace

if TYPE_CHECKING:
    from autofix.workspace.writing import Replacement

Results = Sequence[tuple[Project, Outcome]]


def deliver(request: FixRequest, workspace: Workspace, outcomes: Sequence[Outcome]) -> Status:
    """`outcomes` holds one outcome for each of the workspace's projects."""
    results = list(zip(workspace.projects, outcomes, strict=True))
    replacements = [
        replacement
        for project, outcome in results
        if outcome.sources
        for replacement in _replacements(workspace, project, outcome)
    ]
    report = _report(request, workspace, results, replacements)

    # Rendered before the write, so that a failure here cannot leave edits that nobody was told of.
    prints_patch = request.dry_run and request.format is Format.TEXT
    stream = sys.stderr if prints_patch else sys.stdout
    rendered = _render(report, request.format, colour=wants_colour(stream))
    if replacements and prints_patch:
        _print_patch(replacements)
    elif replacements and not request.dry_run:
        from autofix.workspace.writing import replace_files

        replace_files(replacements)
    write_text(stream, rendered)

    for project, outcome in results:
        if any(entry.path in project.named for entry in (*project.skipped, *outcome.skipped)):
            return Status.FAILURE
    left = report.findings if request.dry_run else report.remaining
    return Status.FINDINGS if left else Status.SUCCESS


def _replacements(
    workspace: Workspace, project: Project, outcome: Outcome
) -> Iterator[Replacement]:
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


def _report(
    request: FixRequest, workspace: Workspace, results: Results, replacements: Sequence[Replacement]
) -> Report:
    findings: list[Finding] = []
    skipped: list[Skipped] = []
    sources: dict[str, str] = {}
    checked = 0
    for project, outcome in results:
        shown = partial(workspace.shown_path, project)
        findings += relocated(outcome.findings, shown)
        skipped += [replace(s, path=shown(s.path)) for s in (*project.skipped, *outcome.skipped)]
        mentioned = {place.path for finding in outcome.findings for place in places_of(finding)}
        sources |= {shown(name): project.sources.get(name, "") for name in mentioned}
        checked += len(set(project.targets) - {entry.path for entry in outcome.skipped})
    return Report(
        findings=tuple(_with_unique_fingerprints(findings)),
        skipped=tuple(sorted(skipped, key=lambda entry: entry.path)),
        sources=sources,
        checked=checked,
        changed=tuple(replacement.shown_path for replacement in replacements),
        dry_run=request.dry_run,
        unsafe_fixes=request.unsafe_fixes,
        arguments=tuple(map(_unambiguous, request.paths)),
        base=None if workspace.base_is_current else str(workspace.base),
    )


def _with_unique_fingerprints(findings: Sequence[Finding]) -> Iterator[Finding]:
    """The engine sees one project at a time, and two projects may hold the same file."""
    seen: Counter[str] = Counter()
    for finding in findings:
        seen[finding.fingerprint] += 1
        copy = seen[finding.fingerprint]
        suffix = f"-{copy}" if copy > 1 else ""
        yield replace(finding, fingerprint=finding.fingerprint + suffix)


def _unambiguous(path: str) -> str:
    """The path, spelt so that a suggested command cannot take it for an option or a command."""
    return f"./{path}" if path.startswith("-") or path in COMMAND_NAMES else path


def _render(report: Report, output_format: Format, *, colour: bool) -> str:
    if output_format is Format.JSON:
        from autofix.report.json_format import render_json

        return render_json(report)
    return render_text(report, colour=colour)


def _print_patch(replacements: Sequence[Replacement]) -> None:
    from autofix.patch.build import diff_bytes

    patch = b"".join(diff_bytes(r.shown_path, r.before, r.after) for r in replacements)
    if sys.stdout.isatty():
        write_text(sys.stdout, patch_for_terminal(patch, Style(wants_colour(sys.stdout))) + "\n")
    else:
        write_bytes(sys.stdout, patch)
