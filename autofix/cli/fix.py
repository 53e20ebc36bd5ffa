"""`autofix PATH...`."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING

from autofix.cli.choosing import Choice
from autofix.cli.delivery import deliver
from autofix.cli.presenting import shown_findings, shown_sources
from autofix.cli.request import FixRequest, Status
from autofix.findings import Finding, Fix, Outcome
from autofix.report.text import render_offer
from autofix.workspace.errors import WorkspaceError
from autofix.workspace.project import Project, Workspace, open_workspace
from autofix.workspace.settings import require_rules

if TYPE_CHECKING:
    from autofix.cli.review import Reviewer


def fix(request: FixRequest) -> Status:
    workspace = open_workspace(request.paths, request.exclude, force_exclude=request.force_exclude)
    return deliver(request, workspace, outcomes_for(request, workspace))


def outcomes_for(
    request: FixRequest, workspace: Workspace, wanted: Callable[[Finding], bool] | None = None
) -> list[Outcome]:
    """One outcome for each project, under its configuration and ignore comments.

    `wanted` is asked about each finding that those let through.
    """
    require_rules(request.select or (), "--select")
    require_rules(request.ignore, "--ignore")
    reviewer = None
    if request.interactive:
        from autofix.cli.review import Reviewer

        reviewer = Reviewer()
    return [
        _outcome(request, workspace, project, wanted, reviewer) for project in workspace.projects
    ]


def _outcome(
    request: FixRequest,
    workspace: Workspace,
    project: Project,
    wanted: Callable[[Finding], bool] | None,
    reviewer: Reviewer | None,
) -> Outcome:
    # Imported late, so that a mistyped path is answered at once.
    from autofix.engine import Options, repair

    choice = Choice(request, workspace, project)

    def is_wanted(finding: Finding) -> bool:
        return choice.wants(finding) and (wanted is None or wanted(finding))

    def approve(finding: Finding) -> bool:
        if finding.fix is None or _obstacle(project, finding.fix):
            return False
        if reviewer is None:
            return True
        (shown,) = shown_findings(workspace, project, [finding])
        sources = shown_sources(workspace, project, [finding])
        return reviewer.accepts(render_offer(shown, sources, colour=reviewer.style.colour))

    options = Options(unsafe_fixes=request.unsafe_fixes, wanted=is_wanted, approve=approve)
    outcome = repair(project.sources, project.targets, options)
    findings = tuple(_without_unsavable_fix(project, finding) for finding in outcome.findings)
    return replace(outcome, findings=findings)


def _obstacle(project: Project, fix: Fix) -> str:
    """Why the fix cannot be saved in its files' own form, if it cannot."""
    try:
        for change in fix.changes:
            project.sources.load(change.path).encode(change.after)
    except WorkspaceError as error:
        return str(error)
    return ""


def _without_unsavable_fix(project: Project, finding: Finding) -> Finding:
    if finding.fix and not finding.fixed and (obstacle := _obstacle(project, finding.fix)):
        advice = f"{finding.fix.summary} This is left to you, as {obstacle}."
        return replace(finding, fix=None, advice=advice)
    return finding
