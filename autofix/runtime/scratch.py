"""The scratch folder of a run that the user did not type: the code, and links to all else.

The project stands in it under its own absolute path, and each folder above it links to its real
neighbours. So `../data` means what it did, while new files stay in the scratch folder:

    SCRATCH/home/me/data              ->  /home/me/data
    SCRATCH/home/me/project/train.py      a copy, or the version under test
    SCRATCH/home/me/project/images    ->  /home/me/project/images
"""

from __future__ import annotations

import os
import re
import shutil
import sys
from collections import deque
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from autofix.runtime import bounds
from autofix.runtime.tracer.journal import below
from autofix.workspace.discovery import has_source_suffix
from autofix.workspace.patterns import Patterns

_REPOSITORIES = frozenset({".git", ".hg"})
_LEFT_OUT = frozenset({"__pycache__", ".autofix"})


@dataclass
class ScratchFolder:
    top: Path
    root: Path
    """The project's real folder."""
    hidden: Collection[Path] = ()
    """What earlier runs have made, and this one must not find."""
    unprotected: Patterns | None = None
    _spare_entries: int = bounds.SCRATCH_ENTRIES
    _spare_bytes: int = bounds.SCRATCH_BYTES

    def twin(self, path: Path) -> Path:
        return Path(below(str(self.top), str(path)))

    def fill(self, code: Iterable[Path], contents: Mapping[str, bytes | None]) -> None:
        """The folders above `code` are never linked. `contents` replaces files; None removes."""
        paths = (*code, *(self.root / name for name in ("_", *contents)))
        needed = {above for folder in {p.parent for p in paths} for above in (folder / "_").parents}
        written = {above for path in self.hidden for above in path.parents}
        pending = deque([Path(self.root.anchor)])
        while pending:
            self.twin(folder := pending.popleft()).mkdir(parents=True)
            # A folder that cannot be listed may still be passed through.
            names = _names(folder)
            for name in [p.name for p in needed if p.parent == folder] if names is None else names:
                path = folder / name
                if path not in needed and (name in _LEFT_OUT or path in self.hidden):
                    continue
                is_inside = path.is_relative_to(self.root)
                if path not in needed and path not in written and not is_inside:
                    _link(self.twin(path), path)
                elif not os.path.isdir(path) or os.path.islink(path):
                    self._add_file(path)
                elif path in needed or self._is_small(path, is_written=path in written):
                    pending.append(path)
                else:
                    _link(self.twin(path), path)
        for name, content in contents.items():
            _replace(self.twin(self.root), name, content)

    def _is_small(self, folder: Path, *, is_written: bool) -> bool:
        """A small folder is made anew, so that a shell's writes to it stay in the scratch folder.

        Of one that holds hidden files only its own entries count, as its subfolders can be linked.
        """
        if folder.name in _REPOSITORIES or self._is_unprotected(f"{folder.as_posix()}/"):
            return False
        most = bounds.SCRATCH_ENTRIES if is_written else bounds.SMALL_FOLDER_ENTRIES
        pending, count = [str(folder)], 0
        try:
            while pending and count <= most:
                with os.scandir(pending.pop()) as scan:
                    entries = list(islice(scan, most + 1))
                count += len(entries)
                if not is_written:
                    pending += (each.path for each in entries if each.is_dir(follow_symlinks=False))
        except OSError:
            return False
        return count <= most and (is_written or count <= self._spare_entries)

    def _add_file(self, path: Path) -> None:
        self._spare_entries -= 1
        if os.path.islink(path):
            real = Path(os.path.realpath(path))
            _link(
                self.twin(path), real, self.twin(real) if real.is_relative_to(self.root) else real
            )
        elif self._is_worth_copying(path):
            shutil.copy2(path, self.twin(path))
        else:
            _link(self.twin(path), path)

    def _is_worth_copying(self, path: Path) -> bool:
        if not os.path.isfile(path) or not os.access(path, os.R_OK):
            return False
        if has_source_suffix(path.name):
            return True
        size = path.stat().st_size
        is_small = size <= min(self._spare_bytes, bounds.SMALL_FILE_BYTES)
        if not is_small or self._spare_entries < 0 or self._is_unprotected(path.as_posix()):
            return False
        self._spare_bytes -= size
        return True

    def _is_unprotected(self, path: str) -> bool:
        return bool(self.unprotected and self.unprotected.verdict(path))


def _names(folder: Path) -> list[str] | None:
    with suppress(OSError):
        return os.listdir(folder)
    return None


def _link(link: Path, original: Path, target: Path | None = None) -> None:
    """Windows allows symbolic links only to some users. `target` is the original's twin."""
    is_folder = sys.platform == "win32" and os.path.isdir(original)
    try:
        link.symlink_to(target or original, target_is_directory=is_folder)
    except OSError:
        with suppress(OSError):
            if sys.platform == "win32" and is_folder:
                import _winapi

                _winapi.CreateJunction(str(original), str(link))
            else:
                shutil.copy2(original, link)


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
