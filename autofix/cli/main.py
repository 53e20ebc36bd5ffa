"""The entry point: run the command, and turn every failure into a message."""

from __future__ import annotations

import gc
import sys
from collections.abc import Sequence
from typing import NoReturn

from autofix.cli.status import Status
from autofix.cli.streams import print_error
from autofix.collector import claim_process
from autofix.engine.cpython import deep_recursion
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
    from autofix.cli.commands import app  # imported here, where Ctrl-C prints no traceback

    try:
        app(list(arguments) or ["--help"], prog_name="autofix")
    except SystemExit as stop:
        return int(stop.code or 0)
    return Status.SUCCESS


def _describe(error: Exception) -> str:
    if isinstance(error, WorkspaceError):
        return str(error)
    if isinstance(error, OSError):
        return f"{error.filename}: {cause_of(error)}" if error.filename else cause_of(error)
    return (
        f"autofix itself failed ({type(error).__name__}: {error}). "
        f"Please report this, with the output of a run with {DEBUG_VARIABLE}=1."
    )
