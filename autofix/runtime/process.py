"""Running the user's command with the tracer in every Python that it starts."""

from __future__ import annotations

import json
import os
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO

from autofix import limits
from autofix.runtime.keeper import Keeper
from autofix.runtime.kernel_cells import place_of
from autofix.runtime.recording import Ending, Recording, read_events
from autofix.runtime.scratch import copy_project, redirected
from autofix.workspace.errors import WorkspaceError, cause_of

_TRACER = Path(__file__).with_name("tracer")
TRACER_PACKAGE = "_autofix_tracer"
_POLL_SECONDS = 0.05
_GRACE_SECONDS = 5.0
"""For other ranks to reach the step limit, and for a program to act on a signal."""
_MOST_OUTPUT = 1 << 20


@dataclass(frozen=True)
class Command:
    arguments: tuple[str, ...]
    root: Path
    """The project's folder."""
    keeper: Keeper
    steps: int | None = None
    timeout: float | None = None
    may_stop_early: bool = False
    """Whether to stop before `steps`, once all has run that matters and steps prove dear."""


@dataclass(frozen=True)
class Variant:
    """A version of the project. It runs in a scratch copy, seeded, and records its gradients."""

    contents: Mapping[str, bytes | None]
    is_traced: bool
    """Traced, each backward pass sees the values that were saved: the reference semantics."""
    changed_lines: Mapping[str, Mapping[int, int]] = field(default_factory=dict)
    """By file and line, the first line of each statement of which the run is to say if it ran."""
    compiles: bool = False


def launch(command: Command, variant: Variant | None = None) -> Recording:
    """With no variant the command is traced where it is, and its output goes to standard error."""
    with (
        command.keeper.guarding(keeps_new_files=variant is None) as kept,
        TemporaryDirectory(prefix="autofix-", ignore_cleanup_errors=True) as temporary,
    ):
        base = Path(temporary).resolve()
        command.keeper.tell_warden(temporary=base)
        folder, root = base / "tracer", command.root
        copy = base / "copy" / (root.name or "root") if variant else None
        _write_tracer(folder, command, variant, copy, kept)
        arguments, start = list(command.arguments), Path.cwd().resolve()
        environment = {**os.environ}
        search_path = list(filter(None, environment.get("PYTHONPATH", "").split(os.pathsep)))
        if variant and copy:
            copy_project(root, copy, variant.contents)
            move = partial(redirected, root=root, copy=copy, folder=start)
            arguments, search_path = list(map(move, arguments)), list(map(move, search_path))
            if start.is_relative_to(root):
                start = copy / start.relative_to(root)
            environment |= {"PWD": str(start), "PYTHONDONTWRITEBYTECODE": "1"}
            environment.setdefault("PYTHONHASHSEED", "0")
        environment["PYTHONPATH"] = os.pathsep.join([str(folder), *search_path])
        # Compiled code hides its saves and writes. This switch keeps the wrappers around modules.
        environment |= {} if variant and variant.compiles else {"TORCH_COMPILE_DISABLE": "1"}
        recording = _supervise(arguments, start, environment, folder, command, bool(variant))
        naming = partial(name_of, roots=(copy or root, root))
        cells = partial(place_of, root=copy or root, arguments=command.arguments)
        read_events(folder, recording, naming, cells)
        if copy:
            recording.output = recording.output.replace(str(copy), str(root))
            recording.errors = recording.errors.replace(str(copy), str(root))
    if variant and recording.ending is Ending.INTERRUPTED:
        raise KeyboardInterrupt
    return recording


def name_of(path: str, roots: Sequence[Path]) -> str:
    inside = (Path(path).relative_to(root) for root in roots if Path(path).is_relative_to(root))
    return next((name.as_posix() for name in inside), path)


def _write_tracer(
    folder: Path, command: Command, variant: Variant | None, copy: Path | None, kept: Path
) -> None:
    settings: dict[str, object] = {
        "root": str(command.root),
        "scratch": copy and str(copy),
        "kept": str(kept),
        "began": time.time(),
        "steps": command.steps,
        "early_stop": command.may_stop_early and [limits.FEWEST_STEPS, limits.CHEAP_SECONDS],
        "replaced": list(variant.contents) if variant else [],
        "traces": variant is None or variant.is_traced,
        "compiles": bool(variant and variant.compiles),
        "records_gradients": variant is not None,
        "changed_lines": dict(variant.changed_lines) if variant else {},
    }
    _copy_tracer(folder, settings, is_live=False)
    shutil.copyfile(_TRACER / "bootstrap.py", folder / "sitecustomize.py")


def write_live_tracer(folder: Path) -> None:
    """For a process that is running already. It has no limit, and stops where torch would."""
    unused = dict.fromkeys(("root", "scratch", "steps", "early_stop", "records_gradients"))
    _copy_tracer(folder, {**unused, "changed_lines": {}}, is_live=True)


def _copy_tracer(folder: Path, settings: Mapping[str, object], *, is_live: bool) -> None:
    shutil.copytree(_TRACER, folder / TRACER_PACKAGE, ignore=shutil.ignore_patterns("*.pyc"))
    text = json.dumps({**settings, "is_live": is_live, "is_over": False})
    (folder / "settings.json").write_text(text, encoding="utf-8")


def _program(name: str, environment: Mapping[str, str]) -> str:
    """Given a bare name, Windows looks beside our own Python before it looks on the PATH."""
    is_bare = sys.platform == "win32" and not os.path.dirname(name)
    return (is_bare and shutil.which(name, path=environment.get("PATH"))) or name


def _supervise(
    arguments: list[str],
    start: Path,
    environment: Mapping[str, str],
    folder: Path,
    command: Command,
    is_quiet: bool,
) -> Recording:
    began = time.monotonic()
    with ExitStack() as stack:
        files = [stack.enter_context((folder / n).open("w+b")) for n in ("out", "err") if is_quiet]
        signals = stack.enter_context(_caught_signals())
        sys.stderr.flush()
        try:
            process = subprocess.Popen(
                [_program(arguments[0], environment), *arguments[1:]],
                cwd=start,
                env=environment,
                stdin=subprocess.DEVNULL if is_quiet else None,
                stdout=files[0] if is_quiet else 2,
                stderr=files[1] if is_quiet else None,
                start_new_session=True,  # so that all its processes can be signalled as one
            )
        except OSError as error:
            raise WorkspaceError(f"cannot run `{arguments[0]}`: {cause_of(error)}") from error
        try:
            command.keeper.tell_warden(process.pid, folder.parent)
            ending = _wait(process, folder / "stopped", command.timeout, signals)
        finally:
            _end(process)
        output, errors = map(_tail, files) if is_quiet else ("", "")
        return Recording(ending, process.returncode, time.monotonic() - began, output, errors)


def _tail(file: IO[bytes]) -> str:
    file.seek(max(file.seek(0, os.SEEK_END) - _MOST_OUTPUT, 0))
    return file.read().decode(errors="replace")


@contextmanager
def _caught_signals() -> Iterator[list[int]]:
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


def _wait(
    process: subprocess.Popen[bytes], marker: Path, timeout: float | None, signals: list[int]
) -> Ending:
    deadline = time.monotonic() + timeout if timeout else float("inf")
    is_forwarded = False
    while process.poll() is None and time.monotonic() < deadline and len(signals) < 2:
        if signals and not is_forwarded:
            is_forwarded = True
            _signal(process, signals[0])
        if marker.exists() or (signals and signals[0] != signal.SIGINT):
            deadline = min(deadline, time.monotonic() + _GRACE_SECONDS)
        time.sleep(_POLL_SECONDS)
    if signals:
        return Ending.INTERRUPTED
    if marker.exists():
        return Ending.STEP_LIMIT
    return Ending.TIMEOUT if process.poll() is None else Ending.EXITED


def _end(process: subprocess.Popen[bytes]) -> None:
    """Also ends workers that the program has left behind."""
    _signal(process, signal.SIGTERM)
    with suppress(subprocess.TimeoutExpired):
        process.wait(_GRACE_SECONDS)
    _signal(process, getattr(signal, "SIGKILL", signal.SIGTERM))
    process.wait()


def _signal(process: subprocess.Popen[bytes], number: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        if hasattr(os, "killpg"):
            os.killpg(process.pid, number)
        elif number != signal.SIGINT:  # Windows gives Ctrl-C to the whole console.
            process.terminate()
