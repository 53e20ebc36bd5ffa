"""What the user asked for."""

from __future__ import annotations

from dataclasses import dataclass

from autofix.backports import StrEnum
from autofix.model.locations import Stack


class Format(StrEnum):
    TEXT = "text"
    JSON = "json"
    SARIF = "sarif"
    GITHUB = "github"
    CONCISE = "concise"


@dataclass(frozen=True)
class FixRequest:
    paths: tuple[str, ...]
    dry_run: bool = False
    unsafe_fixes: bool = False
    no_cache: bool = False
    format: Format = Format.TEXT
    interactive: bool = False
    select: tuple[str, ...] | None = None
    """The rules to apply. None leaves the choice to the configuration."""
    ignore: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    force_exclude: bool = False
    since: str | None = None
    jobs: int | None = None
    """The number of processes. None stands for every core."""
    statistics: bool = False
    verbose: bool = False
    thorough: bool = False
    seeks_fixes: bool = True
    reuses_runs: bool = True
    reads_installed: bool = True
    """Off for code from strangers, whose settings must not point at this machine's files."""
    is_check: bool = False
    """A dry run that prints no patch."""
    warns_of_skipped: bool = False
    """Whether a file that is given by name may be skipped without failing the run."""
    stdin_filename: str | None = None
    savers: frozenset[tuple[str, int]] = frozenset()
    """From a crash log: the lines at which a call into another package saves a tensor."""
    logged_stacks: tuple[Stack, ...] = ()
    """From a crash log: the calls that runs are to retrace."""
    oldest_torch: tuple[int, int] | None = None
    """From a crash log: a release whose bugs count too."""
