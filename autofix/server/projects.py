"""One project as an editor has it: its files, under the unsaved buffers."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from autofix.checking.outcomes import outcomes_for
from autofix.checking.request import FixRequest
from autofix.engine.database import Database
from autofix.model.findings import Finding, Fix
from autofix.workspace.cache_file import CacheFile
from autofix.workspace.project_files import ProjectFiles, open_workspace
from autofix.workspace.texts import Buffers


class OutdatedError(Exception):
    """An edit has made the work under way pointless."""


@dataclass(frozen=True)
class Check:
    files: ProjectFiles
    findings: tuple[Finding, ...]


class OpenProject:
    def __init__(self, scope: Path, *, is_cached: bool = True) -> None:
        self._request = FixRequest((str(scope),), dry_run=True, seeks_fixes=False)
        self._is_cached = is_cached
        self._database: Database | None = None
        self._cache: CacheFile | None = None

    def check(self, buffers: Buffers, is_outdated: Callable[[], bool] = lambda: False) -> Check:
        """Find the bugs, and seek no fixes.

        It raises WorkspaceError or OutdatedError. What it has learnt is kept even then.
        """
        return self._run(self._request, buffers, None, is_outdated)

    def fixes(
        self, buffers: Buffers, finding: Finding, is_outdated: Callable[[], bool]
    ) -> list[Fix]:
        """The fix and its alternatives, each for the text as it stands."""
        request = FixRequest(self._request.paths, dry_run=True, unsafe_fixes=True)
        found = self._run(request, buffers, finding.fingerprint, is_outdated).findings
        return [fix for each in found for fix in (each.fix, *each.alternatives) if fix]

    def save(self) -> None:
        """Share what is known with the command, and with the next server."""
        if self._cache and self._database and self._database.is_changed:
            self._cache.save(self._database.dump())
            self._cache.commit(has_entries=True)

    def _run(
        self,
        request: FixRequest,
        buffers: Buffers,
        only: str | None,
        is_outdated: Callable[[], bool],
    ) -> Check:
        def progress(phase: str, done: int, total: int) -> None:
            if is_outdated():
                raise OutdatedError

        workspace = open_workspace(request.paths, buffers=buffers)
        (files,) = workspace.projects
        if self._database is None:
            self._cache = CacheFile(files) if self._is_cached else None
            self._database = Database(self._cache.load() if self._cache else None)
        (outcome,) = outcomes_for(
            request,
            workspace,
            lambda finding: only in (None, finding.fingerprint),
            progress=progress,
            database=self._database,
        )
        return Check(files, outcome.findings)
