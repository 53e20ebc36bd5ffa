"""Code that is there for another release of torch or Python."""

from __future__ import annotations

import ast

from autofix.syntax.source import Source


def is_version_guarded(source: Source, node: ast.AST) -> bool:
    """Whether a test of the version, or of the value's form, or a handler stands around it."""
    for outer in source.ancestors(node):
        if isinstance(outer, ast.Try) and any(map(_carries_on, outer.handlers)):
            if len(outer.body) <= 2:
                return True
        elif isinstance(outer, (ast.If, ast.IfExp)):
            test = source.segment(outer.test).lower()
            if any(word in test for word in _SIGNS):
                return True
    return False


def _carries_on(handler: ast.ExceptHandler) -> bool:
    return not isinstance(handler.body[-1], ast.Raise)


_SIGNS = ("version", "hasattr", ".dim()", ".ndim", "torch_", "pytorch")
