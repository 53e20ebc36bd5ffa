"""Code that is there for another release of torch or Python."""

from __future__ import annotations

import ast

from autofix.index.ingredients import ingredients
from autofix.index.mentions import imported_name, last_name
from autofix.syntax.source import Source

_ASKS_FOR_A_RELEASE = ("__version__", "version", "version_info", "get_distribution")
_ASKS_FOR_A_FORM = ("dim", "ndim", "ndimension")


def is_version_guarded(source: Source, node: ast.AST) -> bool:
    """Whether a test of the version or of a value's form, or a handler, stands around the node."""
    for outer in source.ancestors(node):
        if isinstance(outer, ast.Try) and any(map(_carries_on, outer.handlers)):
            if len(outer.body) <= 2:
                return True
        elif isinstance(outer, (ast.If, ast.IfExp)) and (
            may_test_version(source, outer.test) or any(map(_asks_form, ast.walk(outer.test)))
        ):
            return True
    return False


def may_test_version(source: Source, test: ast.expr) -> bool:
    """Whether a test may ask for the version. A flag from another file may, whatever its name."""
    parts = ingredients(source, test)
    return any(_is_imported_flag(source, each) for each in ast.walk(test)) or any(
        each.attr in _ASKS_FOR_A_RELEASE if isinstance(each, ast.Attribute) else _is_probe(each)
        for each in parts
    )


def _is_imported_flag(source: Source, node: ast.AST) -> bool:
    """Whether the node is a flag from another file, as in `if OLD:` or `if at_least("0.4"):`."""
    name, user = imported_name(source, node), source.parents.get(node)
    if name is None or name.startswith("torch.") or isinstance(user, ast.Attribute):
        return False
    given = user.args if isinstance(user, ast.Call) else []
    return all(isinstance(each, ast.Constant) for each in given)


def _is_probe(node: ast.AST) -> bool:
    return isinstance(node, ast.Call) and last_name(node) == "hasattr"


def _asks_form(node: ast.AST) -> bool:
    return isinstance(node, ast.Attribute) and node.attr in _ASKS_FOR_A_FORM


def _carries_on(handler: ast.ExceptHandler) -> bool:
    return not isinstance(handler.body[-1], ast.Raise)
