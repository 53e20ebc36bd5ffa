"""`[tool.autofix]` in pyproject.toml."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from autofix.workspace.errors import WorkspaceError, cause_of, did_you_mean
from autofix.workspace.patterns import Patterns, is_pattern

ALL_RULES = "ALL"
_KEYS = ("environment", "exclude", "ignore", "per-file-ignores", "select", "torch-version")


@dataclass(frozen=True)
class Settings:
    select: tuple[str, ...] = (ALL_RULES,)
    ignore: tuple[str, ...] = ()
    exclude: Patterns | None = None
    per_file_ignores: tuple[tuple[Patterns, tuple[str, ...]], ...] = ()
    torch_version: tuple[int, int] | None = None
    environment: Path | Literal[False] | None = None
    """Where packages are installed. False turns reading them off, and None lets us choose."""

    def ignores_in(self, path: Path, rule: str) -> bool:
        return any(
            names_rule(rules, rule) and patterns.verdict(path.as_posix())
            for patterns, rules in self.per_file_ignores
        )


class Configuration:
    """Each folder takes the nearest table in its repository. Tables are not merged."""

    def __init__(self) -> None:
        self._known: dict[str, Settings] = {}

    def at(self, folder: str) -> Settings:
        if folder not in self._known:
            parent = os.path.dirname(folder)
            settings = _read(os.path.join(folder, "pyproject.toml"))
            if settings is None:
                is_top = parent == folder or os.path.exists(os.path.join(folder, ".git"))
                settings = Settings() if is_top else self.at(parent)
            self._known[folder] = settings
        return self._known[folder]


def names_rule(names: Collection[str], rule: str) -> bool:
    return rule in names or ALL_RULES in names


def require_rules(names: Iterable[str], where: str) -> None:
    """Raises WorkspaceError for a name that is no installed rule's."""
    if not (unknown := set(names) - {ALL_RULES}):
        return
    from importlib.metadata import entry_points

    from autofix.rule import ENTRY_POINT_GROUP, load_rules

    # Entry points are named after their rules by custom, which spares loading them.
    if unknown <= entry_points(group=ENTRY_POINT_GROUP).names:
        return
    known = [rule.name for rule in load_rules()]
    if name := min(unknown - set(known), default=None):
        hint = did_you_mean(name, known) or "`autofix rules` lists them."
        raise WorkspaceError(f"{where}: there is no rule `{name}`. {hint}")


def compile_patterns(folder: Path, lines: Sequence[str], where: str) -> Patterns:
    for line in lines:
        if not is_pattern(line):
            raise WorkspaceError(f"{where}: `{line}` is not a pattern in the syntax of .gitignore")
    return Patterns(
        folder, [line.removeprefix(".") if line[:2] == "./" else line for line in lines]
    )


def _read(path: str) -> Settings | None:
    if not os.path.isfile(path):
        return None
    try:
        content = Path(path).read_bytes()
    except OSError as error:
        raise WorkspaceError(f"{path} cannot be read: {cause_of(error)}") from error
    if b"autofix" not in content.replace(b"\0", b""):
        return None
    if sys.version_info >= (3, 11):
        import tomllib
    else:
        import tomli as tomllib

    try:
        tools = tomllib.loads(content.decode("utf-8-sig")).get("tool")
    except UnicodeDecodeError as error:
        raise WorkspaceError(f"{path} is not saved as UTF-8, which TOML requires") from error
    except tomllib.TOMLDecodeError as error:
        raise WorkspaceError(f"{path} is not valid TOML: {error}") from error
    if not isinstance(tools, dict) or "autofix" not in tools:
        return None
    return _settings(tools["autofix"], Path(path).parent, f"{path}, [tool.autofix]")


def _settings(table: object, folder: Path, where: str) -> Settings:
    if not isinstance(table, dict):
        raise WorkspaceError(f"{where}: it must be a table")
    for key in table:
        if key not in _KEYS:
            hint = did_you_mean(key, _KEYS) or f"The keys are {', '.join(_KEYS)}."
            raise WorkspaceError(f"{where}: unknown key `{key}`. {hint}")
    per_file = table.get("per-file-ignores", {})
    if not isinstance(per_file, dict):
        raise WorkspaceError(f"{where}: `per-file-ignores` must be a table of patterns and rules")
    exclude = _strings(table.get("exclude", []), "exclude", where)
    return Settings(
        select=_rules(table.get("select", [ALL_RULES]), "select", where),
        ignore=_rules(table.get("ignore", []), "ignore", where),
        exclude=compile_patterns(folder, exclude, where) if exclude else None,
        per_file_ignores=tuple(
            (compile_patterns(folder, [pattern], where), _rules(rules, pattern, where))
            for pattern, rules in per_file.items()
        ),
        torch_version=_version(table["torch-version"], where) if "torch-version" in table else None,
        environment=_environment(table.get("environment"), folder, where),
    )


def _environment(value: object, folder: Path, where: str) -> Path | Literal[False] | None:
    """A folder that is missing is no error, as the table is shared with machines that lack it."""
    if value is None or value is False:
        return value
    if not isinstance(value, str) or not value or "\0" in value:
        raise WorkspaceError(f'{where}: `environment` must be a folder such as ".venv", or false')
    return folder / os.path.expanduser(value)


def _version(value: object, where: str) -> tuple[int, int]:
    found = re.fullmatch(r"(\d{1,3})\.(\d{1,3})(\..+)?", value) if isinstance(value, str) else None
    if found is None:
        raise WorkspaceError(f'{where}: `torch-version` must be a string such as "1.13"')
    return int(found[1]), int(found[2])


def _strings(value: object, key: str, where: str) -> tuple[str, ...]:
    if not isinstance(value, list) or not all(isinstance(item, str) for item in value):
        raise WorkspaceError(f"{where}: `{key}` must be a list of strings")
    return tuple(value)


def _rules(value: object, key: str, where: str) -> tuple[str, ...]:
    names = _strings(value, key, where)
    require_rules(names, where)
    return names
