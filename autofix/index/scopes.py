"""Which names belong to a function, and which of them its inner functions can see."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from autofix.syntax.children import LEAVES, children
from autofix.syntax.source import FunctionNode, Source, per_source

Scope = FunctionNode | ast.Lambda | ast.Module
_NESTED = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.ClassDef)
_NOT_ENTERED = frozenset({*_NESTED, *LEAVES})


def scope_of(source: Source, node: ast.AST) -> Scope:
    return next(
        each for each in source.ancestors(node) if each is not node and isinstance(each, Scope)
    )


def own_nodes(scope: Scope | ast.ClassDef) -> Iterator[ast.AST]:
    """What runs when the scope does: inner definitions, but not their insides."""
    pending: list[ast.AST] = [scope.body] if isinstance(scope, ast.Lambda) else [*scope.body]
    while pending:
        yield (node := pending.pop())
        if type(node) not in _NOT_ENTERED:
            pending += children(node)


def parameters(scope: Scope) -> list[ast.arg]:
    if isinstance(scope, ast.Module):
        return []
    given = scope.args
    starred = [each for each in (given.vararg, given.kwarg) if each]
    return [*given.posonlyargs, *given.args, *given.kwonlyargs, *starred]


@per_source
def local_names(source: Source, scope: Scope) -> frozenset[str]:
    bound, outer = {each.arg for each in parameters(scope)}, set[str]()
    nodes = list(own_nodes(scope))
    looped = {
        n for each in nodes if isinstance(each, ast.comprehension) for n in ast.walk(each.target)
    }
    for node in nodes:
        if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load) and node not in looped:
            bound.add(node.id)
        elif isinstance(node, (ast.Global, ast.Nonlocal)):
            outer.update(node.names)
    return frozenset(bound - outer)


@per_source
def captured_names(source: Source, scope: Scope) -> frozenset[str]:
    """The names that its inner functions, classes and lazy generators use and do not own."""
    found: set[str] = set()
    for node in own_nodes(scope):
        if isinstance(node, _NESTED):
            found |= _free_names(source, node)
        elif isinstance(node, ast.GeneratorExp) and not _is_drained(source, node):
            found |= _names_in(node)
    return frozenset(found)


def _is_drained(source: Source, generator: ast.GeneratorExp) -> bool:
    callee = getattr(source.parents[generator], "func", None)
    return getattr(callee, "id", "") in ("sum", "list", "tuple", "min", "max", "any", "all")


def _names_in(node: ast.AST) -> set[str]:
    return {each.id for each in ast.walk(node) if isinstance(each, ast.Name)}


def _free_names(source: Source, definition: FunctionNode | ast.Lambda | ast.ClassDef) -> set[str]:
    used: set[str] = set()
    for node in own_nodes(definition):
        if isinstance(node, _NESTED):
            used |= _free_names(source, node)
        elif isinstance(node, ast.Name):
            used.add(node.id)
    if isinstance(definition, ast.ClassDef):
        return used
    return (used - local_names(source, definition)) | _names_in(definition.args)
