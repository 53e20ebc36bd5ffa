"""Running the body of a cell magic as IPython runs a cell."""

from __future__ import annotations

import ast
from typing import Any

from autofix.syntax.source import split_lines


def run_body(shell: Any, cell: str) -> object:
    """Give the cell's last value, or raise its error."""
    code = shell.transform_cell(cell)
    name = shell.compile.cache(code, shell.execution_count)
    tree = shell.compile.ast_parse(code, name)
    shown = _take_shown_value(tree, code)
    statements = shell.compile(tree, name, "exec")
    value = shell.compile(ast.Expression(shown), name, "eval") if shown else "None"
    exec(statements, shell.user_global_ns, shell.user_ns)
    return eval(value, shell.user_global_ns, shell.user_ns)


def _take_shown_value(tree: ast.Module, code: str) -> ast.expr | None:
    """Remove the last expression, which IPython shows unless a semicolon follows it."""
    if not tree.body or not isinstance(last := tree.body[-1], ast.Expr):
        return None
    rest = split_lines(code)[(last.end_lineno or last.lineno) - 1].encode()[last.end_col_offset :]
    if rest.lstrip().startswith(b";"):
        return None
    tree.body.pop()
    return last.value
