"""One file's text, its syntax tree, and where its lines stood before any fix."""

from __future__ import annotations

import ast
import re
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from itertools import accumulate
from typing import Any, TypeVar

from autofix.model.locations import Span
from autofix.syntax.parents import Parents
from autofix.syntax.parsing import parse

# Python's own line ends: str.splitlines would also split at form feeds.
_LINE = re.compile(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+")

Located = ast.expr | ast.stmt
FunctionNode = ast.FunctionDef | ast.AsyncFunctionDef


def split_lines(text: str) -> list[str]:
    lines = text.splitlines(keepends=True)
    is_plain = "\r" not in text and len(lines) == text.count("\n") + (not text.endswith("\n"))
    return lines if is_plain and text.isascii() and "\f" not in text else _LINE.findall(text)


def span_of(node: Located) -> Span:
    return node.lineno, node.col_offset, node.end_lineno or node.lineno, node.end_col_offset or 0


class Source:
    def __init__(
        self,
        path: str,
        text: str,
        origins: Sequence[int] | None = None,
        *,
        is_model: bool = False,
        is_installed: bool = False,
    ) -> None:
        self.path = path
        self.text = text
        self.origins = origins
        """For each line, the line of the user's file that it came from; None before any edit."""
        self.is_model = is_model or is_installed
        """Whether the file stands for a library, so that no finding or fix is placed in it."""
        self.is_installed = is_installed
        """Whether the file is a package's own, and not our description."""
        self.tree = parse(text)
        self.derived: dict[tuple[object, ast.AST], Any] = {}
        """What `per_source` functions have read off the syntax."""

    def origin(self, line: int) -> int:
        return line if self.origins is None else self.origins[min(line, len(self.origins)) - 1]

    def lines_from(self, origin: int) -> Sequence[int]:
        """The lines that came from one line of the user's file."""
        return (origin,) if self.origins is None else self._by_origin.get(origin, ())

    @cached_property
    def _by_origin(self) -> dict[int, list[int]]:
        found: dict[int, list[int]] = {}
        for line, origin in enumerate(self.origins or (), 1):
            found.setdefault(origin, []).append(line)
        return found

    @cached_property
    def lines(self) -> list[str]:
        return split_lines(self.text)

    @cached_property
    def line_starts(self) -> list[int]:
        return list(accumulate(map(len, self.lines), initial=0))

    def column(self, line: int, byte_column: int) -> int:
        """The number of characters before a column that `ast` gave in UTF-8 bytes."""
        text = self.lines[line - 1]
        if text.isascii():
            return byte_column
        head = text.encode("utf-8", "replace")[:byte_column]
        return len(head.decode("utf-8", "ignore"))

    def offsets(self, node: Located) -> tuple[int, int]:
        line, column, end_line, end_column = span_of(node)
        return (
            self.line_starts[line - 1] + self.column(line, column),
            self.line_starts[end_line - 1] + self.column(end_line, end_column),
        )

    def segment(self, node: Located) -> str:
        start, end = self.offsets(node)
        return self.text[start:end]

    @cached_property
    def parents(self) -> Parents:
        return Parents(self.tree)

    def ancestors(self, node: ast.AST) -> Iterator[ast.AST]:
        """The node itself, and then what encloses it, innermost first."""
        current: ast.AST | None = node
        while current is not None:
            yield current
            current = self.parents.get(current)

    def statement(self, node: ast.AST) -> ast.stmt:
        return next(each for each in self.ancestors(node) if isinstance(each, ast.stmt))

    def block(self, statement: ast.stmt) -> list[ast.stmt]:
        """The statement and its siblings."""
        parent = self.parents[statement]
        blocks = (getattr(parent, name, ()) for name in ("body", "orelse", "finalbody"))
        return next(list(block) for block in blocks if statement in block)

    def following(self, statement: ast.stmt) -> list[ast.stmt]:
        block = self.block(statement)
        return block[block.index(statement) + 1 :]

    def function(self, node: ast.AST) -> FunctionNode | None:
        return next((each for each in self.ancestors(node) if isinstance(each, FunctionNode)), None)

    def scope_name(self, node: ast.AST) -> str:
        """The dotted name of the classes and functions around a node."""
        scopes = self.ancestors(node)
        names = [each.name for each in scopes if isinstance(each, (FunctionNode, ast.ClassDef))]
        return ".".join(reversed(names))


_Node = TypeVar("_Node", bound=ast.AST)
_Fact = TypeVar("_Fact")
_ABSENT: Any = object()


def per_source(derive: Callable[[Source, _Node], _Fact]) -> Callable[[Source, _Node], _Fact]:
    """Remember what a function says of a node, for as long as the node's file is kept."""

    def remembered(source: Source, node: _Node) -> _Fact:
        fact: _Fact = source.derived.get((derive, node), _ABSENT)
        if fact is _ABSENT:
            fact = source.derived[derive, node] = derive(source, node)
        return fact

    return remembered
