"""List the Python files under a folder."""

from __future__ import annotations

import os
from dataclasses import dataclass, field
from pathlib import Path

from autofix.workspace.errors import cause_of

_FOREIGN_FOLDERS = frozenset({"__pycache__", "dist-packages", "node_modules", "site-packages"})
_ENVIRONMENT_MARKERS = frozenset({"pyvenv.cfg", "conda-meta"})


@dataclass
class Listing:
    """What walks have found, by POSIX path relative to `root`."""

    root: Path
    files: set[str] = field(default_factory=set)
    links: set[str] = field(default_factory=set)
    """Symbolic links with the name of a Python file."""
    unlistable: dict[str, str] = field(default_factory=dict)
    """The cause, for each folder that could not be read."""

    def name_of(self, path: Path) -> str:
        return path.relative_to(self.root).as_posix()

    def add(self, folder: Path, *, recursive: bool = True) -> None:
        """Walk `folder`, leaving out hidden folders, installed packages and linked folders."""
        top = self.name_of(folder)
        # Strings, as pathlib would take most of the time of a large walk.
        pending = [top]
        while pending:
            name = pending.pop()
            try:
                subfolders = self._scan(name, is_named=name == top)
            except OSError as error:
                self.unlistable[name] = cause_of(error)
            else:
                pending += subfolders if recursive else []

    def _scan(self, folder: str, *, is_named: bool) -> list[str]:
        with os.scandir(os.path.join(self.root, folder)) as scan:
            entries = list(scan)
        if not is_named and any(entry.name in _ENVIRONMENT_MARKERS for entry in entries):
            return []
        prefix = "" if folder == "." else folder + "/"
        subfolders = []
        for entry in entries:
            if entry.name.startswith("."):
                continue
            if entry.is_dir(follow_symlinks=False):
                if entry.name not in _FOREIGN_FOLDERS:
                    subfolders.append(prefix + entry.name)
            elif entry.name.endswith(".py"):
                (self.links if entry.is_symlink() else self.files).add(prefix + entry.name)
        return subfolders
