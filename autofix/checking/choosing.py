"""Which findings the user wants: by rule, by ignore comment, and by age."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING

from autofix.checking.request import FixRequest
from autofix.model.findings import Finding
from autofix.workspace.environment import environment_of
from autofix.workspace.project_files import ProjectFiles, Workspace
from autofix.workspace.settings import names_rule

if TYPE_CHECKING:
    from autofix.checking.baseline import Baseline
    from autofix.workspace.suppression import Suppression


class Choice:
    def __init__(self, request: FixRequest, workspace: Workspace, project: ProjectFiles) -> None:
        """Raises WorkspaceError if `--since` names no commit."""
        self._request = request
        self._configuration = workspace.configuration
        self._project = project
        self._suppressions: dict[str, list[Suppression]] = {}
        self.hidden: set[str] = set()
        """The fingerprints of the findings that `--since` has dropped."""
        self.environment = None
        if request.reads_installed:
            self.environment = environment_of(project.root, workspace.configuration)
        self._commit = None
        if request.since is not None:
            from autofix.workspace.revisions import fork_point

            self._commit = fork_point(project.root, request.since)

    def wants(self, finding: Finding) -> bool:
        if not self.is_selected(finding.rule, finding.place.path) or self._is_suppressed(finding):
            return False
        if is_old := bool(self._baseline and self._baseline.holds(finding)):
            self.hidden.add(finding.fingerprint)
        return not is_old

    def is_named(self, finding: Finding) -> bool:
        folder, select = (self._project.root / finding.place.path).parent, self._request.select
        return finding.rule in (select or self._configuration.at(str(folder)).select)

    def is_selected(self, rule: str, name: str) -> bool:
        path = self._project.root / name
        settings = self._configuration.at(str(path.parent))
        select, ignore = self._request.select, self._request.ignore
        # As in ruff, `--select` sets aside the table's `ignore` as well as its `select`.
        if select is None:
            select, ignore = settings.select, (*ignore, *settings.ignore)
        is_on = names_rule(select, rule) and not names_rule(ignore, rule)
        return is_on and not settings.ignores_in(path, rule)

    def _is_suppressed(self, finding: Finding) -> bool:
        from autofix.workspace.suppression import is_suppressed, suppressions

        name = finding.place.path
        if name not in self._suppressions:
            self._suppressions[name] = suppressions(self._project.sources.get(name, ""))
        return is_suppressed(finding, self._suppressions[name])

    @cached_property
    def _baseline(self) -> Baseline | None:
        """The baseline for `--since`. It is made late, as it costs a second analysis."""
        if self._commit is None:
            return None
        from autofix.checking.baseline import Baseline

        return Baseline(self._project, self._commit, self.environment)
