"""Turns text into a syntax tree whose positions are those of the text."""

from __future__ import annotations

import ast
import warnings
from itertools import accumulate

from autofix import limits
from autofix.syntax.dialects.marks import OldSyntax

_TOO_DEEP = f"its syntax is nested more than {limits.DEEPEST_NESTING:,} levels deep"


class UnparsableError(Exception):
    """The text is no Python that can be analysed; the message says why."""


def parse(text: str) -> ast.Module:
    """Parse a text, even one in Python 2 or in syntax newer than the running Python."""
    return _parse(text)[0]


def old_syntax(text: str) -> list[OldSyntax]:
    """What `parse` takes in this text but no current Python does, in order."""
    return _parse(text)[1]


def _parse(text: str) -> tuple[ast.Module, list[OldSyntax]]:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # old sources are full of invalid escapes
            try:
                tree, old = ast.parse(text), list[OldSyntax]()
            except SyntaxError:
                from autofix.syntax.dialects.translation import parse_translated

                tree, old = parse_translated(text)
    except SyntaxError as error:
        where = f" at line {error.lineno}" if error.lineno else ""
        raise UnparsableError(f"syntax error{where}: {error.msg}") from error
    except ValueError as error:
        raise UnparsableError(str(error)) from error
    except (RecursionError, MemoryError) as error:
        raise UnparsableError(_TOO_DEEP) from error
    if _is_too_deep(tree, text):
        raise UnparsableError(_TOO_DEEP)
    return tree, old


def _is_too_deep(tree: ast.Module, text: str) -> bool:
    if len(text) < limits.DEEPEST_NESTING:
        return False
    lines = text.encode(errors="replace").splitlines()
    ends = list(accumulate(map(len, lines), initial=0))
    pending: list[tuple[ast.AST, int]] = [(tree, 0)]
    while pending:
        node, depth = pending.pop()
        if depth > limits.DEEPEST_NESTING:
            return True
        for child in ast.iter_child_nodes(node):
            # Each level takes a character, so nearly every statement is too short to look into.
            if isinstance(child, (ast.stmt, ast.expr)):
                last = min(child.end_lineno or child.lineno, len(lines))
                if depth + ends[last] - ends[min(child.lineno, last) - 1] < limits.DEEPEST_NESTING:
                    continue
            pending.append((child, depth + 1))
    return False
