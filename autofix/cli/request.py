"""What the user asked for, and the statuses that answer."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum, StrEnum

COMMAND_MODULES = {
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


@dataclass(frozen=True)
class FixRequest:
    paths: tuple[str, ...]
    dry_run: bool = False
    unsafe_fixes: bool = False
    no_cache: bool = False
    format: Format = Format.TEXT


def plain_request(arguments: Sequence[str]) -> FixRequest | None:
    """The request, if the arguments are only paths and switches; else typer must parse them.

    Loading typer takes longer than checking a small file, and hooks make such calls all day.
    """
    paths = tuple(argument for argument in arguments if not argument.startswith("-"))
    options = set(arguments) - set(paths)
    if not paths or not options <= {"--dry-run", "--unsafe-fixes", "--no-cache"}:
        return None
    return FixRequest(
        paths,
        dry_run="--dry-run" in options,
        unsafe_fixes="--unsafe-fixes" in options,
        no_cache="--no-cache" in options,
    )
