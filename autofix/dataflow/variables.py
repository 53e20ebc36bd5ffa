"""Which procedure a variable belongs to, and where it is read and set."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from typing import Any

from autofix.dataflow.instructions import Instruction, Procedure
from autofix.dataflow.lowering import instruction_at, lower, procedure_around
from autofix.dataflow.solver import Definitions, Liveness, before
from autofix.index.mentions import mentions_in
from autofix.index.scopes import captured_names
from autofix.index.sites import nodes_in
from autofix.syntax.source import FunctionNode, Source, per_source

_DECLARATION = re.compile(r"global\b|nonlocal")


def is_self_syntax(source: Source, node: ast.AST) -> bool:
    """Whether the node is the first parameter of the method that it stands in."""
    function = source.function(node) if isinstance(node, ast.Name) else None
    return function is not None and getattr(node, "id", "") == self_name(source, function)


def self_name(source: Source, function: ast.AST) -> str | None:
    if not isinstance(function, FunctionNode) or "staticmethod" in decorators_of(function):
        return None
    if not isinstance(source.parents[function], ast.ClassDef):
        return None
    return next((each.arg for each in (*function.args.posonlyargs, *function.args.args)), None)


def decorators_of(function: ast.AST) -> list[str]:
    listed = getattr(function, "decorator_list", ())
    return [getattr(each, "id", "") or getattr(each, "attr", "") for each in listed]


def definitions(procedure: Procedure) -> Definitions:
    return _definitions(procedure.source, procedure.node)


@per_source
def _definitions(source: Source, node: Any) -> Definitions:
    return Definitions(lower(source, node))


def liveness(procedure: Procedure) -> Liveness:
    return _liveness(procedure.source, procedure.node)


@per_source
def _liveness(source: Source, node: Any) -> Liveness:
    return Liveness(lower(source, node))


def definition_of(procedure: Procedure) -> Instruction | None:
    """The instruction that makes the function or the class."""
    return instruction_at(procedure.source, procedure.node)


def owner_of(procedure: Procedure, name: str) -> Procedure:
    """The procedure whose variable a name means. The module stands for the built-in names too."""
    if name not in procedure.owners:
        procedure.owners[name] = _owner_of(procedure, name)
    return procedure.owners[name]


def _owner_of(procedure: Procedure, name: str) -> Procedure:
    scope: Procedure | None = procedure
    while scope is not None and scope.declared.get(name) is not ast.Global:
        is_visible = scope is procedure or not isinstance(scope.node, ast.ClassDef)
        if is_visible and scope.is_local(name):
            return scope
        scope = procedure_around(scope.source, scope.node)
    return lower(procedure.source, procedure.source.tree)


def stores_seen_from(inner: Procedure, owner: Procedure, name: str) -> list[Instruction]:
    """The stores to a procedure's variable whose value a function inside it may read.

    The function cannot run before it is defined, so a store that is replaced by then is left out.
    """
    stores = owner.stores.get(name, [])
    if len(stores) < 2:
        return stores
    made = definition_of(inner)
    while made is not None and made.procedure is not owner:
        made = definition_of(made.procedure)
    # A loop may run an earlier store again, and a `finally` block is lowered several times.
    if made is None or made.guards or made.node in owner.copies:
        return stores
    reaching = set(before(made, set(stores).__contains__))
    earlier = set(owner.instructions[: owner.instructions.index(made)])
    return [each for each in stores if each in reaching or each not in earlier]


def _in_inner_scopes(owner: Procedure, name: str, context: type[ast.AST]) -> Iterator[Instruction]:
    source = owner.source
    for node in mentions_in(source, [name]):
        is_wanted = isinstance(node, ast.Name) and (
            isinstance(node.ctx, context) or isinstance(source.parents[node], ast.AugAssign)
        )
        if is_wanted and owner.node in source.ancestors(node):
            scope = procedure_around(source, node)
            if scope and scope is not owner and owner_of(scope, name) is owner:
                yield from (scope.loads if context is ast.Load else scope.stores).get(name, ())


def inner_loads(owner: Procedure, name: str) -> list[Instruction]:
    """The loads of a procedure's variable in the functions inside it."""
    if name not in shared_names(owner):
        return []
    return list(dict.fromkeys(_in_inner_scopes(owner, name, ast.Load)))


def inner_stores(owner: Procedure, name: str) -> list[Instruction]:
    """The stores to a procedure's variable under `global` or `nonlocal`."""
    if name not in _declared_names(owner.source, owner.source.tree):
        return []
    return list(dict.fromkeys(_in_inner_scopes(owner, name, ast.Store)))


@per_source
def _declared_names(source: Source, tree: ast.Module) -> frozenset[str]:
    """The names in the file's `global` and `nonlocal` statements."""
    nodes = nodes_in(tree) if _DECLARATION.search(source.text) else ()
    found = (node.names for node in nodes if isinstance(node, ast.Global | ast.Nonlocal))
    return frozenset().union(*found)


def loads_in_file(owner: Procedure, name: str) -> list[Instruction]:
    return [*owner.loads.get(name, ()), *inner_loads(owner, name)]


def shared_names(procedure: Procedure) -> frozenset[str]:
    """The variables that other code can read: an inner function, or anyone for a class's."""
    if isinstance(procedure.node, ast.ClassDef):
        return frozenset(procedure.stores)
    return captured_names(procedure.source, procedure.node)
