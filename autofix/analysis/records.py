"""The plain record that a run leaves."""

from __future__ import annotations

from dataclasses import dataclass
from enum import IntEnum, auto
from typing import NamedTuple

from autofix.analysis.coverage import Coverage
from autofix.analysis.entries import Entry, Mode
from autofix.interpreter.branches import BranchKey
from autofix.model.hazards import Hazard
from autofix.model.locations import Line


class Standing(IntEnum):
    """What a run shows about a site. Of several executions, the highest counts."""

    PLAIN = auto()
    """What it writes to is no tensor."""
    UNSAVED = auto()
    """What it writes to may be a tensor, but none that the run had saved."""
    IDLE = auto()
    """It built an in-place layer, which was never called."""
    VAGUE = auto()
    """What it writes was saved, but may be a number or an array."""
    GIVEN_VAGUE = auto()
    """It writes to an argument, which may be no tensor."""
    BLIND_STEP = auto()
    """It steps an optimizer whose parameters are not known."""
    HARMLESS_WEIGHT = auto()
    HARMLESS = auto()
    """It did no harm in this run. Only the dataflow analysis clears a write."""
    UNSEEN_MAKER = auto()
    """The tensor comes from code out of sight, which may have saved it."""
    CUT_SHORT = auto()
    KEPT = auto()
    """It writes to weights or state, which an earlier call may have saved."""
    GIVEN = auto()
    """It writes to an argument, which a caller may have saved."""
    FAULTY = auto()


@dataclass(frozen=True, slots=True)
class Behaviour:
    """What a run did under the reference semantics, in terms that survive an edit."""

    whole: int
    """Every effect, every gradient that was used, and every result."""
    training: int
    """Only the gradients that were used, and the weights."""
    for_callers: int
    """What only a caller could see: its arguments, and gradients left on unowned parameters."""
    first_update: int
    """The gradients used from the first execution of each backward pass."""
    trained: frozenset[tuple[tuple[Line, ...], int]]
    """Which backward pass trains which parameter."""
    leaves: frozenset[int]
    faults: frozenset[tuple[str, int, str]]


@dataclass(slots=True, eq=False)
class RunRecord:
    entry: Entry
    plan: dict[BranchKey, bool]
    hazards: tuple[Hazard, ...]
    called: frozenset[Line]
    """Where each function that ran begins, besides the entry."""
    start: Line | None
    """Where the entry's own function begins."""
    updates: frozenset[Line]
    """Where each function begins that ran a backward pass."""
    backward_passes: int
    sees_updates: bool
    """Whether it followed some loss all the way to the parameters of a known optimizer."""
    sites: dict[Line, Standing]
    is_trainable: bool
    """Whether a screen met a fault on its way to a loss, or in a module that it built."""
    is_whole: bool
    """Whether it holds its own training loop and networks, so that a caller would add nothing."""
    steps: int
    spent: dict[str, int]
    """How often each budget ran out."""
    executed: Coverage
    executed_with_grad: Coverage
    loads_weights: bool
    is_partial: bool = False
    """It was stopped early, as it had shown nothing. A rerun would not be."""
    refused: frozenset[Line] = frozenset()
    """The writes to a view that torch protects."""
    detections: tuple[Hazard, ...] = ()
    """What the rules' own detectors saw. Unlike `hazards`, they do not steer the search."""
    needed_packages: frozenset[tuple[str, Line]] = frozenset()
    """The unseen packages' names that may decide a line, each with that. No cache keeps them."""
    setting_files: frozenset[str] = frozenset()
    """The files whose settings decided something."""
    behaviour: Behaviour | None = None
    """Only worked out when a finding makes it matter. Terms differ between processes."""


def trust(record: RunRecord) -> tuple[bool, bool, bool, int]:
    """Sorts the run that assumes the least first."""
    entry = record.entry
    is_assumed = entry.mode is Mode.FORWARD
    return is_assumed, not record.backward_passes, entry.name is not None, len(record.plan)


class ClassUses(NamedTuple):
    """What the call graph says of the classes that show a hazard, each by its file and name."""

    fed_with_data: frozenset[tuple[str, str | None]] = frozenset()
    """The networks that a training script uses whole."""
    exported: frozenset[tuple[str, str | None]] = frozenset()
    trainers: frozenset[Line] = frozenset()
    """Where each function begins that trains, and its class's constructor. A script's is 0."""
