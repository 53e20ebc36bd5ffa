"""The folders in which a project's runs keep old files, and what the user is told about them."""

from __future__ import annotations

import os
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from hashlib import sha256
from pathlib import Path

from filelock import FileLock, Timeout

from autofix.report.style import listed
from autofix.runtime.restoring import Restoration, discard_copies
from autofix.workspace.errors import WorkspaceError
from autofix.workspace.patterns import Patterns, is_pattern


class Keeper:
    """One for all the runs of a command. While it is open, no other command runs the project."""

    def __init__(self, root: Path, unprotected: Sequence[str], say: Callable[[str], None]) -> None:
        if wrong := [each for each in unprotected if not is_pattern(each)]:
            raise WorkspaceError(f"--unprotected: `{wrong[0]}` is no pattern")
        self.unprotected = Patterns(root, unprotected) if unprotected else None
        self._root, self._say = root, say
        self._home = _state_home()
        self._name = f"{root.name[:40]}-{sha256(os.fsencode(root)).hexdigest()[:8]}"
        self._lock = FileLock(self._home / f"{self._name}.lock")
        self.warden_lock = self._home / f"{self._name}.warden.lock"
        """The warden holds this lock until the files are back, also after autofix is killed."""
        self._folder = self._home / self._name / f"{time.strftime('%Y%m%d-%H%M%S')}-{os.getpid()}"
        self._runs: list[Restoration] = []
        self.strays: list[str] = []
        """What scratch runs have made and left in place."""

    def __enter__(self) -> Keeper:
        try:
            self._lock.acquire(blocking=False)
        except Timeout as error:
            raise WorkspaceError(
                f"another `autofix run` or `autofix verify` is at work in {self._root}. Each would "
                "put back files that the other's program is using, so wait until it has ended."
            ) from error
        with FileLock(self.warden_lock):
            for folder in sorted(each.parent for each in self._folder.parent.glob("*/*/journal")):
                self._tell_of_killed_run(folder)
        return self

    def __exit__(self, kind: object, *_: object) -> None:
        for note in self.notes() if kind else ():  # After an exception no report follows.
            self._say(note)
        for folder in (self._folder, self._folder.parent):
            with suppress(OSError):
                folder.rmdir()
        self._lock.release()

    def _tell_of_killed_run(self, folder: Path) -> None:
        if done := Restoration.take(folder):
            discard_copies(folder, done)
            for note in self._notes([done], folder):
                self._say(f"an earlier run was killed. {note}")
            return
        if any(folder.glob("old-*")):
            self._say(
                "an earlier run was cut off before it could put back the files that its program "
                f"had changed. Their old versions are in {folder}"
            )
        (folder / "journal").replace(folder / "journal.told")

    def new_folder(self) -> Path:
        """The folder for the journal and the copies of the next run."""
        folder = self._folder / f"run-{len(self._runs) + 1}"
        folder.mkdir(parents=True)
        (folder / "journal").touch()
        return folder

    def record(self, folder: Path, done: Restoration, *, is_scratch: bool) -> None:
        self._runs.append(done)
        self.strays += done.new if is_scratch else []
        discard_copies(folder, done)

    @property
    def new_files(self) -> set[Path]:
        """What the earlier runs have made and left. A later run must not find it."""
        return {Path(each) for run in self._runs for each in run.new}

    @property
    def failure(self) -> str:
        """Why the command must end with status 2, if it must."""
        if paths := [path for run in self._runs for path in run.failed]:
            return f"{self._names(paths)} could not be put back."
        if paths := [path for run in self._runs for path in run.refused]:
            return (
                f"the program was stopped from changing {self._names(paths)}, since no copy could "
                f"be kept in {self._home}. Point XDG_STATE_HOME at a disk with room."
            )
        return ""

    def notes(self) -> Iterator[str]:
        return self._notes(self._runs, self._folder)

    def _notes(self, runs: Sequence[Restoration], folder: Path) -> Iterator[str]:
        if names := self._names(path for run in runs for path in run.restored):
            yield f"Put back what the program replaced or removed: {names}."
        if names := self._names(path for run in runs for path in run.set_aside):
            where = os.path.commonpath([e for run in runs for e in run.places] or [str(folder)])
            yield f"What the program wrote to {names} is now in {where}."
        if names := self._names(path for run in runs for path in run.shared):
            yield (
                f"Both the program and a shell, a native library or another job wrote to {names}. "
                f"The other writer's work was not undone. Earlier versions are in {folder}."
            )
        for run in runs:
            for path, cause in run.refused.items():
                yield f"The program could not change {self._names([path])}: no copy ({cause})."
            for path, cause in run.failed.items():
                yield f"{self._names([path])} was not put back: {cause}"

    def _names(self, paths: Iterable[str]) -> str:
        inside = f"{self._root}{os.sep}"
        names = sorted({path.removeprefix(inside) for path in paths})
        return listed(names, "file") if names else ""


def _state_home() -> Path:
    """A folder outside the project, where a program that walks its own would meet the copies."""
    state = os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state")
    user = os.getuid() if hasattr(os, "getuid") else "files"
    homes = Path(state, "autofix"), Path(tempfile.gettempdir(), f"autofix-kept-{user}")
    for home in homes:
        with suppress(OSError):
            home.mkdir(mode=0o700, parents=True, exist_ok=True)
            is_own = not hasattr(os, "getuid") or home.stat().st_uid == os.getuid()
            if is_own and os.access(home, os.W_OK):
                return home.resolve()
    raise WorkspaceError(
        f"neither {homes[0]} nor {homes[1]} can be written, so the files that the program "
        "overwrites could not be kept. Nothing was run. Point XDG_STATE_HOME at a folder of yours."
    )
