"""The names that `pytest.mark.parametrize` gives a test, such as those of the layers to try."""

from __future__ import annotations

import ast

from autofix.index.mentions import last_name


def listed_texts(test: ast.AST, parameter: str) -> dict[str, ast.expr]:
    """The values of a test's parameter with their syntax, if its table has only strings for it."""
    for decorator in getattr(test, "decorator_list", ()):
        match decorator:
            case ast.Call(args=[ast.Constant(str(header)), ast.List(rows) | ast.Tuple(rows), *_]):
                columns = header.replace(",", " ").split()
                if last_name(decorator) == "parametrize" and parameter in columns:
                    return _column(rows, columns.index(parameter), len(columns))
    return {}


def _column(rows: list[ast.expr], position: int, width: int) -> dict[str, ast.expr]:
    texts: dict[str, ast.expr] = {}
    for row in rows:
        cells = getattr(row, "elts", []) if width > 1 else [row]
        match cells[position : position + 1]:
            case [ast.Constant(str(text)) as cell]:
                texts[text] = cell
            case _:
                return {}
    return texts
