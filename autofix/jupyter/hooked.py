"""A layer keeps its hooks, so a cell that registers one can only run again on a new layer."""

from __future__ import annotations

import ast
import re
from collections.abc import Collection, Iterator, Mapping, Sequence

_REGISTERS = re.compile(r"register_(?:forward|backward|full_backward)(?:_pre)?_hook")
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)


def layer_holders(variables: Mapping[str, object]) -> set[str]:
    """The kernel's variables that are a layer, or have one as a member or an attribute."""

    def is_layer(value: object) -> bool:
        return hasattr(type(value), "register_forward_hook")

    def members(value: object) -> Collection[object]:
        if isinstance(value, list | tuple):
            return value[:1]
        if isinstance(value, dict):
            return list(value.values())
        # A lazy object would answer an ordinary look-up by loading what it stands for.
        has_attributes = type(value).__dictoffset__ and not isinstance(value, type | type(ast))
        return list(object.__getattribute__(value, "__dict__").values()) if has_attributes else ()

    return {
        name
        for name, value in list(variables.items())
        if is_layer(value) or any(map(is_layer, members(value)))
    }


def hooked_cells(trees: Sequence[ast.Module], holders: set[str]) -> dict[int, set[int]]:
    """For each cell that registers a hook, the cells that have built its layer."""
    statements = [(index, each) for index, tree in enumerate(trees) for each in tree.body]
    definitions = [n for tree in trees for n in ast.walk(tree) if isinstance(n, _DEFINITIONS)]
    found: dict[int, set[int]] = {}
    for position, (index, statement) in enumerate(statements):
        if isinstance(statement, _DEFINITIONS):
            continue
        code = list(_code_run_by(statement, definitions))
        if any(_REGISTERS.fullmatch(name) for each in code for name in _called(each)):
            wanted = {name for each in code for name in _free(each)} & holders
            builders = found.setdefault(index, set())
            for earlier, source in reversed(statements[:position]):
                if bound := wanted & _bound(source):
                    builders.add(earlier)
                    wanted = (wanted - bound) | (_read(source) & holders)
    return found


def _code_run_by(
    statement: ast.stmt,
    definitions: Sequence[ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef],
) -> Iterator[ast.stmt]:
    """The statement, and the functions and classes that it calls by name, at any depth."""
    code = [statement]
    for each in code:
        yield each
        called = _called(each) - {"__init__"}
        code += [other for other in definitions if other.name in called and other not in code]


def _called(statement: ast.stmt) -> set[str]:
    callees = (each.func for each in ast.walk(statement) if isinstance(each, ast.Call))
    return {getattr(each, "attr", None) or getattr(each, "id", "") for each in callees}


def _named(statement: ast.stmt, use: type[ast.expr_context]) -> set[str]:
    names = (each for each in ast.walk(statement) if isinstance(each, ast.Name))
    return {each.id for each in names if isinstance(each.ctx, use)}


def _read(statement: ast.stmt) -> set[str]:
    return _named(statement, ast.Load)


def _bound(statement: ast.stmt) -> set[str]:
    return set() if isinstance(statement, _DEFINITIONS) else _named(statement, ast.Store)


def _free(statement: ast.stmt) -> set[str]:
    """The names in a statement, without arguments and a function's or a loop's variables."""
    own = {each.arg for each in ast.walk(statement) if isinstance(each, ast.arg)}
    if not isinstance(statement, ast.Assign):
        own |= _named(statement, ast.Store)
    return _read(statement) - own
