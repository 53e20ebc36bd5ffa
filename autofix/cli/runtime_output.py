"""Paragraphs that `explain`, `run` and `verify` print beside a report."""

from __future__ import annotations

import sys
import textwrap
from collections.abc import Iterable, Sequence
from typing import TextIO

from autofix.cli.streams import wants_colour, write_text
from autofix.report.excerpt import PAGE_WIDTH
from autofix.report.style import Style, Tone, harmless
from autofix.runtime.learning.table import ModuleRow, render_table


def say(text: str) -> None:
    write_text(sys.stderr, f"autofix: {harmless(text)}\n")


def print_section(stream: TextIO, heading: str, paragraphs: Iterable[str]) -> None:
    lines = [
        line
        for paragraph in paragraphs
        for line in textwrap.wrap(
            harmless(paragraph),
            PAGE_WIDTH,
            initial_indent="  - ",
            subsequent_indent="    ",
            break_long_words=False,
            break_on_hyphens=False,
        )
    ]
    if lines:
        title = Style(wants_colour(stream)).paint(heading, Tone.STRONG)
        write_text(stream, "\n".join([title, *lines]) + "\n\n")


def print_table(stream: TextIO, rows: Sequence[ModuleRow]) -> None:
    write_text(stream, render_table(rows, Style(wants_colour(stream))))
