"""`autofix PATH...`."""

from __future__ import annotations

from autofix.cli.delivery import deliver
from autofix.cli.request import FixRequest, Status
from autofix.workspace.project import open_workspace


def fix(request: FixRequest) -> Status:
    workspace = open_workspace(request.paths)
    # Imported late, so that a mistyped path is answered at once.
    from autofix.engine import Options, repair

    options = Options(unsafe_fixes=request.unsafe_fixes)
    outcomes = [repair(project.sources, project.targets, options) for project in workspace.projects]
    return deliver(request, workspace, outcomes)
