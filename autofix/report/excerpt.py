"""Draw lines of one file with labelled spans under them."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from autofix.model.findings import Place
from autofix.report.style import Style, Tone, harmless, width

PAGE_WIDTH = 100
LONGEST_LINE = 140
_LEAD_IN = 30
_MOST_CONTINUATION_LINES = 3
_NARROWEST_LABEL = 40


@dataclass(frozen=True)
class Underline:
    place: Place
    label: str
    primary: bool = False


@dataclass(frozen=True)
class Margin:
    """The margin that every line of one finding shares."""

    style: Style
    digits: int

    def row(self, content: str = "", number: int | None = None) -> str:
        edge = self.style.paint(f"{number or '':>{self.digits}} |", Tone.FRAME)
        return f"{edge} {content}" if content else edge

    def gap(self) -> str:
        return self.style.paint("...", Tone.FRAME)

    def pointer(self, arrow: str, location: str) -> str:
        return f"{' ' * self.digits}{self.style.paint(arrow, Tone.FRAME)} {harmless(location)}"

    def note(self, heading: str, text: str, tone: Tone = Tone.STRONG) -> Iterator[str]:
        first, *rest = wrapped(f"{heading}: {text}", PAGE_WIDTH - self.digits - 3)
        blank = " " * (self.digits + 1)
        bullet = self.style.paint("=", Tone.FRAME)
        yield f"{blank}{bullet} {self.style.paint(heading, tone)}{first.removeprefix(heading)}"
        yield from map(self.item, rest)

    def item(self, text: str) -> str:
        """A line that goes on from a note."""
        return f"{' ' * (self.digits + 3)}{harmless(text)}"


def wrapped(text: str, columns: int) -> list[str]:
    """Harmless lines of prose. Paths and names are never split, so they can be copied."""
    lines = textwrap.wrap(harmless(text), columns, break_long_words=False, break_on_hyphens=False)
    return lines or [""]


def source_lines(text: str) -> list[str]:
    """Lines as Python numbers them."""
    return re.split(r"\r\n|\r|\n", text)


def excerpt(lines: Sequence[str], marks: Sequence[Underline], margin: Margin) -> Iterator[str]:
    shown = _lines_to_show(marks, len(lines))
    indent = min(
        (indent_of(lines[number - 1]) for number in shown if lines[number - 1].strip()), default=0
    )
    for index, number in enumerate(shown):
        if index and number > shown[index - 1] + 1:
            yield margin.gap()
        on_line = [mark for mark in marks if mark.place.line == number]
        yield from _marked_line(lines[number - 1], number, indent, on_line, margin)
    for mark in marks:
        if mark.place.line not in shown:
            yield margin.row(harmless(f"line {mark.place.line}: {mark.label}"))


def _lines_to_show(marks: Sequence[Underline], line_count: int) -> list[int]:
    numbers: set[int] = set()
    for place in (mark.place for mark in marks):
        is_short = 0 < place.end_line - place.line <= _MOST_CONTINUATION_LINES
        numbers.update(range(place.line, (place.end_line if is_short else place.line) + 1))
    # A single hidden line would take as much room as the dots that replace it.
    numbers |= {number + 1 for number in numbers if number + 2 in numbers}
    return sorted(number for number in numbers if 1 <= number <= line_count)


def indent_of(line: str) -> int:
    return len(line) - len(line.lstrip(" \t"))


def _marked_line(
    line: str, number: int, indent: int, marks: Sequence[Underline], margin: Margin
) -> Iterator[str]:
    line = line.rstrip()
    window = None
    for mark in sorted(marks, key=lambda mark: _span(mark.place, line)):
        start, end = _span(mark.place, line)
        # A very long line is shown again for each span that lies beyond the part on display.
        if window is None or start >= window + LONGEST_LINE:
            window = indent if start - indent < LONGEST_LINE - _LEAD_IN else start - _LEAD_IN
            yield margin.row(_clipped(line, window, indent), number)
        start = max(start, window)
        offset = width(harmless(line[window:start])) + (3 if window > indent else 0)
        length = width(harmless(line[start : min(end, window + LONGEST_LINE)]))
        yield from _underline(mark, offset, max(length, 1), margin)
    if window is None:
        yield margin.row(_clipped(line, indent, indent), number)


def _span(place: Place, line: str) -> tuple[int, int]:
    start = max(place.column - 1, indent_of(line))
    ends_here = place.end_line == place.line and place.end_column
    return start, place.end_column - 1 if ends_here else len(line)


def _clipped(line: str, window: int, indent: int) -> str:
    before = "..." if window > indent else ""
    after = "..." if len(line) > window + LONGEST_LINE else ""
    return before + harmless(line[window : window + LONGEST_LINE]) + after


def _underline(mark: Underline, offset: int, length: int, margin: Margin) -> Iterator[str]:
    symbol, tone = ("^", Tone.ERROR) if mark.primary else ("-", Tone.FRAME)
    room = PAGE_WIDTH - margin.digits - 3 - offset
    rows = [symbol * length]
    if length + 1 + width(harmless(mark.label)) <= room:
        rows[0] = f"{rows[0]} {mark.label}".rstrip()
    elif mark.label:
        rows += wrapped(mark.label, max(room, _NARROWEST_LABEL))
    for row in rows:
        yield margin.row(" " * offset + margin.style.paint(row, tone))
