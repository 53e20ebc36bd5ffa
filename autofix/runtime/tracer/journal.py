"""The journal of the files that a run's processes change, with copies of their old bytes.

Every traced process appends to one file, and reads the others' records before it adds its own.
A change is recorded before it is made. When a program saves `last.pt` twice, the records are:

    begin   last.pt   with a copy of the old file
    finish  last.pt   with a fingerprint of what was written
    begin   last.pt
    finish  last.pt   with another fingerprint

If the file then matches neither fingerprint, a writer outside the run has been at it since.
autofix reads the same journal after the run, so this module needs none of the tracer's settings.
"""

from __future__ import annotations

import hashlib
import io
import json
import os
import shutil
import stat
from contextlib import suppress
from typing import Any, NamedTuple

_SAMPLE_BYTES = 1 << 16


class OldFile(NamedTuple):
    """A file, link or folder as it was before the run changed it."""

    copy: str
    """The path of the copy. A folder has none."""
    size: int
    inode: list[int]
    """The device, the inode and the number of hard links."""
    fingerprint: str


class FileHistory:
    """What the run has done to one path."""

    def __init__(self) -> None:
        self.old: OldFile | None = None
        """The file as it was before the run, or None if the run has made it."""
        self.spare_copies: list[str] = []
        """Copies of versions that are not to be put back, though they may be someone's work."""
        self.begun = self.unfinished = 0
        """How many changes have begun, and how many of them have not been seen to end."""
        self.appended: int | None = 0
        """How many bytes the run has appended. None once it has changed the file otherwise."""
        self.fingerprints: set[str] = set()

    def has_other_writer(self, path: str) -> bool:
        """Whether the file holds bytes that the run is known not to have written."""
        if not os.path.isfile(path):
            return False
        if self.appended is not None:
            return os.path.getsize(path) != (self.old.size if self.old else 0) + self.appended
        return not self.unfinished and fingerprint(path) not in self.fingerprints


class Journal:
    def __init__(self, folder: str) -> None:
        self.folder = folder
        self.files: dict[str, FileHistory] = {}
        """Each changed file's history by its real path, in the order of the first changes."""
        self.refused: dict[str, str] = {}
        """The paths that the program was not allowed to change, each with the cause."""
        self._path = os.path.join(folder, "journal")
        self._position = 0

    def catch_up(self) -> None:
        with suppress(FileNotFoundError), io.FileIO(self._path) as file:
            file.seek(self._position)
            text = file.readall()
            text = text[: text.rfind(b"\n") + 1]
            self._position += len(text)
            for line in text.splitlines():
                with suppress(ValueError):  # A full disk may leave half a record.
                    self._replay(json.loads(line))

    def add(self, event: str, path: str, **fields: object) -> None:
        """Raises OSError unless the whole record was written."""
        # The first line break ends whatever a failed write has left.
        line = b"\n%s\n" % json.dumps({"event": event, "path": path, **fields}).encode()
        with io.FileIO(self._path, "a") as file:
            if file.write(line) != len(line):
                raise OSError("the disk is full")

    def _replay(self, record: dict[str, Any]) -> None:
        event, path = record["event"], record["path"]
        if event == "refuse":
            self.refused[path] = record["cause"]
            return
        history = self.files.setdefault(path, FileHistory())
        if event == "begin":
            # Of two processes that copy a file at once, only the first has seen it unchanged.
            if "old" in record and record["after"] == history.begun:
                _start_anew(history, record)
            history.begun += 1
            history.unfinished += 1
            history.appended = history.appended if record["is_append"] else None
        elif event == "finish":
            history.unfinished -= 1
            history.fingerprints.add(record["fingerprint"])
        elif history.appended is not None:
            history.appended += record["size"]

    def keep(self, path: str) -> OldFile | None:
        """Copies what is at `path`, if anything is. Raises OSError if that fails."""
        try:
            status = os.lstat(path)
        except (FileNotFoundError, NotADirectoryError):
            return None
        inode = [status.st_dev, status.st_ino, status.st_nlink]
        if stat.S_ISDIR(status.st_mode):
            return OldFile("", 0, inode, "")
        copy = self.free_place(f"old-{os.getpid()}", path)
        os.makedirs(os.path.dirname(copy), exist_ok=True)
        try:
            copy_file(path, copy)
        except OSError:
            with suppress(OSError):
                os.remove(copy)
            if not os.path.lexists(path):  # Another process has just removed the file.
                return None
            raise
        return OldFile(copy, os.lstat(copy).st_size, inode, fingerprint(copy))

    def free_place(self, side: str, path: str) -> str:
        """An unused path in the run's folder that ends like `path`, so that people can find it."""
        number = 0
        while True:
            number += 1
            place = nearest = below(os.path.join(self.folder, f"{side}-{number}"), path)
            while not os.path.lexists(nearest):
                nearest = os.path.dirname(nearest)
            is_plain_folder = os.path.isdir(nearest) and os.path.realpath(nearest) == nearest
            if nearest != place and is_plain_folder:
                return place


def _start_anew(history: FileHistory, record: dict[str, Any]) -> None:
    """A later copy holds another writer's version, which is then the one to put back."""
    old = record["old"] and OldFile(*record["old"])
    spare, history.old = (old, None) if record["is_spare"] else (history.old, old)
    history.spare_copies += [spare.copy] if spare and spare.copy else []
    history.appended = 0 if history.old is old else None
    history.fingerprints = {old.fingerprint} if old else set()


def below(folder: str, path: str) -> str:
    """The absolute `path`, repeated inside `folder`."""
    drive, rest = os.path.splitdrive(path)
    return os.path.normpath(os.sep.join([folder, drive.replace(":", ""), rest]))


def copy_file(source: str, target: str) -> None:
    """Copies a file or a link, with as much of its owner, mode and times as the disk takes."""
    shutil.copyfile(source, target, follow_symlinks=False)
    with suppress(OSError, AttributeError):
        status = os.lstat(source)
        os.lchown(target, status.st_uid, status.st_gid)
    with suppress(OSError):
        shutil.copystat(source, target, follow_symlinks=False)


def fingerprint(path: str) -> str:
    """A digest of a file's size and its two ends, since network disks change time stamps late."""
    with suppress(OSError):
        if stat.S_ISREG(os.lstat(path).st_mode):
            with io.FileIO(path) as file:
                head, size = file.read(_SAMPLE_BYTES), file.seek(0, os.SEEK_END)
                file.seek(max(size - _SAMPLE_BYTES, 0))
                return f"{size}:{hashlib.sha256(head + file.read(_SAMPLE_BYTES)).hexdigest()[:24]}"
    return ""
