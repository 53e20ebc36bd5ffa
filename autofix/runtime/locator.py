"""Finding the syntax that a stack's lines and spans stand for."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from autofix.index.project import Project
from autofix.model.locations import Location, Stack
from autofix.repair.idioms import is_write_syntax
from autofix.runtime.recording import RecordedFrame, RecordedStack
from autofix.syntax.locating import location
from autofix.syntax.source import Located, Source, span_of

_ACTIVE = (ast.Call, ast.BinOp, ast.Subscript, ast.AugAssign, ast.UnaryOp)


class Locator:
    def __init__(self, project: Project) -> None:
        self.project = project
        self._paths = frozenset(project.paths)
        self._nodes: dict[tuple[RecordedFrame, bool], Located | None] = {}

    def source(self, path: str) -> Source | None:
        return self.project.source(path) if path in self._paths else None

    def stack(self, levels: RecordedStack, *, is_write: bool = False) -> Stack:
        """The part that lies in the project."""
        locations = []
        for position, level in enumerate(levels, 1):
            source, key = self.source(level.path), (level, is_write and position == len(levels))
            if source and key not in self._nodes:
                self._nodes[key] = _node_at(source, *key)
            if source and (node := self._nodes[key]):
                locations.append(location(source, node))
        return tuple(locations)

    def syntax(self, place: Location) -> tuple[Source, Located]:
        source = self.source(place.path)
        assert source is not None
        return source, [n for n in _covering(source, place.span[0]) if span_of(n) == place.span][-1]


def _covering(source: Source, line: int) -> Iterator[Located]:
    """Outer nodes come before inner ones."""
    for node in source.parents:
        if isinstance(node, ast.expr | ast.stmt) and node.lineno <= line <= (node.end_lineno or 0):
            yield node


def _node_at(source: Source, level: RecordedFrame, is_write: bool) -> Located | None:
    nodes = list(_covering(source, level.line))
    if level.span:
        # The span of a method call that runs over several lines starts at the method's name.
        ending = [node for node in nodes if span_of(node)[2:] == level.span[2:]]
        around = [node for node in ending if span_of(node)[:2] <= level.span[:2]]
        active = [node for node in around if isinstance(node, _ACTIVE)]
        if found := active or around:
            return found[-1]
    statement = next((node for node in reversed(nodes) if isinstance(node, ast.stmt)), None)
    if statement is None:
        return None
    own = [node for node in nodes if source.statement(node) is statement]
    writes = [node for node in own if is_write and is_write_syntax(node)]
    active = [node for node in own if isinstance(node, _ACTIVE) and not is_write_syntax(node)]
    return next(iter([*writes, *active]), statement)


def shared_depth(first: Stack, second: Stack) -> int:
    """The level of the innermost call that both stacks lie in."""
    depth = 0
    while depth + 1 < min(len(first), len(second)) and first[depth] == second[depth]:
        if (first[depth + 1].path, first[depth + 1].scope) != (
            second[depth + 1].path,
            second[depth + 1].scope,
        ):
            break
        depth += 1
    return depth
