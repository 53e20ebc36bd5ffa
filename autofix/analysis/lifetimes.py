"""Graphs that outlive their update: where they cross into the next, and what holds them."""

from __future__ import annotations

import ast
from dataclasses import dataclass

from autofix.analysis.autograd.engine import Action
from autofix.analysis.autograd.graph import Backward, Node, reaching
from autofix.analysis.hazards import Keeper
from autofix.analysis.machine import Machine
from autofix.analysis.spots import levels, route
from autofix.analysis.trace import Holder, Store, Trace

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
    keepers: list[Store]
    kind: Keeper


def boundary_before(m: Machine, backward: Backward) -> Boundary | None:
    own_route, stepped = route(backward.site), set(backward.stepped)
    for earlier in reversed(m.autograd.backwards[: m.autograd.backwards.index(backward)]):
        if route(earlier.site) != own_route:
            continue
        if stepped and earlier.stepped and stepped.isdisjoint(earlier.stepped):
            continue  # one loop, but over several optimizers
        start, end = earlier.site.time, backward.site.time
        if any(
            e.action in _ENDS_AN_UPDATE and start < e.site.time < end for e in m.autograd.events
        ):
            laps = [(lap, level) for level, lap in enumerate(backward.laps) if lap > start]
            return Boundary(earlier, *laps[0]) if laps else None
    return None


def lifetime(trace: Trace, backward: Backward, boundary: Boundary, faulty: list[Node]) -> Lifetime:
    tainted = reaching(backward.visited, faulty)
    consumed = [
        parent
        for node in backward.visited
        if node.site.time > boundary.time
        for parent, _ in node.edges
    ]
    crossing = [
        node
        for node in dict.fromkeys([*consumed, *backward.roots])
        if node in tainted and node.site.time < boundary.time
    ]
    stores = [store for store in trace.stores if store.site.time < boundary.time]
    read = _names_read(trace, boundary.time, backward.site.time, set(crossing))
    found = [_keeper(stores, node, read) for node in crossing]
    keepers = list(
        {store.site.node: store for store in found if store and levels(store.site)}.values()
    )
    keepers.sort(key=lambda store: (store.holder is not Holder.APPENDED, store.site.node.lineno))
    return Lifetime(boundary, crossing, keepers, _kind(trace, keepers, boundary))


def _names_read(trace: Trace, start: int, end: int, crossing: set[Node]) -> set[object]:
    """The variables and attributes through which the new round gets at the old graph."""
    names: set[object] = set()
    rebound: dict[object, int] = {}
    for store in trace.stores:
        if store.site.time > start and isinstance(store.site.node, ast.Name):
            rebound.setdefault((store.site.frame.host, store.site.node.id), store.site.time)
    for read in trace.reads:
        node = read.site.node
        limit = min(end, rebound.get((read.site.frame.host, getattr(node, "id", "")), end))
        if start < read.site.time < limit and isinstance(node, ast.Name | ast.Attribute):
            if read.node in crossing or (read.memory is None and read.nodes & crossing):
                names.add(
                    (read.site.frame.host, node.id) if isinstance(node, ast.Name) else node.attr
                )
                frame = read.site.frame
                if isinstance(node, ast.Name) and node.id not in frame.variables:
                    names.add(("global", node.id))
    return names


def _keeper(stores: list[Store], node: Node, read: set[object]) -> Store | None:
    holding = [store for store in stores if node in store.nodes]
    for store in reversed(holding):
        target, frame = store.site.node, store.site.frame.host
        if store.holder is Holder.ATTRIBUTE and getattr(target, "attr", None) in read:
            return store
        if store.holder is Holder.VARIABLE and isinstance(target, ast.Name):
            is_shared = frame.enclosing is None or target.id in (frame.outer_names or ())
            if (frame, target.id) in read or (is_shared and ("global", target.id) in read):
                return store
    contained = [store for store in holding if store.holder in (Holder.APPENDED, Holder.ITEM)]
    return next(iter(contained or holding[::-1]), None)


def _kind(trace: Trace, keepers: list[Store], boundary: Boundary) -> Keeper:
    if not keepers:
        return Keeper.STORE
    store = keepers[0]
    laps = boundary.previous.laps
    previous_round = laps[boundary.level] if boundary.level < len(laps) else 0
    function = store.site.frame.function
    if (
        store.holder is Holder.APPENDED
        or getattr(function and function.node, "name", "") == "__init__"
    ):
        return Keeper.STORE
    if store.site.time < previous_round:
        appended = {
            n for each in trace.stores if each.holder is Holder.APPENDED for n in each.nodes
        }
        is_gathered = any(parent in appended for node in store.nodes for parent, _ in node.edges)
        return Keeper.STORE if is_gathered or store.holder is Holder.ITEM else Keeper.ONCE
    target = store.site.node
    is_cache = isinstance(target, ast.Subscript) and not isinstance(target.slice, ast.Constant)
    return Keeper.STORE if is_cache else Keeper.STATE
