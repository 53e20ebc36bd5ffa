"""The questions that an exploration asks of a project. It is kept while their answers stand."""

from __future__ import annotations

from enum import IntEnum, auto
from typing import NamedTuple

from autofix.index.searches import ALL_FILES, FileSet


class DependencyKind(IntEnum):
    FILE = auto()
    """The text of the file at a path."""
    IMPORTS = auto()
    """The imports of the file at a path, whatever else it holds."""
    MODULE = auto()
    """Which modules have a last name."""
    SEARCH = auto()
    """Which files hold a text."""
    INSTALLED = auto()
    """The file or folder at a path among the installed packages."""
    DATA = auto()
    """The text of the YAML, JSON or TOML file at a path."""
    DATA_SEARCH = auto()
    """Which data files hold a word or, with no word, which data files there are."""


class Dependency(NamedTuple):
    kind: DependencyKind
    subject: str
    """The path, the name or the text that was asked about."""
    pattern: str = ""
    """The pattern of a search's `Query`."""
    among: FileSet = ALL_FILES
    """The files that a search was confined to."""
