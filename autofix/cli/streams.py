"""Write to standard output and standard error, whatever they are connected to."""

from __future__ import annotations

import os
import sys
from typing import TextIO

from autofix.report.style import Style, Tone


def wants_colour(stream: TextIO) -> bool:
    return stream.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"


def write_text(stream: TextIO, text: str) -> None:
    write_bytes(stream, text.encode(stream.encoding or "utf-8", "backslashreplace"))


def write_bytes(stream: TextIO, content: bytes) -> None:
    try:
        stream.flush()
        # Unbuffered streams may take only a part, and half a patch must not pass for a whole one.
        rest = memoryview(content)
        while rest:
            rest = rest[stream.buffer.write(rest) :]
        stream.buffer.flush()
    except OSError as error:
        # Python flushes again as it exits, and would print a second complaint.
        with open(os.devnull, "wb") as nowhere:
            os.dup2(nowhere.fileno(), stream.fileno())
        # A reader such as `head` may stop early; that is no failure.
        if not isinstance(error, BrokenPipeError):
            raise


def print_error(message: str) -> None:
    style = Style(wants_colour(sys.stderr))
    write_text(sys.stderr, f"{style.paint('error', Tone.ERROR)}: {style.paint(message)}\n")
