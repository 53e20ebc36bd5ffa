"""The parent of the user's program: it runs it, ends its processes, and puts the files back.

The warden is a process of its own, so it does all of that even if autofix is killed. The two talk
through files in the tracer's folder, which leaves the standard streams to the program.
"""

from __future__ import annotations

import json
import os
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import psutil
from filelock import FileLock

from autofix.runtime import descendants
from autofix.runtime.recording import Ending
from autofix.runtime.restoring import Restoration, restore
from autofix.workspace.errors import cause_of

JOB, SIGNALS, EXIT = "job.json", "signals", "exit.json"
POLL_SECONDS = 0.02


class WardenJob(NamedTuple):
    arguments: list[str]
    start: str
    """The folder in which the program starts."""
    variables: dict[str, str]
    """What is added to the environment."""
    timeout: float | None
    kept: str
    """The folder of the journal."""
    project: str | None
    """The project's folder, if this is a scratch run."""
    strays: list[str]
    """The files that earlier scratch runs have left."""
    lock: str
    owner: int
    """The process of the autofix command."""

    def restore(self) -> Restoration:
        return restore(Path(self.kept), self.project, set(self.strays))


class Exit(NamedTuple):
    ending: str
    status: int
    seconds: float
    time: float
    """When the program ended, or was first told to."""
    error: str = ""
    """Why the program could not be started."""


def watch(tracer: Path) -> None:
    job = WardenJob(*json.loads((tracer / JOB).read_bytes()))
    owner = psutil.Process(job.owner)
    descendants.adopt_orphans()
    with caught_signals() as signals, FileLock(job.lock):
        try:
            result = _run(job, tracer, owner, signals)
        finally:
            descendants.end_processes(tracer, with_children=True)
            job.restore().save(Path(job.kept))
        (tracer / EXIT).write_text(json.dumps(result))
        if not descendants.is_alive(owner):
            shutil.rmtree(tracer.parent, ignore_errors=True)


def _run(job: WardenJob, tracer: Path, owner: psutil.Process, own_signals: list[int]) -> Exit:
    began = time.monotonic()
    try:
        process = subprocess.Popen(
            job.arguments, cwd=job.start, env=os.environ | job.variables, start_new_session=True
        )
    except OSError as error:
        return Exit(Ending.EXITED.name, 0, 0, 0, cause_of(error))
    (tracer / f"{process.pid}.events").touch()  # If we are killed, autofix finds it by this file.
    deadline = began + job.timeout if job.timeout else float("inf")
    signals: list[int] = []
    stopped = float("inf")
    while process.poll() is None and time.monotonic() < deadline and descendants.is_alive(owner):
        received = list((tracer / SIGNALS).read_bytes()) or list(own_signals)
        if received and not signals:
            stopped = time.time()
            _signal_group(process, received[0])
        if len(signals := received) > 1:
            break
        if (tracer / "stopped").exists() or (signals and signals[0] != signal.SIGINT):
            deadline = min(deadline, time.monotonic() + descendants.GRACE_SECONDS)
        descendants.reap_orphans(process.pid)
        time.sleep(POLL_SECONDS)
    if signals:
        ending = Ending.INTERRUPTED
    elif (tracer / "stopped").exists():
        ending = Ending.STEP_LIMIT
    else:
        ending = Ending.TIMEOUT if process.poll() is None else Ending.EXITED
    stopped = min(stopped, time.time())
    descendants.end_processes(tracer, with_children=True)
    _signal_group(process, getattr(signal, "SIGKILL", signal.SIGTERM))
    return Exit(ending.name, process.wait(), time.monotonic() - began, stopped)


def _signal_group(process: subprocess.Popen[bytes], number: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        if hasattr(os, "killpg"):
            os.killpg(process.pid, number)
        elif number != signal.SIGINT:  # Windows gives Ctrl-C to the whole console.
            process.terminate()


@contextmanager
def caught_signals() -> Iterator[list[int]]:
    """Yields a list that collects the requests to stop, instead of acting on them."""
    caught: list[int] = []
    numbers = [getattr(signal, n) for n in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, n)]
    previous = {}
    with suppress(ValueError):  # Only the main thread may set handlers.
        for number in numbers:
            if number == signal.SIGINT or signal.getsignal(number) is not signal.SIG_IGN:
                previous[number] = signal.signal(number, lambda got, _: caught.append(got))
    try:
        yield caught
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


if __name__ == "__main__":
    watch(Path(sys.argv[1]))
