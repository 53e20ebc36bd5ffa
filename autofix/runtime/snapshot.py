"""A copy of the project's files, from which whatever a run changes is put back."""

from __future__ import annotations

import filecmp
import os
import shutil
import stat
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from autofix import limits
from autofix.runtime.inventory import Inventory, Stamp, stamp_of
from autofix.workspace.errors import cause_of

OLD, WRITTEN = "old", "written"
"""The folders for the old bytes and for the program's. Each repeats the files' absolute paths."""
_CLONE_FILE = 0x40049409
"""Linux's FICLONE, with which btrfs and XFS share a file's blocks instead of copying them."""


@dataclass
class Restoration:
    """What putting the files back came to."""

    restored: list[Path] = field(default_factory=list)
    set_aside: list[Path] = field(default_factory=list)
    """Those of which the program's version was moved away."""
    failed: dict[Path, str] = field(default_factory=dict)


@dataclass
class Snapshot:
    folder: Path
    stamps: dict[Path, Stamp] = field(default_factory=dict)
    """Of each file when it was last known to equal its copy."""

    def place_of(self, path: Path, side: str = OLD) -> Path:
        return self.folder / side / path.as_posix().replace(":", "").lstrip("/")

    def missing_from(self, inventory: Inventory) -> dict[Path, Stamp]:
        return {path: now for path, now in inventory.files.items() if self.stamps.get(path) != now}

    def update(self, inventory: Inventory) -> None:
        """Raises OSError. A copy appears under its name only once it is whole."""
        for path in self.stamps.keys() - inventory.files.keys():
            self.place_of(path).unlink(missing_ok=True)
        missing = self.missing_from(inventory)
        self.stamps = {path: now for path, now in inventory.files.items() if path not in missing}
        for path, now in missing.items():
            with suppress(FileNotFoundError):  # another program has removed it meanwhile
                _copy(path, self.place_of(path), self.folder / "partial")
                # On a coarse clock, a write in the same tick would leave the stamp as it is.
                is_settled = time.time_ns() - now.changed > limits.CLOCK_TICK_NS
                self.stamps[path] = now if is_settled else now._replace(changed=0)

    def kept(self) -> Iterator[Path]:
        """The files that have a copy, be it from `update` or from the tracer."""
        top = self.folder / OLD
        for folder, inner, names in os.walk(top):
            links = (name for name in inner if os.path.islink(os.path.join(folder, name)))
            for name in (*names, *links):
                first, *rest = Path(folder, name).relative_to(top).parts
                yield Path(f"{first}:/" if os.name == "nt" else f"/{first}", *rest)

    def is_changed(self, path: Path) -> bool:
        now, copy = stamp_of(path), self.place_of(path)
        if now is None or now == self.stamps.get(path):
            return now is None
        if stat.S_IFMT(now.mode) != stat.S_IFMT(copy.lstat().st_mode):
            return True
        if stat.S_ISLNK(now.mode):
            return os.readlink(path) != os.readlink(copy)
        filecmp.clear_cache()
        return now.mode != copy.stat().st_mode or not filecmp.cmp(path, copy, shallow=False)

    def restore(
        self, before: Inventory | None = None, after: Inventory | None = None
    ) -> Restoration:
        """With both inventories, what is new is set aside too. Nothing is deleted."""
        done = Restoration()
        new = after.new_since(before) if before and after else []
        for path in new:
            with suppress(OSError):
                self._set_aside(path, done)
        for folder in sorted(before.folders) if before else ():
            with suppress(OSError):
                self._make_folder(folder, done)
        for path in sorted(self.kept()):
            try:
                if self.is_changed(path):
                    self._put_back(path, done)
            except OSError as error:
                done.failed[path] = cause_of(error)
        return done

    def _make_folder(self, folder: Path, done: Restoration) -> None:
        """The paths are real ones, so a link or a file in a folder's place is the program's."""
        if os.path.realpath(folder) != str(folder) or not folder.is_dir():
            if folder.parent != folder:
                self._make_folder(folder.parent, done)
            if os.path.islink(folder) or not folder.is_dir():
                self._set_aside(folder, done)
                folder.mkdir()

    def _put_back(self, path: Path, done: Restoration) -> None:
        self._make_folder(path.parent, done)
        self._set_aside(path, done)
        _copy(self.place_of(path), path, path.with_name(f".autofix-{os.getpid()}-back.tmp"))
        done.restored.append(path)

    def _set_aside(self, path: Path, done: Restoration) -> None:
        """It may be no work of the program's, but an edit that the user made meanwhile."""
        if not os.path.lexists(path):
            return
        if path.is_dir() and not path.is_symlink() and not any(path.iterdir()):
            path.rmdir()
            return
        sides = (f"{WRITTEN}-{n}" for n in range(1, 1 << 30))
        target = next(each for side in sides if _is_free(each := self.place_of(path, side)))
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.move(path, target)
        done.set_aside.append(path)

    def discard(self) -> bool:
        """Remove the copies that equal their files. Returns whether any other is left."""
        for path in list(self.kept()):
            with suppress(OSError):
                if not self.is_changed(path):
                    self.place_of(path).unlink()
        for folder, _, _ in os.walk(self.folder / OLD, topdown=False):
            with suppress(OSError):
                os.rmdir(folder)
        with suppress(OSError):
            (self.folder / "partial").unlink(missing_ok=True)
            self.folder.rmdir()
        return (self.folder / OLD).exists()


def _is_free(path: Path) -> bool:
    above = (each for each in path.parents if os.path.lexists(each))
    nearest = next(above)
    is_blocked = not nearest.is_dir() or os.path.realpath(nearest) != str(nearest)
    return not os.path.lexists(path) and not is_blocked


def _copy(source: Path, target: Path, partial: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    partial.unlink(missing_ok=True)
    try:
        if source.is_symlink() or not _clone(source, partial):
            shutil.copyfile(source, partial, follow_symlinks=False)
        shutil.copystat(source, partial, follow_symlinks=False)
        with suppress(OSError, AttributeError):
            status = source.lstat()
            os.lchown(partial, status.st_uid, status.st_gid)
        os.replace(partial, target)
    finally:
        partial.unlink(missing_ok=True)


def _clone(source: Path, target: Path) -> bool:
    if sys.platform != "linux" or source.stat().st_size < limits.LARGEST_COPY:
        return False
    import fcntl

    with suppress(OSError), source.open("rb") as old, target.open("wb") as new:
        fcntl.ioctl(new, _CLONE_FILE, old.fileno())
        return True
    return False
