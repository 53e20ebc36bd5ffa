"""Colour, and making text from users' files harmless to a terminal."""

from __future__ import annotations

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass

from autofix.backports import StrEnum

_TAB = " " * 4
_MOST_NAMED = 3


class Tone(StrEnum):
    """The values are ANSI colour codes."""

    PLAIN = ""
    STRONG = "1"
    ERROR = "1;31"
    GOOD = "1;32"
    WARNING = "1;33"
    FRAME = "1;34"
    REMOVED = "31"
    ADDED = "32"
    HUNK = "36"


@dataclass(frozen=True)
class Style:
    colour: bool = False

    def paint(self, text: str, tone: Tone = Tone.PLAIN) -> str:
        """`text` made harmless, in the tone's colour if there is colour."""
        text = harmless(text)
        return f"\x1b[{tone}m{text}\x1b[0m" if self.colour and tone and text else text


def harmless(text: str) -> str:
    """Spell out what could move the cursor, recolour or reorder text, or start a new line."""
    return text if text.isprintable() else "".join(map(_visible, text))


def _visible(character: str) -> str:
    if character == "\t":
        return _TAB
    if character.isprintable() or unicodedata.category(character) == "Zs":
        return character
    return character.encode("unicode_escape").decode("ascii")


def width(text: str) -> int:
    """How many terminal cells harmless text takes."""
    return len(text) if text.isascii() else sum(map(_cells, text))


def _cells(character: str) -> int:
    if unicodedata.category(character) in ("Mn", "Me"):
        return 0
    return 2 if unicodedata.east_asian_width(character) in ("W", "F") else 1


def counted(number: int, singular: str, plural: str = "") -> str:
    return f"{number} {singular if number == 1 else plural or singular + 's'}"


def listed(names: Sequence[str], noun: str) -> str:
    """The names if they are few, else their number."""
    return ", ".join(names) if 0 < len(names) <= _MOST_NAMED else counted(len(names), noun)
