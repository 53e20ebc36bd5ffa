"""Which files the server checks, and what it checks along with each."""

from __future__ import annotations

import os
from collections.abc import Collection
from itertools import takewhile
from pathlib import Path

from pygls.uris import to_fs_path, uri_scheme

from autofix.workspace.discovery import ENVIRONMENT_MARKERS, FOREIGN_FOLDERS
from autofix.workspace.roots import find_root, is_marked

_STANDARD_LIBRARY = ("os.py", "encodings")


def path_of(uri: str) -> Path | None:
    name = to_fs_path(uri) if uri_scheme(uri) == "file" else None
    return Path(name) if name else None


def resolved(path: Path) -> Path:
    return Path(os.path.realpath(path))


def scope_of(path: Path, folders: Collection[Path]) -> Path | None:
    """The part of the file's project that lies in the workspace folders, or else the file alone.

    None for an installed file, and for one outside the folders: "go to definition" opens those,
    and a check of their whole library would hold up the user's own files for minutes.
    """
    real = resolved(path)
    top = min((each for each in map(resolved, folders) if real.is_relative_to(each)), default=None)
    is_outside = folders and top is None and not any(map(path.is_relative_to, folders))
    if is_outside or is_installed(real, top):
        return None
    tree = find_root(real).tree
    scope = tree if tree is not None and tree.is_dir() else real
    return top if top is not None and top.is_relative_to(scope) else scope


def is_installed(path: Path, top: Path | None = None) -> bool:
    """An environment's marker at or above a project's root, or `top`, does not count."""
    inner = takewhile(lambda folder: folder != top and not is_marked(folder), path.parents)
    return any(
        folder.name in FOREIGN_FOLDERS
        or all(os.path.exists(folder / name) for name in _STANDARD_LIBRARY)
        for folder in path.parents
    ) or any(os.path.exists(folder / name) for folder in inner for name in ENVIRONMENT_MARKERS)
