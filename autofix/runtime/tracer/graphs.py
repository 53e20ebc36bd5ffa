"""Questions about autograd's graph."""

from __future__ import annotations

from typing import Any, Iterable

import torch

Node = Any


def roots_of(outputs: Iterable[Any]) -> list[Node]:
    """Outputs are tensors, or edges of the graph."""
    nodes = (each.grad_fn if isinstance(each, torch.Tensor) else each.node for each in outputs)
    return [node for node in nodes if node is not None]


def below(roots: Iterable[Node]) -> list[Node]:
    """The roots, and every node that their gradients flow into."""
    found = list(dict.fromkeys(roots))
    seen = {None, *found}
    for node in found:
        for parent, _ in node.next_functions:
            if parent not in seen:
                seen.add(parent)
                found.append(parent)
    return found


def number_of(node: Node) -> int | None:
    """None where torch is too old to say."""
    return node._sequence_nr() if hasattr(node, "_sequence_nr") else None


def crossings(nodes: list[Node], faulty: Iterable[Node], boundary: int) -> list[Node]:
    """The nodes from before the boundary that later ones consume, and that lead to a fault."""
    consumers: dict[Node, list[Node]] = {}
    for node in nodes:
        for parent, _ in node.next_functions:
            consumers.setdefault(parent, []).append(node)
    tainted = list(dict.fromkeys(faulty))
    seen, found = set(tainted), []
    for node in tainted:
        users = consumers.get(node, [])
        old = [user for user in users if user._sequence_nr() < boundary]
        if not users or len(old) < len(users):
            found.append(node)
        tainted += [user for user in dict.fromkeys(old) if user not in seen]
        seen.update(old)
    return found


def trained_through(nodes: Iterable[Node]) -> set[int]:
    """The ids of the leaves that these nodes hand gradients to."""
    return {id(node.variable) for node in below(nodes) if hasattr(node, "variable")}
