"""What the user asked for, and the statuses that answer."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum, StrEnum

COMMAND_MODULES = {
    "apply": "autofix.cli.apply",
    "bot": "autofix.cli.bot",
    "explain": "autofix.cli.runtime",
    "rules": "autofix.cli.rules",
    "run": "autofix.cli.runtime",
    "verify": "autofix.cli.runtime",
}
"""Each has `register(app)`, and is imported only when one of its commands is called."""

COMMAND_NAMES = frozenset(COMMAND_MODULES)
"""A first argument that is one of these is that command, and never a path."""


class Status(IntEnum):
    SUCCESS = 0
    FINDINGS = 1
    FAILURE = 2
    INTERRUPTED = 130


class Format(StrEnum):
    TEXT = "text"
    JSON = "json"
    SARIF = "sarif"
    GITHUB = "github"


@dataclass(frozen=True)
class FixRequest:
    paths: tuple[str, ...]
    dry_run: bool = False
    unsafe_fixes: bool = False
    no_cache: bool = False
    format: Format = Format.TEXT
    interactive: bool = False
    select: tuple[str, ...] | None = None
    """None leaves the choice to the configuration."""
    ignore: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    force_exclude: bool = False
    since: str | None = None
    jobs: int | None = None
    """None stands for every core."""
    statistics: bool = False

    def scope_arguments(self) -> tuple[str, ...]:
        """The arguments that make a suggested command cover the same findings."""
        words = [f"--exclude={pattern}" for pattern in self.exclude]
        words += ["--force-exclude"] if self.force_exclude else []
        words += [f"--select={','.join(self.select)}"] if self.select is not None else []
        words += [f"--ignore={','.join(self.ignore)}"] if self.ignore else []
        words += [f"--since={self.since}"] if self.since is not None else []
        return (*words, *map(_unambiguous, self.paths))


def _unambiguous(path: str) -> str:
    """The path, spelt so that it cannot be taken for an option or a command."""
    return f"./{path}" if path.startswith("-") or path in COMMAND_NAMES else path


def plain_request(arguments: Sequence[str]) -> FixRequest | None:
    """The request, if the arguments are only paths and switches; else typer must parse them.

    Loading typer takes longer than checking a small file, and hooks make such calls all day.
    """
    paths = tuple(argument for argument in arguments if not argument.startswith("-"))
    options = set(arguments) - set(paths)
    if not paths or not options <= {"--dry-run", "--unsafe-fixes", "--no-cache", "--force-exclude"}:
        return None
    return FixRequest(
        paths,
        dry_run="--dry-run" in options,
        unsafe_fixes="--unsafe-fixes" in options,
        no_cache="--no-cache" in options,
        force_exclude="--force-exclude" in options,
    )
