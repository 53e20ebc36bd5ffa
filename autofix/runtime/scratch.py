"""A copy of the project, with other texts in some files."""

from __future__ import annotations

import os
import re
import shutil
import sys
from collections.abc import Mapping
from pathlib import Path

from autofix import limits

_LINKED_NAMES = frozenset({".git", ".hg", "node_modules", "site-packages", "dist-packages"})
_ENVIRONMENT_MARKERS = frozenset({"pyvenv.cfg", "conda-meta"})
_LEFT_OUT = frozenset({"__pycache__", ".autofix"})


def copy_project(root: Path, copy: Path, contents: Mapping[str, bytes | None]) -> None:
    """`contents` replaces files, or with None removes them. Bulky data is linked, not copied."""
    needed = {root / folder for name in contents for folder in Path(name).parents}
    budget, pending = limits.COPIED_BYTES, [root]
    while pending:
        folder = pending.pop()
        target = copy / folder.relative_to(root)
        entries = _entries(folder)
        if entries is None or (
            folder != root and folder not in needed and _is_bulk(folder, entries)
        ):
            _link(target, folder)
            continue
        target.mkdir(parents=True)
        for entry in entries:
            path, twin = Path(entry.path), target / entry.name
            if entry.name in _LEFT_OUT or copy.is_relative_to(path):
                continue
            if entry.is_symlink():
                real = Path(os.path.realpath(path))
                _link(
                    twin, real, copy / real.relative_to(root) if real.is_relative_to(root) else real
                )
            elif entry.is_dir():
                pending.append(path)
            elif _is_worth_copying(entry, budget):
                budget -= entry.stat().st_size
                shutil.copy2(path, twin)
            else:
                _link(twin, path)
    for name, content in contents.items():
        _replace(copy, name, content)


def _link(link: Path, original: Path, target: Path | None = None) -> None:
    """Windows allows symbolic links only to some users. `target` is the original's twin."""
    try:
        link.symlink_to(target or original, target_is_directory=original.is_dir())
    except OSError:
        if original.is_file():
            shutil.copy2(original, link)
        elif sys.platform == "win32" and original.is_dir():
            import _winapi

            _winapi.CreateJunction(str(original), str(link))
        elif original.is_dir() and original.name not in _LINKED_NAMES:
            shutil.copytree(original, link)


def _entries(folder: Path) -> list[os.DirEntry[str]] | None:
    try:
        with os.scandir(folder) as scan:
            return list(scan)
    except OSError:
        return None


def is_foreign(folder: Path, names: list[str]) -> bool:
    """A repository's own data, or an environment. `names` are those in the folder."""
    return folder.name in _LINKED_NAMES or not _ENVIRONMENT_MARKERS.isdisjoint(names)


def _is_bulk(folder: Path, entries: list[os.DirEntry[str]]) -> bool:
    names = [entry.name for entry in entries]
    if is_foreign(folder, names):
        return True
    return len(names) > limits.COPIED_DATA_FILES and not any(name.endswith(".py") for name in names)


def _is_worth_copying(entry: os.DirEntry[str], budget: int) -> bool:
    if not entry.is_file() or not os.access(entry.path, os.R_OK):
        return False
    return entry.name.endswith(".py") or entry.stat().st_size <= min(budget, limits.LARGEST_COPY)


def _replace(copy: Path, name: str, content: bytes | None) -> None:
    path = copy / name
    if not Path(os.path.realpath(path.parent)).is_relative_to(copy):
        return  # It lies behind a link, so writing would change a file of the user's.
    mode = path.stat().st_mode if path.is_file() else None
    path.unlink(missing_ok=True)
    if content is not None:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
        if mode is not None:
            path.chmod(mode)


def redirected(argument: str, root: Path, copy: Path, folder: Path) -> str:
    """The argument, with paths into the project leading into the copy instead.

    `folder` is where the user's command starts.
    """
    key, equals, value = argument.rpartition("=")
    if value and not any(character.isspace() for character in value):
        is_relative_outside = not folder.is_relative_to(root) or ".." in Path(value).parts
        is_path = os.path.lexists(folder / value)
        if os.path.isabs(value) or (is_relative_outside and is_path):
            # An environment's `python` is a link that must not be resolved.
            path = folder / value
            real = path.resolve() if os.path.isdir(path) else path.parent.resolve() / path.name
            if not real.is_relative_to(root):
                return argument if os.path.isabs(value) else f"{key}{equals}{real}"
            return f"{key}{equals}{copy / real.relative_to(root)}"
    whole_name = rf"(?<![\w./-]){re.escape(str(root))}(?![\w.-])"
    return re.sub(whole_name, lambda _: str(copy), argument)
