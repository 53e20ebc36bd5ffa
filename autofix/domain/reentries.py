"""The backward passes that reentrant checkpoints start within another."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from autofix.domain.graph import Backward, Node, consumers_first
from autofix.domain.values import ProgramPoint


class Reentry(NamedTuple):
    point: ProgramPoint
    exits: list[tuple[Node, Node]]
    """The edges by which the checkpoint's pass leaves it for a graph that it was not given."""


def freed_early(outer: Backward, reentries: list[Reentry]) -> Iterator[tuple[Node, Backward]]:
    """Each checkpoint's pass that frees a node which another pass needs, with that node."""
    visited = set(outer.visited)
    exits = {edge for each in reentries for edge in each.exits}
    needed = set(outer.roots)
    for node in outer.visited:
        if node in needed:
            needed.update(parent for parent, _ in node.edges if (node, parent) not in exits)
    for point, edges in reentries:  # The earlier a checkpoint is called, the later its pass runs.
        roots = [parent for node, parent in edges if node in visited]
        inner = Backward(point, roots, outer.iterations, retains=False, is_reentrant=True)
        inner.visited = consumers_first(roots)
        shared = (n for n in inner.visited if n in needed and n.holds_buffers and n.is_freeable)
        if (first := next(shared, None)) is not None:
            yield first, inner
        needed.update(inner.visited)
