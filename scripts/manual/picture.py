"""A picture of a real report, in the colours that a terminal gets."""

from __future__ import annotations

import io
import os
import pty
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from rich.console import Console
from rich.text import Text

_ARGUMENTS = ("--check", "--no-cache", "actor_critic.py")
_SVG = """\
<svg viewBox="0 0 {width} {height}" xmlns="http://www.w3.org/2000/svg">
<style>
.{unique_id}-matrix {{ font: {char_height}px "DejaVu Sans Mono", Menlo, Consolas, monospace }}
.{unique_id}-title {{ font: bold 18px sans-serif }}
{styles}
</style>
<defs>{lines}</defs>
{chrome}
<g transform="translate({terminal_x}, {terminal_y})"><g class="{unique_id}-matrix">{matrix}</g></g>
</svg>
"""
"""Unlike rich's own template, this one loads no font from the web."""


def of_report(examples: Path) -> str:
    console = Console(record=True, width=104, file=io.StringIO(), color_system="truecolor")
    console.print(Text.from_ansi(_on_a_terminal(examples).rstrip()))
    return console.export_svg(title="autofix --check actor_critic.py", code_format=_SVG)


def _on_a_terminal(folder: Path) -> str:
    reader, terminal = pty.openpty()
    environment = {name: value for name, value in os.environ.items() if name != "NO_COLOR"}
    with subprocess.Popen(
        [sys.executable, "-m", "autofix", *_ARGUMENTS],
        cwd=folder,
        env=environment | {"TERM": "xterm"},
        stdout=terminal,
        stderr=subprocess.DEVNULL,
    ):
        os.close(terminal)
        output = b""
        with suppress(OSError):  # Linux ends a closed terminal with an error.
            while chunk := os.read(reader, 1 << 16):
                output += chunk
    os.close(reader)
    return output.decode().replace("\r\n", "\n")
