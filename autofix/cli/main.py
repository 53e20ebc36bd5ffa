"""The entry point: choose the command, and turn every failure into a message."""

from __future__ import annotations

import gc
import os
import sys
from collections.abc import Sequence
from typing import NoReturn

from autofix.cli.arguments import COMMAND_NAMES, plain_request
from autofix.cli.status import Status
from autofix.cli.streams import print_error
from autofix.engine.cpython import claim_process, deep_recursion
from autofix.workspace.debugging import DEBUG_VARIABLE, is_debugging
from autofix.workspace.errors import WorkspaceError, cause_of


def main() -> NoReturn:
    claim_process()
    status = run(sys.argv[1:])
    gc.freeze()  # or Python would spend a tenth of the run's time freeing syntax trees at exit
    sys.exit(status)


def run(arguments: Sequence[str]) -> int:
    try:
        with deep_recursion():  # commands also read syntax trees outside the engine
            return _dispatch(arguments)
    except KeyboardInterrupt:
        return Status.INTERRUPTED
    except Exception as error:
        if is_debugging():
            raise
        print_error(_describe(error))
        return Status.FAILURE


def _dispatch(arguments: Sequence[str]) -> int:
    first = next(iter(arguments or _words_to_complete()), "")
    is_command = first in COMMAND_NAMES
    if not is_command and (request := plain_request(arguments)):
        from autofix.cli.fix import fix

        return fix(request)

    from autofix.cli.commands import default_command, named_command

    app = named_command(first) if is_command else default_command
    try:
        app(list(arguments) or ["--help"], prog_name="autofix")
    except SystemExit as stop:
        return int(stop.code or 0)
    return Status.SUCCESS


def _words_to_complete() -> list[str]:
    """A shell that asks for completions passes the line in a variable, and no arguments."""
    if "_AUTOFIX_COMPLETE" not in os.environ:
        return []
    return (os.environ.get("_TYPER_COMPLETE_ARGS") or os.environ.get("COMP_WORDS", "")).split()[1:]


def _describe(error: Exception) -> str:
    if isinstance(error, WorkspaceError):
        return str(error)
    if isinstance(error, OSError):
        return f"{error.filename}: {cause_of(error)}" if error.filename else cause_of(error)
    return (
        f"autofix itself failed ({type(error).__name__}: {error}). "
        f"Please report this, with the output of a run with {DEBUG_VARIABLE}=1."
    )
