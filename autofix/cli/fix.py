"""`autofix PATH...`."""

from __future__ import annotations

import sys
import time
from collections.abc import Callable
from dataclasses import asdict, replace
from typing import TYPE_CHECKING

from autofix.cli.choosing import Choice
from autofix.cli.delivery import deliver
from autofix.cli.presenting import shown_findings, shown_sources
from autofix.cli.progress import ProgressBar
from autofix.cli.request import FixRequest, Format, Status
from autofix.cli.streams import write_text
from autofix.model.findings import Finding, Fix, Outcome
from autofix.report.text import render_offer
from autofix.workspace.cache import CacheFile
from autofix.workspace.errors import WorkspaceError
from autofix.workspace.project import Project, Workspace, open_workspace
from autofix.workspace.settings import require_rules

if TYPE_CHECKING:
    from autofix.cli.review import Reviewer


def fix(request: FixRequest) -> Status:
    start, bar = time.perf_counter(), ProgressBar()
    workspace = open_workspace(request.paths, request.exclude, force_exclude=request.force_exclude)
    discovery = time.perf_counter() - start

    from autofix.engine.workers import available_cores

    jobs, cached = request.jobs or available_cores(), not request.no_cache
    try:
        outcomes = outcomes_for(request, workspace, jobs=jobs, cached=cached, bar=bar)
    finally:
        bar.clear()
    if not request.statistics:
        return deliver(request, workspace, outcomes)

    from autofix.report.statistics import gather, render_statistics

    statistics = gather(outcomes, discovery=discovery, total=time.perf_counter() - start)
    status = deliver(request, workspace, outcomes, extras={"statistics": asdict(statistics)})
    if request.format is not Format.JSON:
        write_text(sys.stderr, render_statistics(statistics))
    return status


def outcomes_for(
    request: FixRequest,
    workspace: Workspace,
    wanted: Callable[[Finding], bool] | None = None,
    *,
    jobs: int = 1,
    cached: bool = False,
    bar: ProgressBar | None = None,
) -> list[Outcome]:
    """One outcome for each project, under its configuration and ignore comments.

    `wanted` is asked about each finding that those let through. By default nothing is forked,
    written or drawn, which the bot and the Python API rely on.
    """
    require_rules(request.select or (), "--select")
    require_rules(request.ignore, "--ignore")
    reviewer = None
    if request.interactive:
        from autofix.cli.review import Reviewer

        reviewer = Reviewer()
    return [
        _outcome(request, workspace, project, wanted, reviewer, jobs=jobs, cached=cached, bar=bar)
        for project in workspace.projects
    ]


def _outcome(
    request: FixRequest,
    workspace: Workspace,
    project: Project,
    wanted: Callable[[Finding], bool] | None,
    reviewer: Reviewer | None,
    *,
    jobs: int,
    cached: bool,
    bar: ProgressBar | None,
) -> Outcome:
    # Imported late, so that a mistyped path is answered at once.
    from autofix.engine.fixpoint import Options, repair

    choice = Choice(request, workspace, project)
    found = approved = 0

    def is_wanted(finding: Finding) -> bool:
        nonlocal found
        answer = choice.wants(finding) and (wanted is None or wanted(finding))
        found += answer
        return answer

    def approve(finding: Finding) -> bool:
        nonlocal approved
        if finding.fix is None or _obstacle(project, finding.fix):
            return False
        if reviewer is None:
            approved += 1
            if bar:
                bar.show("Fixing", approved, found)
            return True
        if bar:
            bar.clear()
        (shown,) = shown_findings(workspace, project, [finding])
        sources = shown_sources(workspace, project, [finding])
        return reviewer.accepts(render_offer(shown, sources, colour=reviewer.style.colour))

    cache = CacheFile(project) if cached else None
    options = Options(
        unsafe_fixes=request.unsafe_fixes,
        wanted=is_wanted,
        approve=approve,
        jobs=jobs,
        cache=cache,
        asks_user=reviewer is not None,
        progress=bar.show if bar else None,
    )
    outcome = repair(project.sources, project.targets, options)
    if cache:
        cache.commit(has_entries=bool(outcome.statistics.get("entries")))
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
