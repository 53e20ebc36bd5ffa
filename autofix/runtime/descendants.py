"""Finding and ending every process that a run has started, whichever session it has moved to."""

from __future__ import annotations

import ctypes
import os
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil

GRACE_SECONDS = 5.0
"""The time for other ranks to reach the step limit, and for a program to act on a signal."""
_PR_SET_CHILD_SUBREAPER = 36


def adopt_orphans() -> None:
    """On Linux, become the parent of any orphaned descendant, so that it stays in sight."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def reap_orphans(program: int) -> None:
    """Collects the adopted children that have ended. `program` is left for its `Popen`."""
    if sys.platform == "linux":
        with suppress(ChildProcessError):
            peek = os.WEXITED | os.WNOHANG | os.WNOWAIT
            while (ended := os.waitid(os.P_ALL, 0, peek)) and ended.si_pid != program:
                os.waitpid(ended.si_pid, 0)


def end_processes(tracer: Path, *, with_children: bool) -> None:
    """Ends the processes that used this tracer folder, with theirs and perhaps our own children."""
    deadline = time.monotonic() + GRACE_SECONDS
    known: set[psutil.Process] = set()
    asked: set[psutil.Process] = set()
    # A process that is stuck in a driver survives a kill, but it runs none of its code again.
    while (known := _living(tracer, known, with_children)) and (
        time.monotonic() < deadline + GRACE_SECONDS
    ):
        for process in known:
            with suppress(psutil.Error):
                if time.monotonic() > deadline:
                    process.kill()
                elif process not in asked:
                    process.terminate()
        asked |= known
        time.sleep(0.01)


def _living(tracer: Path, known: set[psutil.Process], with_children: bool) -> set[psutil.Process]:
    found = {*known, *psutil.Process().children(recursive=True)} if with_children else {*known}
    for events in tracer.glob("*.events"):
        with suppress(psutil.Error):
            # The environment tells a traced process from a later one that has got its number.
            process = psutil.Process(int(events.stem))
            if str(tracer) in process.environ().get("PYTHONPATH", "") and process not in found:
                found |= {process, *process.children(recursive=True)}
    return set(filter(is_alive, found))


def is_alive(process: psutil.Process) -> bool:
    with suppress(psutil.NoSuchProcess):
        # A process whose main thread has ended looks like a zombie while its other threads run.
        is_zombie = process.status() == psutil.STATUS_ZOMBIE and process.num_threads() <= 1
        return process.is_running() and not is_zombie
    return False
