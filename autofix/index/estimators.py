"""The calls of `fit` that belong to scikit-learn, and so lead to no backward pass."""

from __future__ import annotations

import ast

from autofix.index.sites import nodes_in
from autofix.syntax.source import Source, per_source

_PACKAGE = "sklearn"


def fits_an_estimator(source: Source, site: ast.AST, nodes: list[ast.AST]) -> bool:
    """Whether a site is like `KMeans().fit(x)`, directly or through a local variable."""
    match site:
        case ast.Call(ast.Attribute(ast.Name(name), "fit")):
            values: dict[ast.AST, ast.AST] = {
                target: e.value for e in nodes if type(e) is ast.Assign for target in e.targets
            }
            bound = [values.get(each) for each in nodes if _binds(each, name)]
            return bool(bound) and all(_is_estimator(source, each) for each in bound)
        case ast.Call(ast.Attribute(receiver, "fit")):
            return _is_estimator(source, receiver)
    return False


def _binds(node: ast.AST, name: str) -> bool:
    match node:
        case ast.Name(bound, ast.Store()) | ast.arg(bound):
            return bound == name
    return False


def _is_estimator(source: Source, value: ast.AST | None) -> bool:
    match value:
        case ast.Call(ast.Name(name) | ast.Attribute(ast.Name(name))):
            return name in _imported(source, source.tree)
    return False


@per_source
def _imported(source: Source, tree: ast.Module) -> set[str]:
    """The names that the file takes from the package, in a function or outside any."""
    return {
        alias.asname or alias.name
        for node in (nodes_in(tree) if _PACKAGE in source.text else ())
        if type(node) is ast.ImportFrom and (node.module or "").partition(".")[0] == _PACKAGE
        for alias in node.names
    }
