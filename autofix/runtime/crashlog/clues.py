"""Looking in the syntax for the cause of an error that no finding explains."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator
from typing import NamedTuple

from autofix.index.mentions import Mention, definitions, last_name, mentions
from autofix.index.scopes import own_nodes, scope_of
from autofix.model.locations import Stack
from autofix.proof.doubts import code_at
from autofix.runtime.locator import Locator
from autofix.runtime.messages import Message
from autofix.syntax.source import Source


class CrashScene(NamedTuple):
    locator: Locator
    message: Message
    raised: Stack
    forward: Stack = ()


class Clue(NamedTuple):
    source: Source
    node: ast.AST
    reason: str = ""

    def __str__(self) -> str:
        reason = f": {self.reason}" if self.reason else ""
        return f"Look at {code_at(self.source, self.node).text}{reason}."


Search = Callable[[CrashScene], Iterator[Mention | Clue]]


def _behind(source: Source, start: ast.AST) -> Iterator[ast.stmt]:
    """The node's statement, and the assignments in its function that lead to it, latest first."""
    statement = source.statement(start)
    names = {ast.unparse(n) for n in ast.walk(statement) if isinstance(n, ast.Name | ast.Attribute)}
    yield statement
    earlier = [
        each
        for each in own_nodes(scope_of(source, statement))
        if isinstance(each, ast.Assign | ast.AugAssign) and each.lineno < statement.lineno
    ]
    for each in sorted(earlier, key=lambda each: -each.lineno):
        parts = [n for n in ast.walk(each) if isinstance(n, ast.Name | ast.Attribute)]
        if any(isinstance(n.ctx, ast.Store) and ast.unparse(n) in names for n in parts):
            names |= set(map(ast.unparse, parts))
            yield each


def leading_to_error(scene: CrashScene) -> Iterator[Mention]:
    """Innermost first, and then the bodies of the functions that those statements call."""
    found = [
        (source, statement)
        for source, node in map(scene.locator.syntax, reversed(scene.raised))
        for statement in _behind(source, node)
    ]
    yield from found
    for source, statement in found:
        called = (last_name(each) for each in ast.walk(statement) if isinstance(each, ast.Call))
        for name in dict.fromkeys(called):
            for home, function in definitions(scene.locator.project, [source.path], name):
                for last in (each for each in ast.walk(function) if isinstance(each, ast.Return)):
                    yield from ((home, each) for each in _behind(home, last))


def raising_line(scene: CrashScene) -> Iterator[Mention]:
    yield from map(scene.locator.syntax, scene.raised[-1:])


def uses(*names: str) -> Search:
    def search(scene: CrashScene) -> Iterator[Mention]:
        for source, statement in leading_to_error(scene):
            for node in ast.walk(statement):
                if isinstance(node, ast.Attribute | ast.Name) and last_name(node) in names:
                    yield source, statement
            for outer in source.ancestors(statement):
                managers = [each.context_expr for each in getattr(outer, "items", ())]
                for each in (*managers, *getattr(outer, "decorator_list", ())):
                    if last_name(each) in names:
                        yield source, each

    return search


def anywhere(*names: str) -> Search:
    """A search for these names on the way to the error or, failing that, in all the project."""

    def search(scene: CrashScene) -> Iterator[Mention | Clue]:
        near = list(uses(*names)(scene))
        everywhere = mentions(scene.locator.project, scene.locator.project.paths, names)
        yield from near or (
            (s, n) for s, n in everywhere if isinstance(n, ast.Attribute | ast.Name)
        )

    return search
