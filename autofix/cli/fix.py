"""`autofix PATH...`."""

from __future__ import annotations

from autofix.cli.delivery import deliver
from autofix.cli.request import FixRequest, Status
from autofix.findings import Outcome
from autofix.workspace.project import Workspace, open_workspace


def fix(request: FixRequest) -> Status:
    workspace = open_workspace(request.paths)
    return deliver(request, workspace, outcomes_for(request, workspace))


def outcomes_for(request: FixRequest, workspace: Workspace) -> list[Outcome]:
    """One outcome for each project, under its configuration and ignore comments."""
    # Imported late, so that a mistyped path is answered at once.
    from autofix.engine import Options, repair

    options = Options(unsafe_fixes=request.unsafe_fixes)
    return [repair(project.sources, project.targets, options) for project in workspace.projects]
