"""The file that keeps a project's analysis between runs. No failure here may disturb a run."""

from __future__ import annotations

import os
import stat
import sys
from collections.abc import Iterator
from contextlib import suppress
from hashlib import blake2b
from importlib.util import find_spec
from pathlib import Path

from autofix import __version__
from autofix.workspace.project_files import ProjectFiles
from autofix.workspace.roots import is_marked
from autofix.workspace.state_folder import STATE_FOLDER, state_folder

_NAME = "cache"
_PACKAGE = Path(__file__).resolve().parents[1]
_SMALL = 50_000
"""A file of fewer characters counts as small."""


class CacheFile:
    """The engine's `Cache`. What it saves reaches the disk at `commit`."""

    def __init__(self, project: ProjectFiles) -> None:
        self._project = project
        self._folder = project.root / STATE_FOLDER
        # Taken now, so that an upgrade during the run cannot vouch for the old tool's results.
        self._tool = _tool_stamp()
        self._pending: bytes | None = None

    def load(self) -> bytes | None:
        path = self._folder / _NAME
        with suppress(OSError):
            # A link may lead anywhere, and reading a pipe might never end.
            if not self._folder.is_symlink() and stat.S_ISREG(path.lstat().st_mode):
                key = self._key()
                with open(path, "rb") as file:
                    if file.read(len(key)) == key:
                        return file.read()
        return None

    def save(self, data: bytes) -> None:
        self._pending = data

    def commit(self, *, has_entries: bool) -> None:
        with suppress(OSError):
            if self._pending is None:
                return
            if self._folder.exists() or (has_entries and not _is_stray_file(self._project)):
                state_folder(self._project.root)
                _replace(self._folder / _NAME, self._key() + self._pending)

    def _key(self) -> bytes:
        """No clone or archive can choose an inode or a ctime, so a shipped cache never matches."""
        born = (self._folder / ".gitignore").lstat().st_ctime_ns
        parts = self._tool, str(self._folder), self._folder.lstat().st_ino, born
        return blake2b(ascii(parts).encode(), digest_size=16).hexdigest().encode() + b"\n"


def _is_stray_file(project: ProjectFiles) -> bool:
    """Whether the project is one small, unmarked file, which is not worth a cache folder."""
    return (
        len(project.targets) == 1
        and len(project.sources[project.targets[0]]) < _SMALL
        and not is_marked(project.root)
    )


def _replace(path: Path, content: bytes) -> None:
    """Replace a file without fsync. The engine's checksum tells one that was left short."""
    temporary = path.with_name(f"{path.name}-{os.urandom(8).hex()}.tmp")
    try:
        # It quotes the sources, which others may not be allowed to read.
        with open(temporary, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            file.write(content)
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def _tool_stamp() -> str:
    """The version alone would miss an edit to a checkout, or an install from another commit."""
    rules = find_spec("autofix_rules")
    folders = [_PACKAGE, *map(Path, (rules and rules.submodule_search_locations) or ())]
    files = [stamp for folder in folders for stamp in _stamps(folder)]
    return repr((__version__, sys.version, sorted(files)))


def _stamps(folder: Path) -> Iterator[tuple[str, int, int]]:
    with suppress(OSError), os.scandir(folder) as entries:
        for entry in entries:
            if not entry.is_dir():
                status = entry.stat()
                yield entry.path, status.st_size, status.st_mtime_ns
            elif entry.name != "__pycache__":
                yield from _stamps(Path(entry.path))
