"""Graphs that outlive their update: where they cross into the next, and what holds them."""

from __future__ import annotations

import ast
from dataclasses import dataclass

from autofix.analysis.stacks import route, stack_entries
from autofix.domain.autograd import Action
from autofix.domain.graph import Backward, Node, base_of, reaching
from autofix.domain.trace import Holder, Store, Trace
from autofix.domain.values import ProgramPoint
from autofix.interpreter.machine import Machine
from autofix.model.hazards import Retainer

_ENDS_AN_UPDATE = (Action.STEP, Action.WRITE_WEIGHTS, Action.ZERO)


@dataclass(slots=True, eq=False)
class Boundary:
    """The start of the loop round in which a backward pass runs again."""

    previous: Backward
    time: int
    level: int


@dataclass(slots=True, eq=False)
class Lifetime:
    boundary: Boundary
    crossing: list[Node]
    """The old nodes that the new round's graph consumes, and that lead to the fault."""
    retainers: list[Store]
    kind: Retainer
    first_use: int
    """When the new round first computes from the old graph."""


def boundary_before(m: Machine, backward: Backward) -> Boundary | None:
    own_route, stepped = route(backward.point), set(m.autograd.stepped.get(backward, ()))
    for earlier in reversed(m.autograd.backwards[: m.autograd.backwards.index(backward)]):
        if route(earlier.point) != own_route:
            continue
        stepped_before = m.autograd.stepped.get(earlier)
        if stepped and stepped_before and stepped.isdisjoint(stepped_before):
            continue  # one loop, but over several optimizers
        start, end = earlier.point.time, backward.point.time
        if any(
            e.action in _ENDS_AN_UPDATE and start < e.point.time < end for e in m.autograd.events
        ):
            iterations = [
                (iteration, level)
                for level, iteration in enumerate(backward.iterations)
                if iteration > start
            ]
            return Boundary(earlier, *iterations[0]) if iterations else None
    return None


def is_measurement(m: Machine, life: Lifetime, backward: Backward) -> bool:
    """Whether a loop only reads one gradient after another off a graph, as for a Jacobian.

    Its `zero_grad` then ends no update, since no weight changes.
    """
    previous = life.boundary.previous
    start, end = previous.point.time, backward.point.time
    is_stepped = any(
        each.action in (Action.STEP, Action.WRITE_WEIGHTS) and start < each.point.time < end
        for each in m.autograd.events
    )
    leaves = [node.leaf for node in previous.visited if node.leaf]
    is_written = any(start < w.point.time < end for leaf in leaves for w in leaf.storage.writes)
    is_written |= any(leaf.replaced_at > start for leaf in leaves)
    return life.kind is Retainer.ONCE and bool(previous.used) and not (is_stepped or is_written)


def lifetime(trace: Trace, backward: Backward, boundary: Boundary, faulty: list[Node]) -> Lifetime:
    tainted = reaching(backward.visited, faulty)
    consumed = [
        parent
        for node in backward.visited
        if node.point.time > boundary.time
        for parent, _ in node.edges
    ]
    crossing = [
        node
        for node in dict.fromkeys([*consumed, *backward.roots])
        if node in tainted and node.point.time < boundary.time
    ]
    stores = [store for store in trace.stores if store.point.time < boundary.time]
    held = {node for store in stores for node in store.nodes}
    # An item of an unseen module's result has a node of its own, but it is the result that is kept.
    crossing = list(
        dict.fromkeys(
            n.whole if n.whole and n.whole in held and n not in held else n for n in crossing
        )
    )
    read = _names_read(trace, boundary.time, backward.point.time, set(crossing))
    bases = set(map(base_of, crossing))
    views = {each for store in stores for each in store.nodes if base_of(each) in bases}
    viewed = _names_read(trace, boundary.time, backward.point.time, views)
    found = [
        _retainer(stores, node, read, viewed) or _written_into(trace, node) for node in crossing
    ]
    retainers = list(
        {
            store.point.node: store for store in found if store and stack_entries(store.point)
        }.values()
    )
    retainers.sort(key=lambda store: (store.holder is not Holder.APPENDED, store.point.node.lineno))
    uses = [
        node.point.time
        for node in backward.visited
        if node.point.time > boundary.time and any(parent in crossing for parent, _ in node.edges)
    ]
    kind = _kind(trace, retainers, boundary)
    return Lifetime(boundary, crossing, retainers, kind, min(uses, default=backward.point.time))


def _handle(point: ProgramPoint) -> object:
    """What names the place that an expression reads or a store fills."""
    node, frame = point.node, point.frame.host
    if isinstance(node, ast.Name):
        is_global = node.id not in point.frame.variables and node.id not in frame.variables
        return ("global" if is_global or frame.enclosing is None else frame), node.id
    if isinstance(node, ast.Subscript) and isinstance(key := getattr(node.slice, "value", 0), str):
        return "item", key
    return ("attribute", node.attr) if isinstance(node, ast.Attribute) else None


def _names_read(trace: Trace, start: int, end: int, crossing: set[Node]) -> set[object]:
    """The variables, attributes and entries through which the new round gets at the old graph."""
    rebound: dict[object, int] = {}
    for store in trace.stores:
        if store.point.time > start and store.holder is Holder.VARIABLE:
            rebound.setdefault(_handle(store.point), store.point.time)
    return {
        handle
        for read in trace.reads
        if start < read.point.time < end and (read.node in crossing or read.nodes & crossing)
        if (handle := _handle(read.point)) and read.point.time < rebound.get(handle, end)
    }


def _retainer(
    stores: list[Store], node: Node, read: set[object], viewed: set[object]
) -> Store | None:
    holding = [store for store in stores if node in store.nodes]
    named = [store for store in reversed(holding) if _handle(store.point) in read]
    contained = [store for store in holding if store.holder in (Holder.APPENDED, Holder.ITEM)]
    sharing = [
        store
        for store in reversed(stores)
        if _handle(store.point) in viewed and base_of(node) in map(base_of, store.nodes)
    ]
    return next(iter(named or contained or sharing or holding[::-1]), None)


def _written_into(trace: Trace, node: Node) -> Store | None:
    """The store of a write like `bank[rows] = features`, after which `bank` has their graph."""
    for write, target in reversed(trace.writes):
        if write.point.node is node.point.node and write.point.time <= node.point.time + 1:
            return Store(write.point, Holder.ITEM, target, target, {node})
    return None


def _kind(trace: Trace, retainers: list[Store], boundary: Boundary) -> Retainer:
    if not retainers:
        return Retainer.STORE
    store = retainers[0]
    iterations = boundary.previous.iterations
    previous_round = iterations[boundary.level] if boundary.level < len(iterations) else 0
    function = store.point.frame.function
    if (
        store.holder is Holder.APPENDED
        or getattr(function and function.node, "name", "") == "__init__"
    ):
        return Retainer.STORE
    if store.point.time < previous_round:
        appended = {
            n for each in trace.stores if each.holder is Holder.APPENDED for n in each.nodes
        }
        is_gathered = any(parent in appended for node in store.nodes for parent, _ in node.edges)
        return Retainer.STORE if is_gathered or store.holder is Holder.ITEM else Retainer.ONCE
    target = store.point.node
    is_cache = isinstance(target, ast.Subscript) and not isinstance(target.slice, ast.Constant)
    return Retainer.STORE if is_cache else Retainer.STATE
