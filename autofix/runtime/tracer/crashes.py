"""Reporting the exception that ends a process or a thread."""

from __future__ import annotations

import sys
import threading
from contextlib import suppress
from traceback import walk_tb
from types import FrameType
from typing import Any, Callable, Iterable, NamedTuple

from . import stacks
from .channel import emit_once
from .patches import patch


class Cause(NamedTuple):
    reason: str
    subject: str
    stack: Any
    built: Any
    detail: str


examiners: list[Callable[[BaseException], Iterable[Cause]]] = []
"""Each knows one error, and looks for its causes while the frames are still there."""


def report(error: BaseException | None) -> None:
    # `torch.multiprocessing.spawn` turns a worker's exception into an exit.
    if isinstance(error, SystemExit):
        error = error.__context__ if error.code else None
    if isinstance(error, Exception):
        stack = stacks.serialised(stacks.of_traceback(error.__traceback__))
        kind, causes = type(error).__name__, _causes(error)
        emit_once("crash", kind=kind, message=str(error)[:2000], stack=stack, causes=causes)


def _causes(error: BaseException) -> list[object]:
    found: list[object] = []
    for examine in examiners:
        # They read torch's private state, and must never replace the program's own error.
        with suppress(Exception):
            found += [
                each._replace(
                    stack=stacks.serialised(each.stack), built=stacks.serialised(each.built)
                )
                for each in examine(error)
            ]
    return found


def frames_of(error: BaseException) -> list[FrameType]:
    return [frame for frame, _ in walk_tb(error.__traceback__)]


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
