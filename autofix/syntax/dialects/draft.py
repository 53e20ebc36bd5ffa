"""A text that is being overwritten in place."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Sequence

from autofix.syntax.dialects.lexing import Token
from autofix.syntax.dialects.marks import OldSyntax


class Draft:
    def __init__(self, text: str) -> None:
        self._content = bytearray(text.encode())
        self.original = self._content.decode("latin-1")
        """The text with one character for each byte, since `ast` counts its columns in bytes."""
        ends = re.finditer(r"\r\n?|\n", self.original)
        self._line_starts = [0, *(end.end() for end in ends)]
        self.old: list[OldSyntax] = []
        self.calls: dict[tuple[int, int], str] = {}
        """Where a tuple stands for a `print` or `exec` statement."""
        self.strings: set[tuple[int, int]] = set()
        """Where a list of its fields stands for an f-string."""

    @property
    def text(self) -> str:
        return self._content.decode()

    def position(self, offset: int) -> tuple[int, int]:
        line = bisect_right(self._line_starts, offset)
        return line, offset - self._line_starts[line - 1]

    def put(self, offset: int, text: str) -> None:
        self._content[offset : offset + len(text)] = text.encode("latin-1")

    def blank(self, start: int, end: int, text: str = "") -> None:
        """Leave only the line ends, and `text` at the start."""
        self.put(start, re.sub(r"[^\r\n]", " ", self.original[start:end]))
        self.put(start, text)

    def note(self, token: Token, description: str) -> None:
        self.old.append(OldSyntax(self.position(token.start)[0], description))


def closing(tokens: Sequence[Token], opening: int) -> int:
    """The index of the bracket that closes this one, or of the last token if none does."""
    later = range(opening + 1, len(tokens))
    return next((i for i in later if tokens[i].depth <= tokens[opening].depth), len(tokens) - 1)
