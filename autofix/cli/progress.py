"""What a terminal shows during a run: a progress bar, and the findings that await their fixes.

It has no thread, since workers fork only when there is none.
"""

from __future__ import annotations

import os
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from itertools import accumulate

from autofix.cli.streams import write_text
from autofix.model.findings import Finding
from autofix.report.concise import finding_line
from autofix.report.style import harmless, width

_PATIENCE = 0.5
_INTERVAL = 0.1
"""Seconds before the first drawing, and between two."""
_CELLS = 24
_ERASE_LINE = "\r\x1b[K"
_ERASE_LINE_ABOVE = "\x1b[A" + _ERASE_LINE


class ProgressBar:
    def __init__(self) -> None:
        self.is_enabled = sys.stderr.isatty() and os.environ.get("TERM") != "dumb"
        self._due = time.monotonic() + _PATIENCE
        self._is_shown = False
        self._rows_above = 0

    def show(self, phase: str, done: int, total: int) -> None:
        if not self.is_enabled or (now := time.monotonic()) < self._due:
            return
        self._due = now + _INTERVAL
        filled = "#" * (_CELLS * done // max(total, done, 1))
        self._is_shown = True
        with suppress(OSError):
            write_text(sys.stderr, _row(f"{phase} [{filled:-<{_CELLS}}] {done}/{total}"))

    def announce(self, findings: Sequence[Finding]) -> None:
        """Print a line for each finding above the bar at once, as seeking a fix may take long."""
        with suppress(OSError):
            # What has scrolled off the screen could not be erased.
            room = max(0, _screen().lines - 2 - self._rows_above)
            lines = [harmless(finding_line(each)) for each in findings[:room]]
            if 0 < room < len(findings):
                lines[-1] = f"and {len(findings) - room + 1} more"
            self._rows_above, self._due = self._rows_above + len(lines), 0
            write_text(sys.stderr, "".join(f"{_row(line)}\n" for line in lines))

    def clear(self) -> None:
        if self._is_shown:
            self._is_shown = False
            with suppress(OSError):
                write_text(sys.stderr, _ERASE_LINE)

    def withdraw(self) -> None:
        """Erase the findings too, to make way for their full account."""
        self.clear()
        rows, self._rows_above = self._rows_above, 0
        if rows:
            with suppress(OSError):
                write_text(sys.stderr, _ERASE_LINE_ABOVE * rows)


def _screen() -> os.terminal_size:
    columns, lines = os.get_terminal_size(sys.stderr.fileno())
    return os.terminal_size((columns or 80, lines or 24))


def _row(line: str) -> str:
    """Text that replaces the current row. It is cut, as a wrapped line could not be erased."""
    columns = _screen().columns
    return _ERASE_LINE + line[: sum(cells < columns for cells in accumulate(map(width, line)))]
