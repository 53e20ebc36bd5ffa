"""Cheap facts about functions, mostly read from their text, that decide what is worth running."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from weakref import WeakKeyDictionary

from autofix.analysis.project import top_level
from autofix.analysis.source import FunctionNode, Source

_BACKWARD = re.compile(r"(?<!def )\b(?:manual_)?backward\s*\(|autograd\.grad\b|\.fit\(")
_WRITE = re.compile(
    r"[-+*/%]=|\]\s*=(?!=)|\][^=\n]*\] = |[a-z0-9]_\(|inplace|\bout=|load_state_dict|\.step\(|\(True\)"
)
_CALLED = re.compile(r"(?<!def )\b([A-Za-z_]\w*)\(")


@dataclass(eq=False)
class Routine:
    """A top-level function, a method, or the statements of a module."""

    source: Source
    class_name: str | None
    name: str | None
    text: str

    @cached_property
    def has_backward(self) -> bool:
        return ("backward" in self.text or "grad" in self.text or "fit(" in self.text) and bool(
            _BACKWARD.search(self.text)
        )

    @cached_property
    def has_write(self) -> bool:
        return _WRITE.search(self.text) is not None

    @cached_property
    def called(self) -> frozenset[str]:
        return frozenset(_CALLED.findall(self.text))


_ROUTINES: WeakKeyDictionary[Source, list[Routine]] = WeakKeyDictionary()
_GENERATORS: WeakKeyDictionary[ast.AST, bool] = WeakKeyDictionary()


def text_of(source: Source, node: ast.stmt | ast.expr) -> str:
    return "".join(source.lines[node.lineno - 1 : node.end_lineno])


def routines(source: Source) -> list[Routine]:
    if source not in _ROUTINES:
        _ROUTINES[source] = list(_routines(source))
    return _ROUTINES[source]


def _routines(source: Source) -> Iterator[Routine]:
    loose: list[str] = []
    for statement in top_level(source.tree.body):
        if isinstance(statement, FunctionNode):
            yield Routine(source, None, statement.name, text_of(source, statement))
        elif isinstance(statement, ast.ClassDef):
            for member in statement.body:
                if isinstance(member, FunctionNode):
                    yield Routine(source, statement.name, member.name, text_of(source, member))
        elif not isinstance(statement, ast.Import | ast.ImportFrom):
            loose.append(text_of(source, statement))
    yield Routine(source, None, None, "".join(loose))


def may_write(source: Source, function: ast.AST | None) -> bool:
    if not isinstance(function, FunctionNode):
        return True
    text = text_of(source, function)
    return bool(_WRITE.search(text) or _BACKWARD.search(text))


def is_generator(node: FunctionNode | ast.Lambda, source: Source) -> bool:
    known = _GENERATORS.get(node)
    if known is None:
        known = _GENERATORS[node] = "yield" in text_of(source, node) and _yields(node)
    return known


def _yields(node: ast.AST) -> bool:
    return any(
        isinstance(child, ast.Yield | ast.YieldFrom)
        or (not isinstance(child, FunctionNode | ast.Lambda) and _yields(child))
        for child in ast.iter_child_nodes(node)
    )
