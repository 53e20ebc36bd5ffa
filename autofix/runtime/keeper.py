"""Keeping the promise that a run costs no file its old bytes, and telling the user how."""

from __future__ import annotations

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from hashlib import sha256
from pathlib import Path

from autofix import limits
from autofix.report.style import listed
from autofix.runtime.inventory import Inventory
from autofix.runtime.snapshot import OLD, Restoration, Snapshot
from autofix.workspace.errors import WorkspaceError, cause_of
from autofix.workspace.patterns import Patterns, is_pattern
from autofix.workspace.processes import is_running
from autofix.workspace.writing import signals_held

_WAY_OUT = (
    "Leave out data that the program only reads with --unprotected PATTERN, or point "
    "XDG_STATE_HOME at a disk with room."
)


class Keeper:
    """One for all the runs of a command, so that a file is copied only once."""

    def __init__(self, root: Path, unprotected: Sequence[str], say: Callable[[str], None]) -> None:
        if wrong := [each for each in unprotected if not is_pattern(each)]:
            raise WorkspaceError(f"--unprotected: `{wrong[0]}` is no pattern")
        self._root, self._say = root, say
        self._patterns = Patterns(root, unprotected) if unprotected else None
        self._homes = _homes()
        self._name = f"{root.name[:40]}-{sha256(os.fsencode(root)).hexdigest()[:8]}"
        self._snapshot: Snapshot | None = None
        self._warden: subprocess.Popen[bytes] | None = None
        self._done = Restoration()
        self._bulky_links: list[Path] = []

    def __enter__(self) -> Keeper:
        for folder in (each for home in self._homes for each in sorted(home.glob("*"))):
            project, _, process = folder.name.rpartition("@")
            is_own = project.startswith(self._name) and (folder / OLD).exists()
            if is_own and not is_running(process) and Snapshot(folder).discard():
                self._say(f"an earlier run was cut off. Its old files are still in {folder / OLD}")
        return self

    def __exit__(self, kind: object, *_: object) -> None:
        with signals_held():
            for note in self.notes() if kind is KeyboardInterrupt else ():
                self._say(note)  # no report will follow
            if self._snapshot:
                self._snapshot.discard()
            if self._warden:
                self._warden.communicate(b"null\n")

    def _inventory(self) -> Inventory:
        own = {f"{each.as_posix()}/" for each in self._homes}
        patterns = self._patterns
        return Inventory.take(
            self._root, lambda p: p in own or bool(patterns and patterns.verdict(p))
        )

    @contextmanager
    def guarding(self, *, keeps_new_files: bool) -> Iterator[Path]:
        """Yields the folder in which the tracer may keep further files."""
        try:
            before = self._inventory()
            snapshot = self._updated(before)
        except OSError as error:
            raise WorkspaceError(
                f"cannot keep a copy of {error.filename or 'the project'}: {cause_of(error)}. "
                f"Nothing was run. {_WAY_OUT}"
            ) from error
        self._bulky_links = before.bulky_links
        try:
            yield snapshot.folder / OLD
        finally:
            with signals_held():
                after = None
                with suppress(OSError):
                    after = None if keeps_new_files else self._inventory()
                done = snapshot.restore(before, after)
                self.tell_warden()
            self._done.restored += done.restored
            self._done.set_aside += done.set_aside
            self._done.failed |= done.failed
        if done.failed and not keeps_new_files:
            raise WorkspaceError(" ".join(self.notes()))

    def _updated(self, inventory: Inventory) -> Snapshot:
        if self._snapshot is None:
            size = sum(each.size for each in inventory.files.values())
            name = f"{self._name}-{time.strftime('%Y%m%d-%H%M%S')}@{os.getpid()}"
            self._snapshot = Snapshot(_home_with_room(self._homes, size) / name)
            self._snapshot.folder.mkdir(mode=0o700, exist_ok=True)
            self._warden = subprocess.Popen(
                [sys.executable, "-m", "autofix.runtime.warden", str(self._snapshot.folder)],
                cwd=self._snapshot.folder.parent,
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
            )
            hint = f" {_WAY_OUT}" * (size > limits.SLOW_COPY_BYTES)
            where = self._snapshot.folder / OLD
            self._say(
                f"keeping the project's files ({_megabytes(size)}) in {where} meanwhile.{hint}"
            )
        self._snapshot.update(inventory)
        return self._snapshot

    def tell_warden(self, group: int = 0, temporary: Path | None = None) -> None:
        """What to end and to remove if we are killed. With neither, no file needs putting back."""
        if self._warden and self._warden.stdin:
            with suppress(OSError):
                self._warden.stdin.write(json.dumps([group, str(temporary or "")]).encode() + b"\n")
                self._warden.stdin.flush()

    def notes(self) -> Iterator[str]:
        snapshot, done = self._snapshot, self._done
        if snapshot is None:
            return
        if done.restored:
            yield f"Put back what the program replaced or removed: {self._names(done.restored)}."
        if done.set_aside:
            yield f"What was written to {self._names(done.set_aside)} is now in {snapshot.folder}."
        for path, cause in done.failed.items():
            where = snapshot.place_of(path)
            yield f"{self._names([path])} was not put back ({cause}). The old file: {where}"
        if self._bulky_links:
            names = self._names(self._bulky_links)
            yield f"Behind the link {names} lies too much to copy. Only checkpoints were kept."

    def _names(self, paths: Iterable[Path]) -> str:
        shown = (p.relative_to(self._root) if p.is_relative_to(self._root) else p for p in paths)
        return listed(list(dict.fromkeys(each.as_posix() for each in shown)), "file")


def _homes() -> list[Path]:
    """Outside the project, where a program that walks its folder would meet the copies."""
    state = os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state")
    user = os.getuid() if hasattr(os, "getuid") else "files"
    places = Path(state, "autofix"), Path(tempfile.gettempdir(), f"autofix-kept-{user}")
    return [Path(os.path.realpath(each)) for each in places]


def _home_with_room(homes: list[Path], size: int) -> Path:
    for home in homes:
        with suppress(OSError):
            home.mkdir(mode=0o700, parents=True, exist_ok=True)
            is_own = not hasattr(os, "getuid") or home.stat().st_uid == os.getuid()
            has_room = shutil.disk_usage(home).free > size + limits.SPARE_BYTES
            if is_own and has_room and os.access(home, os.W_OK):
                return home
    raise WorkspaceError(
        f"there is no room for a copy of the project's files ({_megabytes(size)}) in {homes[0]} or "
        f"{homes[1]}, so the program could overwrite them for good. Nothing was run. {_WAY_OUT}"
    )


def _megabytes(size: int) -> str:
    return f"{size / 1e6:,.1f} MB"
