"""The words of the commands that a report suggests."""

from __future__ import annotations

from autofix.checking.request import FixRequest
from autofix.cli.command_names import COMMAND_MODULES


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
    """The path, written so that it cannot be taken for an option or a command."""
    return f"./{path}" if path.startswith("-") or path in COMMAND_MODULES else path
