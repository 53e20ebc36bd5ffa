"""Choosing one path through a program: branches on one condition always agree."""

from __future__ import annotations

import ast
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from collections.abc import Set as AbstractSet
from dataclasses import dataclass, field
from typing import Any

from autofix.domain.values import Frame, Value
from autofix.model.configuration import Setting
from autofix.syntax.source import Located, Source

BranchKey = tuple[str, int, int]
"""A condition's file, original line and width, which edits elsewhere leave alone."""
BranchPlan = Mapping[BranchKey, bool]
Reversal = tuple[BranchKey, bool]
"""An entry for a plan."""
NO_SETTING = "\1"
"""A value that matches no comparison, so that a run sees every string down an elif chain."""


@dataclass(slots=True)
class Branch:
    taken: bool
    users: dict[Located | None, Source] = field(default_factory=dict)
    """The functions that tested the condition; None stands for a module's own statements."""
    hides_code: bool = False
    """Whether the choice skipped a block, or left a function early."""
    hides_write: bool = False
    hides_graph: bool = False
    """Whether it turned gradients off."""
    is_failure: bool = False
    """Whether it says if an assertion fails, which a handler then makes up for."""
    is_fallback: bool = False
    """Whether it knows less than the other choices, and is only for when those lead nowhere."""
    candidate: str = ""
    """The name of the class or function that this value of an option picks."""


class WantedNames(AbstractSet[str]):
    """It notes what it is asked, as other names that answer alike would give the same run."""

    def __init__(self, names: Iterable[str] = ()) -> None:
        self._names = frozenset(names)
        self._asked: set[object] = set()
        self._is_listed = False

    def __contains__(self, name: object) -> bool:
        self._asked.add(name)
        return name in self._names

    def __iter__(self) -> Iterator[str]:
        self._is_listed = True
        return iter(self._names)

    def __len__(self) -> int:
        self._is_listed = True
        return len(self._names)

    def answers_as(self, others: Iterable[str]) -> bool:
        different = self._names.symmetric_difference(others)
        return not different if self._is_listed else different.isdisjoint(self._asked)


@dataclass(slots=True)
class Chooser:
    plan: BranchPlan
    """A run reads it only through the methods below."""
    known_tensors: frozenset[ast.AST] = frozenset()
    """Expressions that an edit shows to be tensors, for a fair comparison with the edited run."""
    facts: dict[int, bool] = field(default_factory=dict)
    """The truth of each condition decided so far, by its term."""
    constants: dict[int, Any] = field(default_factory=dict)
    """The unknowns that a decision has shown to equal a constant."""
    compared: set[int] = field(default_factory=set)
    """The unknowns that have been compared with something other than None."""
    is_last_round: dict[Value, bool] = field(default_factory=dict)
    """By the counter of each round of a loop that is cut short."""
    last_indices: set[Value] = field(default_factory=set)
    """The results of subtracting one from an unknown number."""
    tensor_types: set[tuple[Frame, Located]] = field(default_factory=set)
    """The calls of `type` that have been given a tensor."""
    declared_options: dict[str, Setting] = field(default_factory=dict)
    """The default of each command-line option, by its name."""
    parsed: dict[int, dict[str, Value]] = field(default_factory=dict)
    """The same once the options are parsed, by the term of their namespace."""
    deciders: dict[int, Branch] = field(default_factory=dict)
    options: dict[int, BranchKey] = field(default_factory=dict)
    """Where each unknown was first compared with a string."""
    positions: dict[int, int] = field(default_factory=dict)
    """The position that each unknown index stands for."""
    picks: Counter[int] = field(default_factory=Counter)
    """How many each update has used. It starts from the oldest member, whose graph may be stale."""
    is_screening: bool = False
    """Whether every argument is taken to need a gradient, which then shows none to be a tensor."""
    wanted_names: WantedNames = field(default_factory=WantedNames)
    """The classes and functions that the run is meant to reach."""
    keys: dict[int, BranchKey] = field(default_factory=dict)
    """Where each condition was decided, by its term."""
    reversals: list[Reversal] | None = None
    """While the test of an `if` is evaluated, what would change the decisions that it uses."""
    latest: Branch | None = None
    branches: dict[BranchKey, Branch] = field(default_factory=dict)
    _outcomes: dict[tuple[BranchKey, bool], bool] = field(default_factory=dict)
    """What the plan answered, by the condition and its default."""
    _settings: dict[BranchKey, str | None] = field(default_factory=dict)

    def planned_outcome(self, key: BranchKey, default: bool) -> bool:
        outcome = self._outcomes[key, default] = self.plan.get(key, default)
        return outcome

    def planned_setting(self, option: BranchKey) -> str | None:
        setting = self._settings[option] = _last_setting(self.plan, option)
        return setting

    def has_followed(self, other: BranchPlan) -> bool:
        """Whether another plan answers all that the run asked alike, and so gives the same run."""
        return all(
            other.get(key, default) == outcome for (key, default), outcome in self._outcomes.items()
        ) and all(_last_setting(other, key) == value for key, value in self._settings.items())

    def questions(self) -> Chooser:
        """A copy that only knows what the run asked, and so holds none of its values."""
        return Chooser(
            self.plan,
            wanted_names=self.wanted_names,
            _outcomes=self._outcomes,
            _settings=self._settings,
        )

    def forget_latest(self) -> None:
        self.latest = None


def branch_key(source: Source, node: Located) -> BranchKey:
    return source.path, source.origin(node.lineno), (node.end_col_offset or 0) - node.col_offset


def declaration_key(setting: Setting) -> BranchKey:
    """An option's key for a plan that must set it before the program makes any use of it."""
    return f"{setting.path}:{setting.key}", 0, 0


def setting_key(option: BranchKey, value: str) -> BranchKey:
    """The key under which a plan gives an option a value."""
    return f"{option[0]}\0{value}", option[1], option[2]


def option_of(key: BranchKey) -> BranchKey | None:
    path, separator, _ = key[0].partition("\0")
    return (path, key[1], key[2]) if separator else None


def _last_setting(plan: BranchPlan, option: BranchKey) -> str | None:
    keys = [key for key, is_set in plan.items() if is_set and option_of(key) == option]
    return keys[-1][0].partition("\0")[2] if keys else None
