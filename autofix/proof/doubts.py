"""Wording what a proof could not see."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from autofix import limits
from autofix.domain.values import ProgramPoint
from autofix.syntax.source import Source

Doubts = Iterator[str]
"""An argument yields a clause for each thing that stands in its way. None means proved."""


def place(source: Source, node: ast.AST) -> str:
    line = next((n.lineno for n in source.ancestors(node) if hasattr(n, "lineno")), 1)
    return f"{source.path}:{source.origin(line)}"


def code_at(source: Source, node: ast.AST) -> str:
    """Such as "`log(h)` (train.py:12)". Long code is left to its place."""
    text = source.segment(node) if isinstance(node, (ast.expr, ast.stmt)) else ""
    if 0 < len(text) <= limits.QUOTED_IN_A_DOUBT and text.isprintable():
        return f"`{text}` ({place(source, node)})"
    return f"the code at {place(source, node)}"


def code_of(point: ProgramPoint) -> str:
    stack = [(f, node) for f, node in point.user_stack() if node in f.source.parents]
    return code_at(stack[-1][0].source, stack[-1][1]) if stack else "a framework"
