"""From the words of a command line to a request, and back, without loading typer."""

from __future__ import annotations

from collections.abc import Sequence

from autofix.checking.request import FixRequest

COMMAND_MODULES = {
    "apply": "autofix.cli.apply",
    "bot": "autofix.cli.bot",
    "explain": "autofix.cli.runtime",
    "rules": "autofix.cli.rules",
    "run": "autofix.cli.runtime",
    "server": "autofix.cli.server",
    "verify": "autofix.cli.runtime",
}
"""Each has `register(app)`, and is imported only when one of its commands is called."""

COMMAND_NAMES = frozenset(COMMAND_MODULES)
"""A first argument that is one of these is that command, and never a path."""


def scope_arguments(request: FixRequest) -> tuple[str, ...]:
    """The arguments that make a suggested command cover the same findings."""
    words = [f"--exclude={pattern}" for pattern in request.exclude]
    words += ["--force-exclude"] if request.force_exclude else []
    words += [f"--select={','.join(request.select)}"] if request.select is not None else []
    words += [f"--ignore={','.join(request.ignore)}"] if request.ignore else []
    words += [f"--since={request.since}"] if request.since is not None else []
    words += ["--thorough"] if request.thorough else []
    paths = [request.stdin_filename or "FILE"] if request.paths == ("-",) else request.paths
    return (*words, *map(_unambiguous, paths))


def _unambiguous(path: str) -> str:
    """The path, spelt so that it cannot be taken for an option or a command."""
    return f"./{path}" if path.startswith("-") or path in COMMAND_NAMES else path


def plain_request(arguments: Sequence[str]) -> FixRequest | None:
    """The request, if the arguments are only paths and switches; else typer must parse them.

    Loading typer takes longer than checking a small file, and hooks make such calls all day.
    """
    paths = tuple(argument for argument in arguments if not argument.startswith("-"))
    options = set(arguments) - set(paths)
    if not paths or not options <= {
        "--dry-run",
        "--unsafe-fixes",
        "--no-cache",
        "--force-exclude",
        "--warn-skipped",
    }:
        return None
    return FixRequest(
        paths,
        dry_run="--dry-run" in options,
        unsafe_fixes="--unsafe-fixes" in options,
        no_cache="--no-cache" in options,
        warns_of_skipped="--warn-skipped" in options,
        force_exclude="--force-exclude" in options,
    )
