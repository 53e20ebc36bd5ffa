"""Running one cell under the tracer, in the kernel's own process."""

from __future__ import annotations

import ast
import sys
from importlib import import_module
from pathlib import Path
from typing import Any

from autofix.runtime.process import TRACER_PACKAGE, write_live_tracer
from autofix.syntax.source import split_lines


def run_traced(shell: Any, cell: str, folder: Path) -> object:
    """Give the cell's last value, or raise its error. The tracer's events stay in the folder."""
    code = shell.transform_cell(cell)
    name = shell.compile.cache(code, shell.execution_count)
    tree = shell.compile.ast_parse(code, name)
    shown = _take_shown_value(tree, code)
    statements = shell.compile(tree, name, "exec")
    value = shell.compile(ast.Expression(shown), name, "eval") if shown else "None"
    write_live_tracer(folder)
    sys.path.insert(0, str(folder))
    try:
        live = import_module(f"{TRACER_PACKAGE}.live")
    finally:
        sys.path.remove(str(folder))
        # The next cell gets a tracer that remembers nothing.
        for name in [each for each in sys.modules if each.startswith(TRACER_PACKAGE)]:
            del sys.modules[name]
    with live.traced():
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
