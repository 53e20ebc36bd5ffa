"""List the Python files, notebooks and data files under a folder."""

from __future__ import annotations

import os
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from autofix import limits
from autofix.model.configuration import DATA_SUFFIXES
from autofix.workspace.errors import cause_of
from autofix.workspace.patterns import Patterns, ignored_from_above, is_listed

FOREIGN_FOLDERS = frozenset({"__pycache__", "dist-packages", "node_modules", "site-packages"})
_BUILD_FOLDERS = ("build", "dist")
"""The folders that hold copies which the next build replaces, unless they are packages."""
ENVIRONMENT_MARKERS = frozenset({"pyvenv.cfg", "conda-meta"})

Ignores = tuple[Patterns, ...]


def is_notebook(name: str) -> bool:
    return name.lower().endswith(".ipynb")


def has_source_suffix(name: str) -> bool:
    return name.lower().endswith((".py", ".ipynb"))


@dataclass
class Listing:
    """What walks have found, by POSIX path relative to `root`."""

    root: Path
    is_excluded: Callable[[str], bool] = lambda path: False
    """Asked with absolute POSIX paths of files."""
    files: set[str] = field(default_factory=set)
    links: set[str] = field(default_factory=set)
    """Symbolic links with the name of a Python file."""
    excluded: set[str] = field(default_factory=set)
    """Files that are not to be checked, though others may import them."""
    data_files: set[str] = field(default_factory=set)
    """YAML, JSON and TOML, which may configure a program. Links are left out."""
    unlistable: dict[str, str] = field(default_factory=dict)
    """The cause, for each folder that could not be read."""

    def name_of(self, path: Path) -> str:
        return path.relative_to(self.root).as_posix()

    def add(self, folder: Path, *, recursive: bool = True) -> None:
        """Walk `folder`, leaving out what is hidden, ignored by git, installed, built or linked."""
        top = self.name_of(folder)
        # A folder that the user names is wanted, even if git ignores it.
        own = folder.as_posix() + "/"
        inherited = tuple(each for each in ignored_from_above(folder) if not each.verdict(own))
        # Strings, as pathlib would take most of the time of a large walk.
        pending = [(top, inherited)]
        while pending:
            name, ignores = pending.pop()
            try:
                subfolders = self._scan(name, ignores, is_named=name == top)
            except OSError as error:
                self.unlistable[name] = cause_of(error)
            else:
                pending += subfolders if recursive else []

    def _scan(self, folder: str, ignores: Ignores, *, is_named: bool) -> list[tuple[str, Ignores]]:
        prefix = "" if folder == "." else folder + "/"
        absolute = f"{self.root.as_posix().rstrip('/')}/{prefix}"
        with os.scandir(absolute) as scan:
            entries = {entry.name: entry for entry in scan}
        is_built = folder.rpartition("/")[2] in _BUILD_FOLDERS and "__init__.py" not in entries
        if not is_named and (is_built or not ENVIRONMENT_MARKERS.isdisjoint(entries)):
            return []
        if ".gitignore" in entries:
            own = Patterns.read(Path(absolute), Path(absolute, ".gitignore"))
            ignores = (*ignores, own) if own else ignores
        is_full = len(self.data_files) > limits.DATA_FILES
        suffixes = tuple(each for each in DATA_SUFFIXES if not (is_full and each == ".json"))
        data = [name for name in entries if name.endswith(suffixes) and name[0] != "."]
        self.data_files.update(
            prefix + name
            for name in (data if len(data) <= limits.DATA_FILES_OF_A_FOLDER else ())
            if entries[name].is_file(follow_symlinks=False)
            and not is_listed(absolute + name, ignores)
        )
        subfolders = []
        for name, entry in entries.items():
            if name.startswith("."):
                continue
            if entry.is_dir(follow_symlinks=False):
                if name not in FOREIGN_FOLDERS and not is_listed(f"{absolute}{name}/", ignores):
                    subfolders.append((prefix + name, ignores))
            elif has_source_suffix(name) and not is_listed(absolute + name, ignores):
                found = self.links if entry.is_symlink() else self.files
                (self.excluded if self.is_excluded(absolute + name) else found).add(prefix + name)
        return subfolders
