"""Which files and folders a project has at one moment."""

from __future__ import annotations

import os
import stat
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from autofix import limits
from autofix.runtime.scratch import is_foreign
from autofix.workspace.state_folder import STATE_FOLDER


class Stamp(NamedTuple):
    """It differs once a file has been written or replaced."""

    mode: int
    size: int
    inode: int
    modified: int
    changed: int


def stamp_of(path: Path) -> Stamp | None:
    try:
        found = path.lstat()
    except (FileNotFoundError, NotADirectoryError):
        return None
    return Stamp(found.st_mode, found.st_size, found.st_ino, found.st_mtime_ns, found.st_ctime_ns)


@dataclass
class Inventory:
    """By real paths."""

    root: Path
    files: dict[Path, Stamp] = field(default_factory=dict)
    """Regular files and links."""
    folders: set[Path] = field(default_factory=set)
    others: set[Path] = field(default_factory=set)
    """What is there and was passed over."""
    bulky_links: list[Path] = field(default_factory=list)
    """Links to folders outside the project that were too large to take in."""

    @classmethod
    def take(cls, root: Path, is_left_out: Callable[[str], bool]) -> Inventory:
        """`is_left_out` is given absolute POSIX paths, a folder's with a final slash."""
        found = cls(root)
        found._add(root, is_left_out)
        for link in [path for path, now in found.files.items() if stat.S_ISLNK(now.mode)]:
            real, behind = Path(os.path.realpath(link)), cls(root)
            if real.is_relative_to(root) or root.is_relative_to(real):
                continue
            if behind._add(real, is_left_out, is_bounded=real.is_dir()):
                found.files |= behind.files
            else:
                found.bulky_links.append(link)
        return found

    def _add(
        self, top: Path, is_left_out: Callable[[str], bool], *, is_bounded: bool = False
    ) -> bool:
        """False if it has given up."""
        pending, size = [top], 0
        while pending:
            if (now := stamp_of(path := pending.pop())) is None:
                continue
            is_folder = stat.S_ISDIR(now.mode)
            is_readable = stat.S_ISLNK(now.mode) or os.access(path, os.R_OK)
            names = os.listdir(path) if is_folder and is_readable else []
            is_own = path.name not in ("__pycache__", STATE_FOLDER) and not is_foreign(path, names)
            is_wanted = is_own and not is_left_out(path.as_posix() + "/" * is_folder)
            if is_folder and is_readable and (is_wanted or path == self.root):
                self.folders.add(path)
                pending += (path / name for name in names)
            elif is_wanted and is_readable and (stat.S_ISREG(now.mode) or stat.S_ISLNK(now.mode)):
                self.files[path], size = now, size + now.size
            else:
                self.others.add(path)
            is_large = size > limits.COPIED_BYTES or len(self.files) > limits.COPIED_DATA_FILES
            if is_bounded and is_large:
                return False
        return True

    def new_since(self, before: Inventory) -> list[Path]:
        """The outermost files and folders in the project that were not there."""
        new = {*self.files, *self.folders} - {*before.files, *before.folders, *before.others}
        return sorted(each for each in new if each.parent in before.folders)
