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


class SiteStatus(IntEnum):
    """What a run shows about a site. Of several executions, the highest counts."""

    PLAIN = auto()
    """The site writes to something that is no tensor."""
    UNSAVED = auto()
    """The site may write to a tensor, but to none that the run had saved."""
    IDLE = auto()
    """The site built an in-place layer, which was never called."""
    VAGUE = auto()
    """The site writes to something that was saved, but may be a number or an array."""
    GIVEN_VAGUE = auto()
    """The site writes to an argument, which may be no tensor."""
    BLIND_STEP = auto()
    """The site steps an optimizer whose parameters are not known."""
    HARMLESS_WEIGHT = auto()
    HARMLESS = auto()
    """The site did no harm in this run. Only the dataflow analysis clears a write."""
    UNSEEN_MAKER = auto()
    """The tensor comes from code out of sight, which may have saved it."""
    CUT_SHORT = auto()
    KEPT = auto()
    """The site writes to weights or state, which an earlier call may have saved."""
    GIVEN = auto()
    """The site writes to an argument, which a caller may have saved."""
    FAULTY = auto()


@dataclass(frozen=True, slots=True)
class Behaviour:
    """What a run did under the reference semantics, in terms that survive an edit."""

    whole: int
    """A term for every effect, every gradient that was used, and every result."""
    training: int
    """A term for only the gradients that were used, and the weights."""
    for_callers: int
    """A term for what only a caller sees: the arguments, and gradients on unowned parameters."""
    first_update: int
    """A term for the gradients used from the first execution of each backward pass."""
    trained: frozenset[tuple[tuple[Line, ...], int]]
    """Which backward pass trains which parameter."""
    leaves: frozenset[int]
    faults: frozenset[tuple[str, int, str]]
    ranks_drift: bool
    """Whether a step has used a gradient that was not averaged over the ranks."""


@dataclass(slots=True, eq=False)
class RunRecord:
    """What is kept of one run. It is plain data, so it can be cached and sent between processes."""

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
    """Whether the run followed some loss all the way to the parameters of a known optimizer."""
    sites: dict[Line, SiteStatus]
    is_trainable: bool
    """Whether a screen met a fault on its way to a loss, or in a module that it built."""
    is_whole: bool
    """Whether the entry has its own training loop and networks, so that a caller adds nothing."""
    steps: int
    spent: dict[str, int]
    """How often each budget ran out."""
    executed: Coverage
    executed_with_grad: Coverage
    loads_weights: bool
    is_partial: bool = False
    """Whether the run was stopped early for showing nothing. A rerun would not be."""
    refused: frozenset[Line] = frozenset()
    """The writes to a view that torch protects."""
    detections: tuple[Hazard, ...] = ()
    """What the rules' own detectors saw. Unlike `hazards`, they do not steer the search."""
    needed_packages: frozenset[tuple[str, Line]] = frozenset()
    """Each name in an unseen package that may decide a line, with that line.

    No cache keeps them.
    """
    setting_files: frozenset[str] = frozenset()
    """The files whose settings decided something."""
    behaviour: Behaviour | None = None
    """What the run did, if a finding made that matter. Its terms differ between processes."""


def trust(record: RunRecord) -> tuple[bool, bool, bool, int]:
    """A sort key that puts the run which assumes the least first."""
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
