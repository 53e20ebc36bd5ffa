"""The graph that a forward pass records, and the events that act on it."""

from __future__ import annotations

import heapq
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from autofix.domain.storage import Storage, ViewPath
from autofix.domain.values import ProgramPoint, Value

MODULUS = (1 << 61) - 1
"""Gradients are computed in this prime field, with hashes standing for the local derivatives."""


@dataclass(slots=True, eq=False)
class Saved:
    """A tensor as an operation saved it, by which a backward pass notices a later write."""

    storage: Storage
    version: Any
    writes_before: int
    path: ViewPath
    term: int
    is_result: bool = False
    is_read: bool = True
    """Whether the backward uses the tensor's values. Some ops only check its version."""


Edge = tuple["Node", int]
Hook = Callable[[int], int]
"""A function that takes the gradient which reaches a node, and returns the one to go on with."""


class Node:
    """One operation in the graph, with the tensors that it has saved for the backward pass."""

    __slots__ = (
        "backward_method",
        "edges",
        "freed_by",
        "holds_buffers",
        "hooks",
        "is_freeable",
        "is_sure",
        "is_total",
        "layer_point",
        "leaf",
        "operation",
        "own_backward",
        "point",
        "saved",
        "whole",
    )

    def __init__(self, edges: list[Edge], point: ProgramPoint, operation: str = "") -> None:
        self.edges = edges
        """Each input's node, with the factor on the gradient that flows to it."""
        self.point = point
        self.operation = operation
        self.saved: list[Saved] = []
        self.holds_buffers = False
        self.hooks: tuple[Hook, ...] = ()
        self.backward_method: Value | None = None
        """The `backward` of the custom Function that made this node."""
        self.own_backward: Callable[[int], object] | None = None
        """A callback that interprets a custom Function's `backward`, given the gradient."""
        self.whole: Node | None = None
        """The node of the unseen call, if this node stands for one of its results."""
        self.is_total = False
        """Whether the operation reduces over every dimension."""
        self.is_freeable = True
        self.layer_point: ProgramPoint | None = None
        """Where the node's layer is listed, if a Sequential calls that layer."""
        self.freed_by: Backward | None = None
        self.leaf: Leaf | None = None
        self.is_sure = False
        """Whether the node surely needs a gradient, and not only if an unseen argument does."""
        for parent, _ in edges:
            if parent.is_sure:
                self.is_sure = True
                break


@dataclass(slots=True, eq=False)
class Reducer:
    """The part of DistributedDataParallel that averages the first backward pass after a forward."""

    is_armed: bool = False


@dataclass(slots=True, eq=False)
class Leaf:
    """A tensor in which a gradient accumulates, such as a parameter."""

    storage: Storage
    path: ViewPath
    identity: int
    requires_grad: bool = True
    is_assumed: bool = False
    """Whether the leaf stands for the unseen graph behind an argument, and so may be written."""
    is_foreign: bool = False
    """Whether the leaf was made out of sight, so that an unseen optimizer may own it."""
    is_owned: bool = False
    may_be_copy: bool = False
    """Whether the tensor was moved to a device, where the copy would be no leaf."""
    gradient: int | None = None
    pending: list[Backward] = field(default_factory=list)
    """The backward passes whose gradients the leaf holds."""
    node: Node | None = None
    hooks: tuple[Callable[[], object], ...] = ()
    """The callbacks that run once a gradient has been accumulated."""
    reducer: Reducer | None = None
    cleared_at: ProgramPoint | None = None
    """Where the leaf's gradient was last set to None."""
    replaced_at: int = 0
    """When the leaf last got new values through `.data =`, which is no write."""
    is_unreduced: bool = False
    """Whether the leaf's gradient differs between the ranks."""


@dataclass(slots=True, eq=False)
class Backward:
    """One backward pass, with the nodes that it walked and the gradients that it gave."""

    point: ProgramPoint
    roots: list[Node]
    iterations: tuple[int, ...]
    """When the current round of each enclosing loop began, outermost first."""
    retains: bool
    is_assumed: bool = False
    is_reentrant: bool = False
    """Whether a checkpoint starts this pass within another."""
    seed: int = 1
    """The gradient that the pass starts from."""
    visited: list[Node] = field(default_factory=list)
    """The nodes that the pass has walked, consumers before producers."""
    gradients: dict[Leaf, int] = field(default_factory=dict)
    used: set[Leaf] = field(default_factory=set)
    """The leaves whose share of this pass reached a step or was read."""
    accumulates: bool = False
    """Whether the pass adds to `.grad`, which `autograd.grad` does not."""
    loss: Value | None = None
    latest_guess: int = 0
    """The value of `Journal.latest_guess` when the pass ran."""
    asked_for: list[Node] = field(default_factory=list)
    """The nodes whose gradients `autograd.grad` hands back."""


def consumers_first(roots: Iterable[Node], since: int = 0) -> list[Node]:
    """Every node that the roots reach, each before the nodes that feed it."""
    order: list[Node] = []
    seen: set[Node] = set()
    stack: list[Node | None] = list(roots)
    unfinished: list[Node] = []
    while stack:
        node = stack.pop()
        if node is None:  # all that feeds the latest unfinished node is done
            order.append(unfinished.pop())
        elif node not in seen and node.point.time >= since:
            seen.add(node)
            unfinished.append(node)
            stack.append(None)
            for parent, _ in node.edges:
                stack.append(parent)
    return order[::-1]


def latest_first(order: list[Node]) -> list[Node]:
    """The nodes in torch's order: of those that are ready, the newest runs first.

    The order matters once a custom `backward` writes to a tensor.
    """
    position = {node: number for number, node in enumerate(order)}
    waiting = Counter(parent for node in order for parent, _ in node.edges if parent in position)
    ready = sorted((-node.point.time, position[node]) for node in order if not waiting[node])
    result = []
    while ready:
        result.append(node := order[heapq.heappop(ready)[1]])
        for parent in (each for each, _ in node.edges if each in position):
            waiting[parent] -= 1
            if not waiting[parent]:
                heapq.heappush(ready, (-parent.point.time, position[parent]))
    return result


def reaching(order: list[Node], targets: Iterable[Node]) -> set[Node]:
    """The nodes of `order` (consumers first) from which one of the targets can be reached."""
    found = set(targets)
    for node in reversed(order):
        if node not in found and any(parent in found for parent, _ in node.edges):
            found.add(node)
    return found


def point_of(event: Node | Backward | None) -> ProgramPoint | None:
    return event.point if event else None


def addends(node: Node) -> Iterator[Node]:
    """The terms that a loss is a weighted sum of."""
    pending, seen = [node], set()
    while pending:
        if (node := pending.pop()) not in seen:
            seen.add(node)
            is_scaled = (
                node.operation in ("neg", "mul", "div") and len(node.edges) == 1 and not node.saved
            )
            if node.operation in ("add", "add_", "sub", "sub_") or is_scaled:
                pending += [parent for parent, _ in node.edges]
            else:
                yield node


def before_copies(node: Node) -> Node:
    """The node that computed the values which this one only copies, views or moves."""
    while node.operation in ("clone", "view", "cast") and len(node.edges) == 1:
        node = node.edges[0][0]
    return node


def base_of(node: Node) -> Node:
    """The node of a view's base.

    A view of a view is made straight from that base, and is cached.
    """
    while node.operation == "view" and len(node.edges) == 1:
        node = node.edges[0][0]
    return node
