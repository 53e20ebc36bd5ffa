"""`if` statements that only report progress. Which way they go is not worth a run of its own."""

from __future__ import annotations

import ast

from autofix.analysis.source import Source

_FUNCTIONS = frozenset({"print", "float", "int", "isinstance", "len", "round", "str"})
_METHODS = frozenset(
    {"add_scalar", "add_text", "debug", "info", "print", "set_description", "set_postfix", "warn"}
    | {"warning", "format", "item", "join", "time", "exists", "makedirs", "endswith", "startswith"}
)
_INERT = (
    *(ast.If, ast.Expr, ast.Pass, ast.Constant, ast.JoinedStr, ast.FormattedValue, ast.keyword),
    *(ast.Name, ast.Attribute, ast.Subscript, ast.Tuple, ast.List, ast.Dict, ast.Load),
    *(ast.BinOp, ast.UnaryOp, ast.BoolOp, ast.Compare),
    *(ast.operator, ast.unaryop, ast.boolop, ast.cmpop),
)


def is_chatter(node: ast.If, source: Source) -> bool:
    """Whether it binds no name, leaves no block, and calls only what prints or logs."""
    if node not in source.chatter:
        source.chatter[node] = all(map(_is_inert, ast.walk(node)))
    return source.chatter[node]


def _is_inert(node: ast.AST) -> bool:
    if not isinstance(node, ast.Call):
        return isinstance(node, _INERT)
    if isinstance(node.func, ast.Attribute):
        return node.func.attr in _METHODS
    return getattr(node.func, "id", "") in _FUNCTIONS
