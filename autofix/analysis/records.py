"""The plain record that a run leaves."""

from __future__ import annotations

from dataclasses import dataclass

from autofix.analysis.entries import Entry
from autofix.interpreter.branches import BranchKey
from autofix.model.hazards import Hazard
from autofix.model.locations import Line


@dataclass(frozen=True, slots=True)
class Behaviour:
    """What a run did under the reference semantics, in terms that survive an edit."""

    whole: int
    """Every effect, every gradient that was used, and every result."""
    for_callers: int
    """What only a caller could see: its arguments, and gradients left on unowned parameters."""
    first_update: int
    """The gradients used from the first execution of each backward pass."""
    trained: frozenset[tuple[tuple[Line, ...], int]]
    """Which backward pass trains which parameter."""
    faults: frozenset[tuple[str, int, str]]
    executed: frozenset[Line]
    """The statements that ran, by their lines in the user's files."""
    executed_with_grad: frozenset[Line]


@dataclass(slots=True, eq=False)
class RunRecord:
    entry: Entry
    plan: dict[BranchKey, bool]
    hazards: tuple[Hazard, ...]
    called: frozenset[Line]
    """Where each function that ran begins, besides the entry."""
    start: Line | None
    """Where the entry's own function begins."""
    updates: frozenset[tuple[str, str]]
    """The file and name of each function that ran a backward pass."""
    backward_passes: int
    sees_updates: bool
    """Whether it followed some loss all the way to the parameters of a known optimizer."""
    writes_argument: bool
    steps: int
    spent: dict[str, int]
    """How often each budget ran out."""
    behaviour: Behaviour | None = None
    """Only worked out when a finding makes it matter. Terms differ between processes."""
