"""What an expression is made of, with the file's own variables and functions expanded."""

from __future__ import annotations

import ast

from autofix.index.mentions import mentions_in
from autofix.index.scopes import local_names, scope_of
from autofix.index.sites import nodes_in
from autofix.syntax.source import Source, per_source


def ingredients(source: Source, expression: ast.AST) -> list[ast.AST]:
    """The expression's nodes, and those of whatever the file gives to the variables among them."""
    found = list(nodes_in(expression))
    seen = {expression}
    for node in found:
        for value in _definitions(source, node):
            if value not in seen:
                seen.add(value)
                found += nodes_in(value)
    return found


@per_source
def _definitions(source: Source, node: ast.AST) -> list[ast.AST]:
    if not isinstance(node, ast.Name):
        return []
    home = _home(source, node)
    found: list[ast.AST] = list(mentions_in(source, [f"def {node.id}"]))
    for other in mentions_in(source, [node.id]):
        if isinstance(other, ast.Name) and isinstance(other.ctx, ast.Store):
            statement = source.statement(other)
            value = getattr(statement, "value", None) or getattr(statement, "iter", None)
            if value and _home(source, other) is home:
                found.append(value)
    return found


@per_source
def _home(source: Source, name: ast.Name) -> ast.AST:
    """The function or the module that the variable belongs to."""
    scope = scope_of(source, name)
    return scope if name.id in local_names(source, scope) else source.tree
