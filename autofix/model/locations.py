"""Where something stands in the text that was analysed."""

from __future__ import annotations

from dataclasses import dataclass

Span = tuple[int, int, int, int]
"""First line, first byte column, last line, end byte column, as `ast` counts them."""
Line = tuple[str, int]
"""A file, and a line of it before any fix."""


@dataclass(frozen=True)
class Location:
    path: str
    span: Span
    """The position in the text that was analysed, which may already hold fixes."""
    line: int
    """The line of the user's file."""
    statement_line: int = 0
    """Where the enclosing statement starts, in the user's file."""
    scope: str = ""
    code: str = ""
    """The code at this location, without comments and layout."""


Stack = tuple[Location, ...]
"""The calls that lead to a place and then the place itself, outermost first."""
