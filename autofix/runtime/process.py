"""Running the user's command with the tracer in every Python that it starts."""

from __future__ import annotations

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import IO

from autofix.runtime import bounds, warden
from autofix.runtime.descendants import end_processes
from autofix.runtime.keeper import Keeper
from autofix.runtime.kernel_cells import place_of
from autofix.runtime.recording import Ending, Recording, read_events
from autofix.runtime.restoring import Restoration
from autofix.runtime.scratch import ScratchFolder, redirected
from autofix.runtime.standard_input import StandardInput
from autofix.workspace.errors import WorkspaceError
from autofix.workspace.writing import signals_held

_TRACER = Path(__file__).with_name("tracer")
TRACER_PACKAGE = "_autofix_tracer"
_MOST_OUTPUT = 1 << 20
_TRACKERS_OFF = {
    "CLEARML_OFFLINE_MODE": "1",
    "COMET_AUTO_LOG_DISABLE": "1",
    "COMET_MODE": "DISABLED",
    "COMET_START_ONLINE": "0",
    "DISABLE_MLFLOW_INTEGRATION": "TRUE",
    "NEPTUNE_MODE": "debug",
    "SWANLAB_MODE": "disabled",
    "WANDB_MODE": "disabled",
}
_SCRATCH_DEFAULTS = {
    "CUBLAS_WORKSPACE_CONFIG": ":4096:8",
    "HF_HUB_OFFLINE": "1",
}
"""The variables that make runs repeat and keep them off the Hub. The user's own values stand."""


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
    code: tuple[str, ...] = ()
    """The project's source files, which a scratch folder holds as copies."""
    standard_input: StandardInput = field(default_factory=StandardInput)
    seed: int = 0
    """What every run starts from, for the generators and the hashes that the user leaves open."""


@dataclass(frozen=True)
class Variant:
    """A version of the project. It runs in a scratch copy, and records its gradients."""

    contents: Mapping[str, bytes | None]
    is_traced: bool
    """Traced, each backward pass sees the values that were saved: the reference semantics."""
    changed_lines: Mapping[str, Mapping[int, int]] = field(default_factory=dict)
    """By file and line, the first line of each statement of which the run is to say if it ran."""
    compiles: bool = False
    allows_view_writes: bool = False
    is_reference: bool = False
    """Whether even a freed graph keeps its saved values, which costs a copy of the weights."""


def launch(command: Command, variant: Variant | None = None) -> Recording:
    """Trace the command. With no variant it runs where it is, and prints to standard error."""
    root, keeper = command.root, command.keeper
    with _temporary_folder() as base:
        folder, kept = base / "tracer", keeper.new_folder()
        job = warden.WardenJob(
            list(command.arguments),
            str(Path.cwd().resolve()),
            {"PYTHONPATH": os.environ.get("PYTHONPATH", "")},
            command.timeout,
            str(kept),
            str(root) if variant else None,
            keeper.strays,
            str(keeper.warden_lock),
            os.getpid(),
        )
        scratch = None
        if variant:
            scratch = ScratchFolder(base / "scratch", root, keeper.new_files, keeper.unprotected)
            code = [Path(job.start, "_"), *(root / name for name in command.code)]
            scratch.fill(code, variant.contents)
            job = _in_scratch(job, scratch)
        search_path = filter(None, [str(folder), *job.variables["PYTHONPATH"].split(os.pathsep)])
        job.variables["PYTHONPATH"] = os.pathsep.join(search_path)
        job.variables["PYTHONHASHSEED"] = os.environ.get("PYTHONHASHSEED", str(command.seed))
        if not (variant and variant.compiles):
            # Compiled code hides its saves and writes. This switch keeps the modules' wrappers.
            job.variables["TORCH_COMPILE_DISABLE"] = "1"
        job.arguments[0] = _program(job.arguments[0], os.environ)
        _write_tracer(folder, command, variant, scratch, kept)
        recording = _supervise(job, folder, command)
        copy = scratch.twin(root) if scratch else root
        cells = partial(place_of, root=copy, arguments=command.arguments)
        read_events(folder, recording, partial(name_of, roots=(copy, root)), cells)
    if scratch is None:
        command.standard_input.add_typed(recording.typed)
        return recording
    recording.replace_text(str(scratch.twin(Path(root.anchor))) + os.sep, root.anchor)
    if recording.ending is Ending.INTERRUPTED:
        raise KeyboardInterrupt
    if keeper.failure:
        raise WorkspaceError(keeper.failure)
    return recording


@contextmanager
def _temporary_folder() -> Iterator[Path]:
    folder = Path(tempfile.mkdtemp(prefix="autofix-")).resolve()
    try:
        yield folder
    finally:
        with signals_held():
            shutil.rmtree(folder, ignore_errors=True)


def _in_scratch(job: warden.WardenJob, scratch: ScratchFolder) -> warden.WardenJob:
    root, start = scratch.root, Path(job.start)
    move = partial(redirected, root=root, copy=scratch.twin(root), folder=start)
    start = scratch.twin(start) if scratch.twin(start).is_dir() else start
    variables = {name: os.environ.get(name, value) for name, value in _SCRATCH_DEFAULTS.items()}
    variables |= _TRACKERS_OFF | {
        "MLFLOW_TRACKING_URI": f"sqlite:///{scratch.top.parent.as_posix()}/mlflow.db",
        "PWD": str(start),
        "PYTHONDONTWRITEBYTECODE": "1",
        "PYTHONPATH": os.pathsep.join(map(move, job.variables["PYTHONPATH"].split(os.pathsep))),
    }
    arguments = list(map(move, job.arguments))
    return job._replace(arguments=arguments, start=str(start), variables=variables)


def name_of(path: str, roots: Sequence[Path]) -> str:
    inside = (Path(path).relative_to(root) for root in roots if Path(path).is_relative_to(root))
    return next((name.as_posix() for name in inside), path)


def _write_tracer(
    folder: Path,
    command: Command,
    variant: Variant | None,
    scratch: ScratchFolder | None,
    kept: Path,
) -> None:
    unprotected = command.keeper.unprotected
    settings: dict[str, object] = {
        "root": str(command.root),
        "scratch": scratch and str(scratch.twin(command.root)),
        "mirror": scratch and str(scratch.top),
        "kept": str(kept),
        "streams": list(_output_files()),
        "unprotected": unprotected.expressions() if unprotected else [],
        "steps": command.steps,
        "early_stop": command.may_stop_early and [bounds.FEWEST_STEPS, bounds.CHEAP_SECONDS],
        "replaced": list(variant.contents) if variant else [],
        "traces": variant is None or variant.is_traced,
        "compiles": bool(variant and variant.compiles),
        "records_gradients": True,
        "recorded_steps": bounds.MOST_STEPS,
        "after_crash": not (variant or command.steps) and bounds.AFTER_A_CRASH,
        "seed": command.seed,
        "is_reference": bool(variant and variant.is_reference),
        "allows_view_writes": bool(variant and variant.allows_view_writes),
        "changed_lines": dict(variant.changed_lines) if variant else {},
    }
    shutil.copytree(_TRACER, folder / TRACER_PACKAGE, ignore=shutil.ignore_patterns("*.pyc"))
    (folder / "settings.json").write_text(json.dumps(settings), encoding="utf-8")
    shutil.copyfile(_TRACER / "bootstrap.py", folder / "sitecustomize.py")


def _output_files() -> Iterator[tuple[int, int]]:
    """The device and inode behind standard output and error, which must never be put back."""
    for descriptor in (1, 2):
        with suppress(OSError):
            status = os.fstat(descriptor)
            yield status.st_dev, status.st_ino


def _program(name: str, environment: Mapping[str, str]) -> str:
    """Find a program on the PATH, since Windows would look beside our own Python first."""
    is_bare = sys.platform == "win32" and not os.path.dirname(name)
    return (is_bare and shutil.which(name, path=environment.get("PATH"))) or name


def _supervise(job: warden.WardenJob, folder: Path, command: Command) -> Recording:
    """Have the warden run the job, and pass it the signals that arrive meanwhile."""
    is_visible, kept = job.project is None, Path(job.kept)
    (folder / warden.JOB).write_text(json.dumps(job))
    with ExitStack() as stack:
        names = () if is_visible else ("out", "err")
        files = [stack.enter_context((folder / name).open("w+b")) for name in names]
        forwarded = stack.enter_context((folder / warden.SIGNALS).open("wb", buffering=0))
        signals = stack.enter_context(warden.caught_signals())
        sys.stderr.flush()
        with command.standard_input.descriptor(is_visible=is_visible) as standard_input:
            process = subprocess.Popen(
                [sys.executable, "-m", warden.__name__, str(folder)],
                cwd=folder.parent,
                stdin=standard_input,
                stdout=files[0] if files else 2,
                stderr=files[1] if files else None,
                start_new_session=True,  # A kill of our process group must spare the warden.
            )
        while process.poll() is None:
            forwarded.write(bytes(signals[forwarded.tell() :]))
            time.sleep(warden.POLL_SECONDS)
        if (done := Restoration.take(kept)) is None:
            end_processes(folder, with_children=False)
            done = job.restore()
        command.keeper.record(kept, done, is_scratch=not is_visible)
        output, errors = map(_tail, files) if files else ("", "")
    if process.returncode:
        raise WorkspaceError(
            f"the process that watched the program died with status {process.returncode}, so the "
            "program was stopped."
        )
    result = warden.Exit(*json.loads((folder / warden.EXIT).read_bytes()))
    if result.error:
        raise WorkspaceError(f"cannot run `{command.arguments[0]}`: {result.error}")
    ending = Ending.INTERRUPTED if signals else Ending[result.ending]
    return Recording(ending, result.status, result.seconds, output, errors, ended=result.time)


def _tail(file: IO[bytes]) -> str:
    file.seek(max(file.seek(0, os.SEEK_END) - _MOST_OUTPUT, 0))
    return file.read().decode(errors="replace")
