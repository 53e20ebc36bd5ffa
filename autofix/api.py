"""autofix from Python. docs/extending.md describes it."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass, field

from autofix.checking.outcomes import outcomes_for
from autofix.checking.plan import FixPlan
from autofix.checking.request import FixRequest
from autofix.engine.fixpoint import Options, repair
from autofix.model.findings import Examination, Finding, Place, Safety, Skipped
from autofix.report.cells import CellPlace
from autofix.workspace.debugging import is_debugging
from autofix.workspace.errors import WorkspaceError
from autofix.workspace.project_files import open_workspace
from autofix.workspace.suppression import is_suppressed, suppressions

__all__ = [
    "CellPlace",
    "Examination",
    "Finding",
    "Place",
    "Result",
    "Safety",
    "Skipped",
    "WorkspaceError",
    "check",
    "fix_source",
]


@dataclass(frozen=True)
class Result:
    findings: tuple[Finding, ...]
    skipped: tuple[Skipped, ...]
    patch: bytes
    """What `autofix --dry-run` prints."""
    _plan: FixPlan = field(repr=False, compare=False)
    examination: Examination = field(default_factory=Examination)

    def write(self) -> None:
        """Apply the fixes to all the files or to none, and keep the undo patch."""
        self._plan.write()


def check(
    *paths: str | os.PathLike[str],
    unsafe_fixes: bool = False,
    select: Sequence[str] | None = None,
    ignore: Sequence[str] = (),
    exclude: Sequence[str] = (),
    since: str | None = None,
    thorough: bool = False,
) -> Result:
    """Check files and folders as the command does, writing nothing. Raises WorkspaceError."""
    if not paths:
        raise TypeError("check() needs at least one path")
    if any(isinstance(names, str) for names in (select, ignore, exclude)):
        raise TypeError("select, ignore and exclude each take a list of strings, not one string")
    request = FixRequest(
        tuple(os.fspath(path) for path in paths),
        dry_run=True,
        unsafe_fixes=unsafe_fixes,
        select=None if select is None else tuple(select),
        ignore=tuple(ignore),
        exclude=tuple(exclude),
        since=since,
        thorough=thorough,
    )
    workspace = open_workspace(request.paths, request.exclude)
    plan = FixPlan(request, workspace, outcomes_for(request, workspace))
    report = plan.report()
    return Result(report.findings, report.skipped, plan.patch(), plan, report.examination)


def fix_source(text: str, *, unsafe_fixes: bool = False) -> tuple[str, tuple[Finding, ...]]:
    """The fixed text of one module, and its findings. Raises ValueError if it cannot be read."""
    name, comments = "<source>.py", suppressions(text)
    options = Options(
        unsafe_fixes,
        wanted=lambda finding: not is_suppressed(finding, comments),
        debug=is_debugging(),
    )
    outcome = repair({name: text}, [name], options)
    if outcome.skipped:
        raise ValueError(outcome.skipped[0].reason)
    return outcome.sources.get(name, text), outcome.findings
