"""Reporting the exception that ends a process or a thread."""

from __future__ import annotations

import sys
import threading
from typing import Any

from . import stacks
from .channel import emit_once
from .patches import patch


def report(error: BaseException | None) -> None:
    # `torch.multiprocessing.spawn` turns a worker's exception into an exit.
    if isinstance(error, SystemExit):
        error = error.__context__ if error.code else None
    if isinstance(error, Exception):
        stack = stacks.spelt(stacks.of_traceback(error.__traceback__))
        emit_once("crash", kind=type(error).__name__, message=str(error)[:2000], stack=stack)


def watch_threads() -> None:
    in_main, in_thread = sys.excepthook, threading.excepthook

    def main_hook(kind: Any, error: BaseException, traceback: Any) -> None:
        report(error)
        in_main(kind, error, traceback)

    def thread_hook(arguments: threading.ExceptHookArgs) -> None:
        report(arguments.exc_value)
        in_thread(arguments)

    patch(sys, "excepthook", main_hook)
    patch(threading, "excepthook", thread_hook)


def watch_processes(module: Any) -> None:
    """`multiprocessing` prints a child's exception itself, past every hook."""
    bootstrap = module.BaseProcess._bootstrap

    def watched(process: Any, *args: Any, **kwargs: Any) -> Any:
        run = process.run

        def reporting() -> None:
            try:
                run()
            except BaseException as error:
                report(error)
                raise

        process.run = reporting
        return bootstrap(process, *args, **kwargs)

    patch(module.BaseProcess, "_bootstrap", watched)
