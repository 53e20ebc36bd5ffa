"""Run the engine on each project of a workspace."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

from autofix.checking.choosing import Choice
from autofix.checking.presenting import shown_findings, shown_sources
from autofix.checking.request import FixRequest
from autofix.model.findings import Finding, Fix, Outcome
from autofix.workspace.cache_file import CacheFile
from autofix.workspace.debugging import is_debugging
from autofix.workspace.errors import WorkspaceError
from autofix.workspace.project_files import ProjectFiles, Workspace
from autofix.workspace.settings import require_rules
from autofix.workspace.torch_version import torch_version_of

if TYPE_CHECKING:
    from autofix.engine.database import Database
    from autofix.engine.driver import Progress
    from autofix.engine.workers import Workers

Ask = Callable[[Finding, Mapping[str, str]], int]
"""Shows a person a finding, given the text of its files. It answers as `Options.approve` does."""
Announce = Callable[[list[Finding]], None]
"""Shows a person the findings whose fixes are about to be sought."""


def outcomes_for(
    request: FixRequest,
    workspace: Workspace,
    wanted: Callable[[Finding], bool] | None = None,
    *,
    workers: Workers | None = None,
    cached: bool = False,
    progress: Progress | None = None,
    announce: Announce | None = None,
    ask: Ask | None = None,
    database: Database | None = None,
) -> list[Outcome]:
    """One outcome for each project, under its configuration and ignore comments.

    `wanted` is asked about each finding that those let through. By default nothing is forked,
    written or drawn, which the bot and the Python API rely on.
    """
    require_rules(request.select or (), "--select")
    require_rules(request.ignore, "--ignore")
    return [
        _outcome(
            request,
            workspace,
            project,
            wanted,
            workers=workers,
            cached=cached,
            progress=progress,
            announce=announce,
            ask=ask,
            database=database,
        )
        for project in workspace.projects
    ]


def _outcome(
    request: FixRequest,
    workspace: Workspace,
    project: ProjectFiles,
    wanted: Callable[[Finding], bool] | None,
    *,
    workers: Workers | None,
    cached: bool,
    progress: Progress | None,
    announce: Announce | None,
    ask: Ask | None,
    database: Database | None,
) -> Outcome:
    # Imported late, so that a mistyped path is answered at once.
    from autofix.engine.fixpoint import Options, repair
    from autofix.index.project import TorchVersion

    choice = Choice(request, workspace, project)

    def is_wanted(finding: Finding) -> bool:
        return choice.wants(finding) and (wanted is None or wanted(finding))

    def approve(finding: Finding) -> int:
        if finding.fix is None or _obstacle(project, finding.fix):
            return False
        if ask:
            (shown,) = shown_findings(workspace, project, [finding])
            picked = ask(shown, shown_sources(workspace, project, [finding]))
            is_unsavable = picked > 1 and _obstacle(project, finding.alternatives[picked - 2])
            return 0 if is_unsavable else picked
        return True

    pinned, logged = torch_version_of(project.root, workspace.configuration), request.oldest_torch
    cache = CacheFile(project) if cached else None
    options = Options(
        unsafe_fixes=request.unsafe_fixes,
        wanted=is_wanted,
        is_selected=choice.is_selected,
        approve=approve,
        workers=workers,
        cache=cache,
        asks_user=ask is not None,
        progress=progress,
        announce=announce and (lambda found: announce(shown_findings(workspace, project, found))),
        debug=is_debugging(),
        thorough=request.thorough,
        torch_version=pinned or (logged and TorchVersion(logged, is_exact=False)),
        environment=choice.environment,
        data_texts=project.data_texts,
        savers=request.savers,
        logged_stacks=request.logged_stacks,
        database=database,
        seeks_fixes=request.seeks_fixes,
        reuses_runs=request.reuses_runs,
    )
    outcome = repair(project.sources, project.targets, options)
    if cache:
        cache.commit(has_entries=bool(outcome.statistics.get("entries")))
    marked = (replace(each, is_selected=choice.is_named(each)) for each in outcome.findings)
    findings = tuple(_without_unsavable_fix(project, finding) for finding in marked)
    return replace(outcome, findings=findings, hidden=len(choice.hidden))


def _obstacle(project: ProjectFiles, fix: Fix) -> str:
    """Why the fix cannot be saved in its files' own form, if it cannot."""
    try:
        for change in fix.changes:
            project.sources.load(change.path).encode(change.after)
    except WorkspaceError as error:
        return str(error)
    return ""


def _without_unsavable_fix(project: ProjectFiles, finding: Finding) -> Finding:
    if finding.fix and not finding.fixed and (obstacle := _obstacle(project, finding.fix)):
        advice = f"{finding.fix.summary} This is left to you, as {obstacle}."
        return replace(finding, fix=None, advice=advice)
    return finding
