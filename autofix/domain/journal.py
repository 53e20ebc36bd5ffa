"""What a run notes only for the rules that read it. Nothing in it steers the run."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

from autofix.domain.graph import Leaf, Node
from autofix.domain.tensors import Extent, Tensor
from autofix.domain.values import Instance, ProgramPoint, Seq


class Kept(NamedTuple):
    """A total or a list that grows by a tensor with a graph, in a loop outside any forward pass."""

    point: ProgramPoint
    nodes: list[Node]
    """The nodes of the new total, or of the list's new member."""
    container: Seq | None
    length: int
    iterations: tuple[int, ...]
    is_evaluating: bool


class Seeded(NamedTuple):
    """A backward pass that is given a gradient of shape [1]."""

    point: ProgramPoint
    seed: Extent
    loss: Extent | None


class EmptyRead(NamedTuple):
    """A read of `.grad` that gives None."""

    point: ProgramPoint
    leaf: Leaf
    cleared_at: ProgramPoint | None


@dataclass(slots=True)
class Journal:
    kept: list[Kept] = field(default_factory=list)
    seeds: list[Seeded] = field(default_factory=list)
    indexed_scalars: list[ProgramPoint] = field(default_factory=list)
    empty_reads: list[EmptyRead] = field(default_factory=list)
    handled: dict[Leaf, list[int]] = field(default_factory=dict)
    """When the program, or code out of sight, had a leaf's `.grad` in its hands."""
    listed: dict[Instance, list[ProgramPoint]] = field(default_factory=dict)
    """Where each module was asked for its parameters."""
    refused: list[tuple[ProgramPoint, Tensor]] = field(default_factory=list)
    """The tensors that an optimizer was given, and that are no leaves."""
    latest_guess: int = 0
    """When the run last did something that may have lost it a graph."""
    is_evaluating: bool = False
    """Whether `eval()` was called later than `train()`."""
