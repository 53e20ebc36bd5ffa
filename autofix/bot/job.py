"""What one run of the bot works with."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from autofix.bot.address import Address
from autofix.bot.forge import Forge, Repository
from autofix.bot.work_repo import WorkRepo
from autofix.model.findings import Finding, Skipped

Wanted = Callable[[Finding], bool]


@dataclass(frozen=True)
class BotRequest:
    path: str
    repository: str | None
    forge: str | None
    api_url: str | None
    base: str | None
    max_pulls: int
    fork: bool
    review: int | None
    unsafe_fixes: bool
    dry_run: bool


@dataclass(frozen=True)
class CommitAnalysis:
    """Paths are relative to the top of the repository."""

    findings: tuple[Finding, ...]
    files: Mapping[str, bytes]
    """The new content of each file that the applied fixes change."""
    skipped: tuple[Skipped, ...]

    @property
    def fixed(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.fixed]


class Analyser(Protocol):
    def __call__(
        self, top: Path, scope: str, wanted: Wanted, *, unsafe_fixes: bool
    ) -> CommitAnalysis:
        """Analyse under the project's own configuration, and change no source."""


@dataclass(frozen=True)
class Job:
    request: BotRequest
    address: Address
    forge: Forge
    work_repo: WorkRepo
    analyser: Analyser
    say: Callable[[str], None]

    def git_url(self, repository: Repository) -> str:
        return self.address.git_url(repository.name, repository.clone_url)

    def analyse(self, wanted: Wanted, *, unsafe_fixes: bool = False) -> CommitAnalysis:
        """Analyse the commit that is checked out in the work repository."""
        work_repo = self.work_repo
        return self.analyser(work_repo.folder, work_repo.scope, wanted, unsafe_fixes=unsafe_fixes)

    def report_skipped(self, analysis: CommitAnalysis) -> None:
        for entry in analysis.skipped:
            self.say(f"Skipped {entry.path}: {entry.reason}")


def among(fingerprints: Collection[str]) -> Wanted:
    return lambda finding: finding.fingerprint in fingerprints
