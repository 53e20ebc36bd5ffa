"""The source of the packages that are installed beside a project. It is only ever read."""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import lru_cache
from typing import Protocol

from autofix import limits
from autofix.index.packages import may_be_read
from autofix.syntax.parsing import UnparsableError
from autofix.syntax.source import Source

_IMPORTS_TORCH = re.compile(r"^\s*(?:import|from) torch\b", re.MULTILINE)


class Environment(Protocol):
    """Folders of installed packages, laid over each other. A path is slashed and relative."""

    def stamp(self, path: str) -> str:
        """A text that changes with the file or the folder's listing. It is empty if absent."""

    def text(self, path: str) -> str: ...

    def entries(self, folder: str) -> list[str]:
        """The names of the folder's Python files and folders."""


class NoEnvironment:
    def stamp(self, path: str) -> str:
        return ""

    def text(self, path: str) -> str:
        return ""

    def entries(self, folder: str) -> list[str]:
        return []


class InstalledPackages:
    """The modules of the installed packages, by their dotted names."""

    def __init__(self, environment: Environment, note: Callable[[str], None]) -> None:
        self.environment = environment
        self._note = note
        """A callback that is told each path which an answer depends on."""
        self._torch_users: dict[str, tuple[bool, list[str]]] = {}
        self.asked: set[str] = set()
        """The paths that this process has asked about."""

    def _has(self, path: str) -> bool:
        self._note(path)
        self.asked.add(path)
        return bool(self.environment.stamp(path))

    def _file(self, module: str) -> str | None:
        stem = module.replace(".", "/")
        return next(filter(self._has, (f"{stem}/__init__.py", f"{stem}.py")), None)

    def has(self, module: str) -> bool:
        return self._file(module) is not None or self._has(module.replace(".", "/"))

    def may_hold_layers(self, dotted: str) -> bool:
        """Whether a module, or a name in one, is from a package that can be read and uses torch."""
        return may_be_read(dotted) and self._uses_torch(dotted.partition(".")[0])

    def is_readable(self, module: str) -> bool:
        return self.may_hold_layers(module) and self.has(module)

    def _uses_torch(self, package: str) -> bool:
        if package not in self._torch_users:
            self._torch_users[package] = self._seek_torch(package)
        answer, paths = self._torch_users[package]
        for path in paths:
            self._note(path)
        return answer

    def _seek_torch(self, package: str) -> tuple[bool, list[str]]:
        """Whether a package imports torch, with the paths whose change may alter the answer."""
        roots = [package, f"{package}.py"]
        pending = [*filter(self._has, roots)]
        for count, path in enumerate(pending):
            if count > limits.FILES_SEARCHED_FOR_TORCH:
                break
            if not path.endswith(".py"):
                pending += [f"{path}/{name}" for name in self.environment.entries(path)]
            elif _IMPORTS_TORCH.search(self.environment.text(path)):
                return True, roots
        return False, roots

    def text(self, module: str) -> str:
        path = self._file(module)
        return self.environment.text(path) if path else ""

    def source(self, module: str) -> Source | None:
        path = self._file(module)
        return _parsed(path, self.environment.text(path)) if path else None


@lru_cache(limits.INSTALLED_TREES)
def _parsed(path: str, text: str) -> Source | None:
    try:
        return Source(f"<{path}>", text, is_installed=True)
    except UnparsableError:
        return None


def file_name(source: Source) -> str:
    """An installed file's path within its environment."""
    return source.path[1:-1]


def absolute_name(importer: Source, dotted: str | None, level: int) -> str:
    """The module that an import in an installed file names."""
    above = file_name(importer).split("/")[:-level] if level else []
    return ".".join([*above, *filter(None, [dotted])])
