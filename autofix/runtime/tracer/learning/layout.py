"""Where each weight lies in a graph, beside those that an optimizer holds."""

from __future__ import annotations

from collections import Counter
from typing import Iterator

from .. import graphs
from ..graphs import Node
from . import roster


def consumers_first(roots: list[Node]) -> Iterator[Node]:
    nodes = graphs.below(roots)
    waiting = Counter(parent for node in nodes for parent, _ in node.next_functions)
    ready = [node for node in nodes if not waiting[node]]
    while ready:
        node = ready.pop()
        yield node
        for parent, _ in node.next_functions:
            waiting[parent] -= 1
            if parent is not None and not waiting[parent]:
                ready.append(parent)


def note(roots: list[Node]) -> None:
    nodes = list(consumers_first(roots))
    parents = {node: [p for p, _ in node.next_functions if p is not None] for node in nodes}
    alone: dict[Node, roster.Weight] = {}
    """The nodes that depend on one weight only, such as its transpose."""
    after_held: set[Node] = set()
    for node in reversed(nodes):
        if hasattr(node, "variable") and roster.is_known(node.variable):
            alone[node] = roster.of(node.variable)
        elif len(set(map(alone.get, parents[node]))) == 1 and parents[node][0] in alone:
            alone[node] = alone[parents[node][0]]
        if (node in alone and alone[node].holders) or not after_held.isdisjoint(parents[node]):
            after_held.add(node)
    before_held: set[Node] = set()
    for node in nodes:
        used = [alone[each] for each in parents[node] if each in alone]
        if node in before_held or any(each.holders for each in used):
            before_held.update((node, *parents[node]))
        inputs = [each for each in parents[node] if each not in alone]
        follows_held = not after_held.isdisjoint(inputs)
        for weight in used:
            weight.follows_held |= follows_held
            weight.follows_data |= bool(inputs) and not follows_held
            weight.precedes_held |= node in before_held
            number = graphs.number_of(node)
            if weight.passes == 1 and number is not None:
                weight.order = number if weight.order is None else min(weight.order, number)
