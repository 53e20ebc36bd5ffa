"""A progress bar for long runs. It has no thread, since workers fork only when there is none."""

from __future__ import annotations

import os
import sys
import time
from contextlib import suppress

from autofix.cli.streams import write_text

_PATIENCE = 0.5
_INTERVAL = 0.1
"""Seconds before the first drawing, and between two."""
_CELLS = 24
_ERASE_LINE = "\r\x1b[K"


class ProgressBar:
    def __init__(self) -> None:
        self._is_enabled = sys.stderr.isatty() and os.environ.get("TERM") != "dumb"
        self._due = time.monotonic() + _PATIENCE
        self._is_shown = False

    def show(self, phase: str, done: int, total: int) -> None:
        if not self._is_enabled or (now := time.monotonic()) < self._due:
            return
        self._due = now + _INTERVAL
        filled = "#" * (_CELLS * done // max(total, done, 1))
        line = f"{phase} [{filled:-<{_CELLS}}] {done}/{total}"
        self._is_shown = True
        with suppress(OSError):
            # A line that wrapped could not be erased.
            columns = os.get_terminal_size(sys.stderr.fileno()).columns or 80
            write_text(sys.stderr, _ERASE_LINE + line[: columns - 1])

    def clear(self) -> None:
        if self._is_shown:
            self._is_shown = False
            with suppress(OSError):
                write_text(sys.stderr, _ERASE_LINE)
