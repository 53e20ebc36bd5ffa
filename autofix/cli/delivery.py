"""Act on what the engine found: write the files or print the patch, and report."""

from __future__ import annotations

import sys
from collections.abc import Mapping, Sequence
from dataclasses import replace

from autofix.checking.plan import FixPlan
from autofix.checking.request import FixRequest, Format
from autofix.cli.status import Status
from autofix.cli.streams import wants_colour, write_bytes, write_text
from autofix.cli.suggestions import scope_arguments
from autofix.model.findings import Outcome
from autofix.report.contents import Report
from autofix.report.diffs import patch_for_terminal
from autofix.report.style import Style
from autofix.report.text import render_text
from autofix.workspace.project_files import Workspace, from_repository_root
from autofix.workspace.state_folder import LAST_RUN, apply_command, state_folder


def deliver(
    request: FixRequest,
    workspace: Workspace,
    outcomes: Sequence[Outcome],
    *,
    extras: Mapping[str, object] | None = None,
    command: Sequence[str] = (),
    piped: bytes | None = None,
    keeps_patch: bool = False,
    is_ranked: bool = False,
) -> Status:
    """`outcomes` holds one outcome for each project. `Report` explains most of the keywords.

    `piped` is the one file, if it came from standard input. Its fixed form goes to standard output.
    """
    if request.format in (Format.GITHUB, Format.SARIF):
        workspace = from_repository_root(workspace)
    is_filter = piped is not None and not request.dry_run
    writes = not (request.dry_run or is_filter)
    plan = FixPlan(request, workspace, outcomes)
    report = replace(
        plan.report(),
        arguments=scope_arguments(request),
        extras=extras or {},
        command=tuple(command),
        is_ranked=is_ranked,
    )
    if plan.replacements and writes:
        undo = tuple(apply_command(path, "--reverse") for path in plan.undo_patches)
        report = replace(report, undo=undo)
    elif plan.replacements and keeps_patch and (kept := _kept_patch(plan)):
        extras = {**report.extras, "apply": kept}
        report = replace(report, apply_command=kept, extras=extras)

    # Rendered before the write, so that a failure here cannot leave edits that nobody was told of.
    prints_patch = request.dry_run and request.format is Format.TEXT and not request.is_check
    stream = sys.stderr if prints_patch or is_filter else sys.stdout
    rendered = _render(report, request.format, colour=wants_colour(stream))
    if is_filter:
        fixed = (each.after for each in plan.replacements)
        write_bytes(sys.stdout, next(fixed, piped) or b"")
    if plan.replacements and prints_patch:
        _print_patch(plan.patch())
    if plan.replacements and writes:
        from autofix.workspace.writing import signals_held

        with signals_held():  # after Ctrl-C too, the user is told what was written
            plan.write()
            write_text(stream, rendered)
    else:
        write_text(stream, rendered)

    for project, outcome in () if request.warns_of_skipped else plan.results:
        if any(entry.path in project.named for entry in (*project.skipped, *outcome.skipped)):
            return Status.FAILURE
    left = report.findings if request.dry_run else report.remaining
    return Status.FINDINGS if any(finding.fails_check for finding in left) else Status.SUCCESS


def _kept_patch(plan: FixPlan) -> str:
    """Saves the patch of the one project, and gives the command that applies it from any folder."""
    (project,) = plan.workspace.projects
    try:
        path = state_folder(project.root) / LAST_RUN
        path.unlink(missing_ok=True)
        path.write_bytes(
            replace(plan, workspace=replace(plan.workspace, base=project.root)).patch()
        )
    except OSError:
        return ""
    return apply_command(path)


def _render(report: Report, output_format: Format, *, colour: bool) -> str:
    match output_format:
        case Format.TEXT:
            return render_text(report, colour=colour)
        case Format.CONCISE:
            from autofix.report.concise import render_concise

            return render_concise(report)
        case Format.JSON:
            from autofix.report.json_format import render_json

            return render_json(report)
        case Format.SARIF:
            from autofix.report.sarif import render_sarif

            return render_sarif(report)
        case Format.GITHUB:
            from autofix.report.github_annotations import render_github

            return render_github(report)


def _print_patch(patch: bytes) -> None:
    if sys.stdout.isatty():
        write_text(sys.stdout, patch_for_terminal(patch, Style(wants_colour(sys.stdout))) + "\n")
    else:
        write_bytes(sys.stdout, patch)
