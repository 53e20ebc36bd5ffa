"""Where a project's packages are installed. Nothing there is imported, run or written."""

from __future__ import annotations

import os
import re
import stat
import sysconfig
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

from autofix.workspace.encoding import decode
from autofix.workspace.errors import WorkspaceError
from autofix.workspace.settings import Configuration
from autofix.workspace.texts import LARGEST_SOURCE_MB

_ADDED_FOLDER = re.compile(r"""import site\s*;\s*site\.addsitedir\(r?(["'])([^"']+)\1\)""")


class SiteFolders:
    """Each package is taken whole from the first folder that has it, as Python takes it."""

    def __init__(self, prefixes: list[Path]) -> None:
        self._prefixes = prefixes
        self._homes: dict[str, Path | None] = {}
        self._stamps: dict[str, str] = {}
        self._texts: dict[str, str] = {}

    @cached_property
    def _folders(self) -> list[Path]:
        sites = [site for prefix in self._prefixes for site in _sites_of(prefix)]
        return list(dict.fromkeys(each for site in sites for each in (site, *_added_to(site))))

    def _place(self, path: str) -> Path | None:
        parts = path.removesuffix(".py").split("/")
        if not all(part.isidentifier() for part in parts):
            return None
        if (package := parts[0]) not in self._homes:
            marks = (f"{package}/__init__.py", f"{package}.py"), (package,)
            homes = (
                folder
                for names in marks
                for folder in self._folders
                if any(os.path.exists(folder / name) for name in names)
            )
            self._homes[package] = next(homes, None)
        home = self._homes[package]
        return home and home / path

    def stamp(self, path: str) -> str:
        if path not in self._stamps:
            place = self._place(path)
            self._stamps[path] = _stamp(place) if place else ""
        return self._stamps[path]

    def text(self, path: str) -> str:
        if path not in self._texts:
            place = self._place(path)
            self._texts[path] = _text(place) if place and self.stamp(path) else ""
        return self._texts[path]

    def entries(self, folder: str) -> list[str]:
        place = self._place(folder)
        names = _listing(place) if place else []
        return [n for n in names if n.removesuffix(".py").isidentifier() and n != "__pycache__"]


def environment_of(root: Path, configuration: Configuration) -> SiteFolders:
    """The setting, or else the active environment, the project's `.venv`, and our own."""
    chosen = configuration.at(str(root)).environment
    if chosen is not None:
        return SiteFolders([chosen] if chosen else [])
    active, conda = (os.environ.get(name) for name in ("VIRTUAL_ENV", "CONDA_PREFIX"))
    local = (folder / ".venv" for folder in (root, *root.parents))
    nearest = next((each for each in local if os.path.isfile(each / "pyvenv.cfg")), None)
    found = active, nearest, conda, sysconfig.get_path("purelib")
    return SiteFolders([Path(each) for each in found if each])


def _sites_of(prefix: Path) -> Iterator[Path]:
    """An environment's folders of packages. Any other folder is taken to be one itself."""
    own = _site_packages(prefix)
    yield from own or [prefix]
    lines = _text(prefix / "pyvenv.cfg").splitlines()
    settings = {key.strip(): value.strip() for key, _, value in (e.partition("=") for e in lines)}
    if settings.get("include-system-site-packages") == "true" and "home" in settings:
        home = Path(settings["home"])
        yield from _site_packages(home) or _site_packages(home.parent)


def _site_packages(prefix: Path) -> list[Path]:
    versions = [prefix / "lib" / name for name in _listing(prefix / "lib") if name[:2] == "py"]
    folders = (each / "site-packages" for each in (*versions, prefix / "Lib"))
    return [each for each in folders if os.path.isdir(each)]


def _added_to(site: Path) -> Iterator[Path]:
    """The folders that a site's `.pth` files name, as those of editable installs do."""
    for name in (each for each in _listing(site) if each.endswith(".pth")):
        for line in map(str.strip, _text(site / name).splitlines()):
            added = _ADDED_FOLDER.fullmatch(line)
            if line and os.path.isdir(folder := site / (added[2] if added else line)):
                yield folder


def _listing(folder: Path) -> list[str]:
    try:
        return sorted(os.listdir(folder))
    except (OSError, ValueError):
        return []


def _stamp(path: Path) -> str:
    try:
        status = path.stat()
    except (OSError, ValueError):
        return ""
    if stat.S_ISDIR(status.st_mode):
        return f"{path}\0{[name for name in _listing(path) if name != '__pycache__']}"
    # Some installers give every file one modification time, but none can set that of its status.
    return f"{path}\0{status.st_size}\0{status.st_mtime_ns}\0{status.st_ctime_ns}"


def _text(path: Path) -> str:
    """A file that cannot be read counts as empty."""
    try:
        status = path.stat()
        is_plain = stat.S_ISREG(status.st_mode) and status.st_size <= LARGEST_SOURCE_MB * 1_000_000
        return decode(path.read_bytes()).text if is_plain else ""
    except (OSError, ValueError, WorkspaceError):
        return ""
