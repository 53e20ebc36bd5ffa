"""Search a project for the bug that a crash log shows."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from itertools import chain

from autofix import limits
from autofix.checking.outcomes import outcomes_for
from autofix.checking.request import FixRequest
from autofix.cli.progress import ProgressBar
from autofix.model.findings import Finding, Outcome
from autofix.runtime import bounds
from autofix.runtime.crashlog.explain import is_about_running_statistics
from autofix.runtime.crashlog.likely_files import likely_files
from autofix.runtime.crashlog.ranking import PlacedLog
from autofix.workspace.forks import ForkedWorkers, available_cores
from autofix.workspace.project_files import Workspace

_LAST_TO_BROADCAST = (2, 4)


def search(request: FixRequest, workspace: Workspace, placed: PlacedLog) -> tuple[Outcome, int]:
    """What is found with the log's help, and how many files were searched for it."""
    is_old = is_about_running_statistics(placed.log)
    directed = replace(
        request, savers=placed.savers, oldest_torch=_LAST_TO_BROADCAST if is_old else None
    )
    (project,) = workspace.projects
    if len(project.targets) <= limits.FILES_IN_IMPORT_GRAPH:
        return _with_limits_lifted(directed, workspace, placed), len(project.targets)

    outcome, searched = Outcome((), {}), set[str]()
    for number, scope in enumerate(likely_files(project, placed)):
        if targets := tuple(name for name in project.targets if name in scope - searched):
            narrowed = replace(workspace, projects=(replace(project, targets=targets),))
            outcome = (
                _outcome(directed, narrowed, wanted=lambda finding: bool(placed.fit(finding)))
                if number
                else _with_limits_lifted(directed, narrowed, placed)
            )
            searched.update(targets)
            if _fits(placed, outcome):
                return outcome, len(searched)
    if sum(len(project.sources[name]) for name in project.targets) > bounds.SEARCHED_FOR_A_LOG:
        return outcome, len(searched)
    # The cache's key leaves out the savers.
    is_cached = not (request.no_cache or placed.savers)
    return _outcome(directed, workspace, cached=is_cached), len(project.targets)


def _with_limits_lifted(request: FixRequest, workspace: Workspace, placed: PlacedLog) -> Outcome:
    """If nothing fits, the log's calls are retraced, and then all limits are lifted."""
    outcome = _outcome(request, workspace)
    retracing = replace(request, logged_stacks=(placed.raised, placed.forward))
    stages = [retracing] * bool(placed.raised)
    stages += [replace(retracing, thorough=True)] * bool(outcome.examination.unexamined)
    further = (_outcome(each, workspace) for each in stages)
    return next((each for each in chain([outcome], further) if _fits(placed, each)), outcome)


def _outcome(
    request: FixRequest,
    workspace: Workspace,
    *,
    cached: bool = False,
    wanted: Callable[[Finding], bool] | None = None,
) -> Outcome:
    bar, workers = ProgressBar(), ForkedWorkers(request.jobs or available_cores())
    try:
        (outcome,) = outcomes_for(
            request, workspace, wanted, workers=workers, cached=cached, progress=bar.show
        )
    finally:
        bar.clear()
    return outcome


def _fits(placed: PlacedLog, outcome: Outcome) -> bool:
    return any(map(placed.fit, outcome.findings))
