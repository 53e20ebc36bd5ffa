"""The values that a project gives its options, each with the place where it does."""

from __future__ import annotations

from typing import Any, NamedTuple, TypeAlias

DATA_SUFFIXES = (".yaml", ".yml", ".toml", ".json")
GAP = "\0"
"""Stands for the part of a text that is not known."""


class Setting(NamedTuple):
    path: str
    """The file, or nothing for a text that the program holds."""
    key: str
    """As in `model.dropout`, or `--dropout` on a command line."""
    value: Any
    """A string, a number, a boolean or None. An ellipsis is a value that cannot be read off."""


Tree: TypeAlias = "dict[str, Tree] | list[Tree] | Setting"


class NeededSetting(NamedTuple):
    """A setting without which a run would not have met a hazard."""

    path: str
    key: str
    value: str
    """As the file has it."""
    is_overridden: bool
    """Whether the run needed another value."""
