"""Search a project for the bug that a crash log shows."""

from __future__ import annotations

from dataclasses import replace

from autofix import limits
from autofix.checking.outcomes import outcomes_for
from autofix.checking.request import FixRequest
from autofix.cli.progress import ProgressBar
from autofix.model.findings import Outcome
from autofix.runtime.crashlog.explain import is_about_running_statistics
from autofix.runtime.crashlog.ranking import PlacedLog
from autofix.workspace.forks import ForkedWorkers, available_cores
from autofix.workspace.project_files import Workspace

_LAST_TO_BROADCAST = (2, 4)


def search(request: FixRequest, workspace: Workspace, placed: PlacedLog) -> tuple[Outcome, bool]:
    """What is found with the log's help, and whether the whole project was searched."""
    is_old = is_about_running_statistics(placed.log)
    directed = replace(
        request, savers=placed.savers, oldest_torch=_LAST_TO_BROADCAST if is_old else None
    )
    (project,) = workspace.projects
    if len(project.targets) <= limits.FILES_IN_IMPORT_GRAPH:
        outcome = _outcome(directed, workspace)
        if outcome.examination.unexamined and not _fits(placed, outcome):
            further = _outcome(replace(directed, thorough=True), workspace)
            return further if _fits(placed, further) else outcome, True
        return outcome, True

    logged = {each.path for each in (*placed.raised, *placed.forward)}
    if targets := tuple(name for name in project.targets if name in logged):
        narrowed = replace(workspace, projects=(replace(project, targets=targets),))
        if _fits(placed, outcome := _outcome(directed, narrowed)):
            return outcome, False
    # The cache's key leaves out the savers.
    return _outcome(directed, workspace, cached=not (request.no_cache or placed.savers)), True


def _outcome(request: FixRequest, workspace: Workspace, *, cached: bool = False) -> Outcome:
    bar, workers = ProgressBar(), ForkedWorkers(request.jobs or available_cores())
    try:
        (outcome,) = outcomes_for(
            request, workspace, workers=workers, cached=cached, progress=bar.show
        )
    finally:
        bar.clear()
    return outcome


def _fits(placed: PlacedLog, outcome: Outcome) -> bool:
    return any(map(placed.fit, outcome.findings))
