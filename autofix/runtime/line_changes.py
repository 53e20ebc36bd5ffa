"""How the lines of two versions of a file correspond."""

from __future__ import annotations

import ast

from autofix.patch.matching import differences
from autofix.syntax.parsing import UnparsableError, parse
from autofix.syntax.source import split_lines

_INERT = (ast.Global, ast.Nonlocal, ast.Pass, ast.Try)
_BLOCKS = (ast.stmt, ast.ExceptHandler, ast.match_case)


def changed_statements(old: str, new: str) -> tuple[dict[int, int], dict[int, int]]:
    """For each text, the lines of the statements that the other lacks, each with the first."""
    found = differences(split_lines(old), split_lines(new))
    return (
        statements_on(old, {n + 1 for each in found for n in range(each.old_start, each.old_end)}),
        statements_on(new, {n + 1 for each in found for n in range(each.new_start, each.new_end)}),
    )


def statements_on(text: str, changed: set[int]) -> dict[int, int]:
    try:
        tree = parse(text)
    except UnparsableError:
        return {line: min(changed) for line in changed}
    found: dict[int, int] = {}
    for node in ast.walk(tree):
        is_docstring = isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
        if isinstance(node, ast.stmt) and not isinstance(node, _INERT) and not is_docstring:
            # Of a compound statement, only the header is its own.
            parts = [each for each in ast.iter_child_nodes(node) if not isinstance(each, _BLOCKS)]
            inside = (n for each in parts for n in ast.walk(each))
            last = max(node.lineno, *(getattr(n, "end_lineno", 0) for n in inside), 0)
            first = min(
                node.lineno, *(each.lineno for each in parts if hasattr(each, "lineno")), last
            )
            if not changed.isdisjoint(range(first, last + 1)):
                found |= dict.fromkeys(range(first, last + 1), first)
    return found


def origins(old: str, new: str) -> list[int]:
    """For each line of the new text, the line of the old one that it most likely came from."""
    old_lines, new_lines = split_lines(old), split_lines(new)
    found = differences(old_lines, new_lines)
    moved = {old_lines[n].strip(): n + 1 for d in found for n in range(d.old_start, d.old_end)}
    result: list[int] = []
    shift = 0
    for each in found:
        result += range(len(result) + shift + 1, each.new_start + shift + 1)
        for offset, line in enumerate(new_lines[each.new_start : each.new_end], 1):
            nearest = min(each.old_start + offset, max(each.old_end, each.old_start + 1))
            result.append(moved.get(line.strip(), nearest))
        shift = each.old_end - each.new_end
    return [*result, *range(len(result) + shift + 1, len(new_lines) + shift + 1)]
