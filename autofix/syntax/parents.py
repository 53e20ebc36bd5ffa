"""What encloses each node of a syntax tree."""

from __future__ import annotations

import ast
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property

from autofix.syntax.children import children


def _links(root: ast.AST) -> dict[ast.AST, ast.AST]:
    """The parent of each node, in the order of `ast.walk` and at a fifth of its cost."""
    links, nodes = {}, [root]
    for node in nodes:
        for child in children(node):
            links[child] = node
            nodes.append(child)
    return links


class Parents(Mapping[ast.AST, ast.AST]):
    """Worked out for one top-level statement at a time, as each tried fix makes a new tree."""

    def __init__(self, tree: ast.Module) -> None:
        self._tree = tree
        self._known: dict[ast.AST, ast.AST] = {}

    @cached_property
    def _all(self) -> dict[ast.AST, ast.AST]:
        return _links(self._tree)

    def _statements_at(self, line: int) -> Iterable[ast.stmt]:
        body = self._tree.body
        first = bisect_left(body, line, key=lambda statement: statement.end_lineno or 0)
        # The first may begin below the line, which then holds a decorator.
        last = bisect_left(body, line + 1, first, key=lambda statement: statement.lineno)
        return body[first : max(last, first + 1)]

    def near(self, line: int) -> Iterator[ast.AST]:
        """The nodes of the top-level statements on a line, each after those around it."""
        for statement in self._statements_at(line):
            yield statement
            yield from _links(statement)

    def __getitem__(self, node: ast.AST) -> ast.AST:
        if node not in self._known and node is not self._tree:
            if not hasattr(node, "lineno"):
                return self._all[node]
            for statement in self._statements_at(node.lineno):
                if statement not in self._known:
                    self._known |= {statement: self._tree} | _links(statement)
        return self._known[node]

    def __iter__(self) -> Iterator[ast.AST]:
        return iter(self._all)

    def __len__(self) -> int:
        return len(self._all)
