"""Functions that only check their arguments. A call whose result is dropped need not be run."""

from __future__ import annotations

import ast

from autofix.analysis.values import Function

_HARMLESS_METHODS = frozenset(
    {"all", "any", "dim", "format", "isnumeric", "join", "max", "min", "numel", "size", "is_tensor"}
)


def only_checks(function: Function) -> bool:
    """Whether it can raise, but stores nothing and calls no method that might."""
    known = function.scope.source.checkers
    if function.node not in known:
        body = function.node.body if isinstance(function.node.body, list) else []
        nodes = [node for statement in body for node in ast.walk(statement)]
        raised = {
            inner for node in nodes if isinstance(node, ast.Raise) for inner in ast.walk(node)
        }
        known[function.node] = bool(raised) and all(n in raised or _is_harmless(n) for n in nodes)
    return known[function.node]


def _is_harmless(node: ast.AST) -> bool:
    if isinstance(node, (ast.Attribute, ast.Subscript)):
        return isinstance(node.ctx, ast.Load)
    if isinstance(node, ast.Call):
        if isinstance(node.func, ast.Attribute):
            return node.func.attr in _HARMLESS_METHODS or node.func.attr.startswith("is_")
        return getattr(node.func, "id", "") in _HARMLESS_BUILTINS
    if isinstance(node, ast.AugAssign):
        return isinstance(node.value, ast.JoinedStr)  # a message being built
    return not isinstance(node, (ast.Global, ast.Nonlocal, ast.Yield))


_HARMLESS_BUILTINS = frozenset(
    {"all", "any", "enumerate", "hasattr", "int", "isinstance", "len", "list", "range", "str"}
    | {"tuple", "type", "zip"}
)
