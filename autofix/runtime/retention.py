"""Reading from the syntax which statement keeps a computed value, and with it its graph."""

from __future__ import annotations

import ast
from dataclasses import dataclass

from autofix.model.hazards import Retainer
from autofix.model.locations import Location, Stack
from autofix.repair.idioms import called_name, stored_by
from autofix.runtime.locator import Locator, shared_depth
from autofix.syntax.locating import location
from autofix.syntax.source import Source


@dataclass(frozen=True)
class Retention:
    place: Location
    retainer: Retainer
    values: tuple[ast.expr, ...]
    """What goes into a container, or else the variables and attributes that are bound."""


def retention_of(locator: Locator, made: Stack, backward: Stack) -> Retention:
    """Follow the value outwards from where it was made, up to the function that holds the loop."""
    outermost = shared_depth(made, backward)
    for place in reversed(made[outermost:]):
        source, node = locator.syntax(place)
        statement = source.statement(node)
        bound = bound_by(statement)
        if found := _stored(source, statement, bound) or _stored_later(source, statement, bound):
            return found
    source, node = locator.syntax(made[outermost])
    statement = source.statement(node)
    is_once = made[outermost].scope == backward[outermost].scope
    if is_once and (loops := _loops_around(source, node)):
        # A value that an outer loop computes is shared by all the passes of an inner one.
        is_once = loops < _loops_around(*locator.syntax(backward[outermost]))
    retainer = Retainer.ONCE if is_once else Retainer.STATE
    return Retention(made[outermost], retainer, tuple(bound_by(statement)))


def _loops_around(source: Source, node: ast.AST) -> set[ast.AST]:
    return {each for each in source.ancestors(node) if isinstance(each, ast.For | ast.While)}


def bound_by(statement: ast.stmt) -> list[ast.expr]:
    pending = [*getattr(statement, "targets", ()), getattr(statement, "target", None)]
    for target in pending:
        pending += target.elts if isinstance(target, ast.Tuple | ast.List) else []
    return [each for each in pending if isinstance(each, ast.Name | ast.Attribute | ast.Subscript)]


def _stored(source: Source, statement: ast.stmt, bound: list[ast.expr]) -> Retention | None:
    value = getattr(statement, "value", None)
    if isinstance(statement, ast.Expr) and isinstance(value, ast.Call):
        if values := stored_by(statement):
            return Retention(location(source, value), Retainer.STORE, tuple(values))
        if called_name(value) == "setattr":
            return Retention(location(source, value), Retainer.STORE, tuple(value.args[2:]))
    lasting = [each for each in bound if not isinstance(each, ast.Name)]
    if not lasting or value is None:
        return None
    key = getattr(lasting[0], "slice", None)
    is_cache = key is not None and not isinstance(key, ast.Constant)
    if is_cache or source.scope_name(statement).endswith("__init__"):
        return Retention(location(source, lasting[0]), Retainer.STORE, (value,))
    return Retention(location(source, lasting[0]), Retainer.STATE, tuple(lasting))


def _stored_later(source: Source, statement: ast.stmt, bound: list[ast.expr]) -> Retention | None:
    names = {each.id for each in bound if isinstance(each, ast.Name)}
    block = source.block(statement)
    for later in (n for each in block[block.index(statement) + 1 :] for n in ast.walk(each)):
        if isinstance(later, ast.Assign | ast.Expr):
            found = _stored(source, later, bound_by(later))
            given = found.values if found and found.retainer is Retainer.STORE else (later.value,)
            members = [each for value in given for each in getattr(value, "elts", [value])]
            kept = tuple(each for each in members if getattr(each, "id", None) in names)
            if found and kept:
                is_store = found.retainer is Retainer.STORE
                return Retention(found.place, found.retainer, kept if is_store else found.values)
    return None
