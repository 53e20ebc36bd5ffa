"""Graphs that outlive their update: where they cross into the next, and what holds them."""

from __future__ import annotations

import ast
from dataclasses import dataclass

from autofix.analysis.autograd.engine import Action
from autofix.analysis.autograd.graph import Backward, Node, reaching
from autofix.analysis.hazards import Keeper
from autofix.analysis.machine import Machine
from autofix.analysis.pytorch.opaque import METHOD_CALL, MODULE_CALL, UNSEEN_CALL
from autofix.analysis.spots import levels, route
from autofix.analysis.trace import Holder, Store, Trace
from autofix.analysis.values import Site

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

    @property
    def is_doubtful(self) -> bool:
        """Code that we cannot see may well detach the state or the action that it returns."""
        unseen = {UNSEEN_CALL, METHOD_CALL, *([MODULE_CALL] if self.kind is Keeper.STATE else [])}
        return all(_behind_views(node).operation in unseen for node in self.crossing)


def _behind_views(node: Node) -> Node:
    while node.operation == "view" and node.edges:
        node = node.edges[0][0]
    return node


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


def _handle(site: Site) -> object:
    """What names the place that an expression reads or a store fills."""
    node, frame = site.node, site.frame.host
    if isinstance(node, ast.Name):
        is_global = node.id not in site.frame.variables and node.id not in frame.variables
        return ("global" if is_global or frame.enclosing is None else frame), node.id
    if isinstance(node, ast.Subscript) and isinstance(key := getattr(node.slice, "value", 0), str):
        return "item", key
    return ("attribute", node.attr) if isinstance(node, ast.Attribute) else None


def _names_read(trace: Trace, start: int, end: int, crossing: set[Node]) -> set[object]:
    """The variables, attributes and entries through which the new round gets at the old graph."""
    rebound: dict[object, int] = {}
    for store in trace.stores:
        if store.site.time > start and store.holder is Holder.VARIABLE:
            rebound.setdefault(_handle(store.site), store.site.time)
    return {
        handle
        for read in trace.reads
        if start < read.site.time < end and (read.node in crossing or read.nodes & crossing)
        if (handle := _handle(read.site)) and read.site.time < rebound.get(handle, end)
    }


def _keeper(stores: list[Store], node: Node, read: set[object]) -> Store | None:
    holding = [store for store in stores if node in store.nodes]
    named = [store for store in reversed(holding) if _handle(store.site) in read]
    contained = [store for store in holding if store.holder in (Holder.APPENDED, Holder.ITEM)]
    return next(iter(named or contained or holding[::-1]), None)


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
