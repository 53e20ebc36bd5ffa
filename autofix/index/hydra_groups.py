"""The configuration that Hydra composes from a primary file's `defaults` and its groups."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from autofix import limits
from autofix.index.data_files import DataFiles, per_project, written_tree
from autofix.index.data_formats import interpolated, merged, settings_in
from autofix.model.configuration import Setting, Tree

Choices = tuple[tuple[str, str], ...]
"""Groups, each with the option that replaces its default."""
Keys = tuple[str, ...]

YAML_SUFFIXES = (".yaml", ".yml")
_HEADER = re.compile(r"\A(?:\s*#.*\n)*?\s*#\s*@package\s+(\S+)")
_SELF = "_self_"


@per_project
def composed(files: DataFiles, primary: str, choices: Choices) -> Tree:
    """The configuration that Hydra composes from a primary file and the chosen options.

    References are not yet replaced, since a command line may still change what they name.
    """
    composition = _Composition(files, posixpath.dirname(primary), dict(choices))
    composition.include(primary, ())  # an `override` may come after the group that it changes
    again = _Composition(files, composition.root, composition.choices, composition.overrides)
    tree = again.include(primary, ())
    for group, option in choices:
        if group not in again.used:
            tree = merged(tree, again.option(group, option, tuple(group.split("/"))))
    return tree


@per_project
def documents_with(files: DataFiles, path: str, others: Keys) -> Tree:
    """What a program gets when this file and the `others` are picked in their groups."""
    primaries = [
        each
        for each in files.mentioning("defaults")
        if path.startswith(posixpath.join(posixpath.dirname(each), ""))
        if posixpath.dirname(each) != posixpath.dirname(path) and _defaults(files, each)
    ]
    primary = max(primaries, key=lambda each: _rank(files, each), default=path)
    root = posixpath.join(posixpath.dirname(primary), "")
    names = (posixpath.splitext(each.removeprefix(root))[0] for each in (path, *others))
    choices = tuple(each for each in map(posixpath.split, names) if each[0])
    return interpolated(
        composed(files, primary, choices) if _defaults(files, primary) else _own(files, path)
    )


def other_options(files: DataFiles, path: str) -> list[str]:
    """The files of the same group."""
    folder = posixpath.dirname(path)
    return [each for each in files.paths() if posixpath.dirname(each) == folder and each != path]


def _own(files: DataFiles, path: str) -> Tree:
    return written_tree(files, path) or {}


def _rank(files: DataFiles, primary: str) -> tuple[int, int]:
    """A key that prefers the outermost file, and then the one that puts the most together."""
    return -primary.count("/"), len(_defaults(files, primary))


def _defaults(files: DataFiles, path: str) -> list[Tree]:
    tree = written_tree(files, path)
    listed = tree.get("defaults") if isinstance(tree, dict) else None
    return listed if isinstance(listed, list) else []


@dataclass
class _Composition:
    files: DataFiles
    root: str
    choices: dict[str, str]
    overrides: dict[tuple[str, str], Keys] = field(default_factory=dict)
    """The options that a file sets, by the group and the package that it is placed in."""

    def __post_init__(self) -> None:
        self.used: set[str] = set()
        self._left = limits.COMPOSED_FILES

    def option(self, group: str, name: str, package: Keys, *, is_placed: bool = False) -> Tree:
        stem = posixpath.normpath(posixpath.join(self.root, group, name))
        paths = (stem + suffix for suffix in ("", *YAML_SUFFIXES))
        path = next((each for each in paths if self.files.text(each)), None)
        if path is None:
            return {}
        if not is_placed and (header := _HEADER.match(self.files.text(path))):
            package = _package(header[1].replace("_group_", group.replace("/", ".")), ())
        return self.include(path, package)

    def include(self, path: str, package: Keys) -> Tree:
        self._left -= 1
        written = written_tree(self.files, path)
        if self._left < 0 or written is None:
            return {}
        own = written
        if isinstance(written, dict):
            own = {key: each for key, each in written.items() if key != "defaults"}
        for key in reversed(package):
            own = {key: own}
        entries = list(_entries(_defaults(self.files, path)))
        if (_SELF, None) not in entries:
            entries.append((_SELF, None))
        here = posixpath.dirname(path).removeprefix(self.root).strip("/")
        tree: Tree = {}
        for name, options in entries:
            for part in [own] if name == _SELF else self._entry(name, options, here, package):
                tree = merged(tree, part)
        return tree

    def _entry(self, text: str, options: Keys | None, here: str, outer: Keys) -> Iterator[Tree]:
        *keywords, last = text.split()
        name, _, placed = last.partition("@")
        relative, file = (name, "") if options is not None else posixpath.split(name)
        group = posixpath.join(here, relative).strip("/")
        if "override" in keywords:
            self.overrides[group, placed] = options or ()
            return
        if options is not None:
            self.used.add(group)
            options = self.overrides.get((group, placed), options)
            options = (self.choices[group],) if group in self.choices else options
        package = _package(placed or relative.replace("/", "."), outer)
        for option in (file,) if options is None else options:
            yield self.option(group, option, package, is_placed=bool(placed))


def _entries(defaults: list[Tree]) -> Iterator[tuple[str, Keys | None]]:
    """Each group with its options, and each single file with None."""
    for entry in defaults:
        if isinstance(entry, Setting) and isinstance(entry.value, str) and entry.value.strip():
            yield entry.value, None
        for name, chosen in entry.items() if isinstance(entry, dict) else ():
            values = (each.value for each in settings_in(chosen))
            if name.strip():
                yield name, tuple(str(each) for each in values if each not in (None, ...))


def _package(written: str, outer: Keys) -> Keys:
    parts = tuple(each for each in written.split(".") if each not in ("", "_here_"))
    return (parts[1:] if parts[:1] == ("_global_",) else outer + parts)[: limits.DATA_DEPTH]
