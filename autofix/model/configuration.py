"""The values that a project gives its options, each with the place where it does."""

from __future__ import annotations

from typing import Any, NamedTuple, TypeAlias

DATA_SUFFIXES = (".yaml", ".yml", ".toml", ".json")
GAP = "\0"
"""The character that stands for an unknown part of a text."""


class Setting(NamedTuple):
    path: str
    """The file that holds the setting. It is empty for a text within the program."""
    key: str
    """The setting's name, such as `model.dropout`, or `--dropout` on a command line."""
    value: Any
    """A string, a number, a boolean or None. An ellipsis is a value that cannot be read off."""


Tree: TypeAlias = "dict[str, Tree] | list[Tree] | Setting"


class NeededSetting(NamedTuple):
    """A setting without which a run would not have met a hazard."""

    path: str
    key: str
    value: str
    """The setting's value, as its file writes it."""
    is_overridden: bool
    """Whether the run needed another value than the file's to meet the hazard."""
