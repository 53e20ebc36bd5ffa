"""Find the project around a path, so that its imports can be followed."""

from __future__ import annotations

import os
from dataclasses import dataclass
from pathlib import Path

_TEMPORARY_FOLDERS = ("/tmp", "/var/tmp")
_TEMPORARY_FOLDER_VARIABLES = ("TMPDIR", "TEMP", "TMP")


@dataclass(frozen=True)
class Root:
    """A project's files are those directly in `folder`, and all those under `tree`."""

    folder: Path
    tree: Path | None


def find_root(path: Path) -> Root:
    """The nearest marked folder, else the one that holds the top package, else the path's own.

    `path` is absolute and resolved.
    """
    start = path if path.is_dir() else path.parent
    shared = _shared_folders()
    for folder in (start, *start.parents):
        # A home folder under git, or a stray setup.py in /tmp, does not make one project of it.
        if folder in shared:
            break
        if is_marked(folder):
            return Root(folder, folder)

    folder, top_package = start, None
    while folder not in shared and _is_package(folder):
        folder, top_package = folder.parent, folder
    if top_package is not None:
        return Root(folder, top_package)
    return Root(start, None if start in shared and start != path else start)


def is_marked(folder: Path) -> bool:
    if os.path.exists(folder / ".git") or os.path.isfile(folder / "pyproject.toml"):
        return True
    # Inside a package, setup.py is an ordinary module or builds one extension.
    return os.path.isfile(folder / "setup.py") and not _is_package(folder)


def _is_package(folder: Path) -> bool:
    return folder.name.isidentifier() and os.path.isfile(folder / "__init__.py")


def _shared_folders() -> set[Path]:
    """Folders that hold many unrelated things, and are walked only when the user names them."""
    names = [os.path.expanduser("~"), *_TEMPORARY_FOLDERS]
    names += filter(None, map(os.environ.get, _TEMPORARY_FOLDER_VARIABLES))
    folders = [Path(os.path.realpath(name)) for name in names]
    return {shared for folder in folders for shared in (folder, *folder.parents)}
