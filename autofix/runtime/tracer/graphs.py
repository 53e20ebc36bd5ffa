"""Questions about autograd's graph."""

from __future__ import annotations

from typing import Any, Callable, Iterable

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
    """A node's sequence number, or None where torch is too old to say."""
    return node._sequence_nr() if hasattr(node, "_sequence_nr") else None


def consumers_in(nodes: list[Node]) -> dict[Node, list[Node]]:
    consumers: dict[Node, list[Node]] = {}
    for node in nodes:
        for parent, _ in node.next_functions:
            consumers.setdefault(parent, []).append(node)
    return consumers


def above(consumers: dict[Node, list[Node]], nodes: Iterable[Node]) -> list[Node]:
    """The nodes, and all that were computed from them."""
    found = list(dict.fromkeys(nodes))
    seen = set(found)
    for node in found:
        users = [each for each in dict.fromkeys(consumers.get(node, ())) if each not in seen]
        found += users
        seen.update(users)
    return found


def crossings(
    consumers: dict[Node, list[Node]], nodes: list[Node], is_old: Callable[[Node], bool]
) -> dict[Node, list[Node]]:
    """The old nodes that are roots or have newer consumers, with those."""
    later = {n: [e for e in consumers.get(n, ()) if not is_old(e)] for n in filter(is_old, nodes)}
    return {node: users for node, users in later.items() if users or node not in consumers}


def trained_through(nodes: Iterable[Node]) -> set[int]:
    """The ids of the leaves that these nodes hand gradients to."""
    return {id(node.variable) for node in below(nodes) if hasattr(node, "variable")}
