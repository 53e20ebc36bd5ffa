"""Choosing one path through a program: branches on one condition always agree.

A run takes the likelier arm of an unknown condition unless its *plan* says otherwise. After `if
args.gated:` has been taken, the `Chooser` knows the truth of that term, so a later `if not
args.gated:` is skipped. It also notes each decision, from which `analysis/paths.py` makes the plans
of further runs.
"""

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
"""One entry of a plan: a condition, and the outcome that it is to have."""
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
    """Whether the choice turned gradients off."""
    is_failure: bool = False
    """Whether the decision is that of an assertion's failure, which a handler then makes up for."""
    is_fallback: bool = False
    """Whether this choice knows less than the others, and is only for when they lead nowhere."""
    candidate: str = ""
    """The name of the class or function that this value of an option picks."""


class WantedNames(AbstractSet[str]):
    """The names that a run is meant to reach, with the questions that were asked about them.

    Other names that answer those questions alike would give the same run, which can be reused.
    """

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
    """The decisions that one run has taken, and what they imply for later conditions."""

    plan: BranchPlan
    """The decisions that this run must take. It reads them only through the methods below."""
    known_tensors: frozenset[ast.AST] = frozenset()
    """Expressions that an edit shows to be tensors, for a fair comparison with the edited run."""
    facts: dict[int, bool] = field(default_factory=dict)
    """The truth of each condition decided so far, by its term."""
    constants: dict[int, Any] = field(default_factory=dict)
    """The unknowns that a decision has shown to equal a constant."""
    compared: set[int] = field(default_factory=set)
    """The unknowns that have been compared with something other than None."""
    is_last_round: dict[Value, bool] = field(default_factory=dict)
    """Whether each round of a loop that is cut short is the last, by the round's counter."""
    last_indices: set[Value] = field(default_factory=set)
    """The results of subtracting one from an unknown number."""
    tensor_types: set[tuple[Frame, Located]] = field(default_factory=set)
    """The calls of `type` that have been given a tensor."""
    declared_options: dict[str, Setting] = field(default_factory=dict)
    """The default of each command-line option, by its name."""
    parsed: dict[int, dict[str, Value]] = field(default_factory=dict)
    """The values of the command-line options once they are parsed, by their namespace's term."""
    deciders: dict[int, Branch] = field(default_factory=dict)
    options: dict[int, BranchKey] = field(default_factory=dict)
    """Where each unknown was first compared with a string."""
    positions: dict[int, int] = field(default_factory=dict)
    """The position that each unknown index stands for."""
    picks: Counter[int] = field(default_factory=Counter)
    """How many unknown indices each update has used.

    The first picks the oldest member, whose graph may be stale.
    """
    is_screening: bool = False
    """Whether every argument is taken to need a gradient, which then shows none to be a tensor."""
    wanted_names: WantedNames = field(default_factory=WantedNames)
    """The classes and functions that the run is meant to reach."""
    keys: dict[int, BranchKey] = field(default_factory=dict)
    """Where each condition was decided, by its term."""
    reversals: list[Reversal] | None = None
    """While the test of an `if` is evaluated, the plan entries that would change its outcome."""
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
