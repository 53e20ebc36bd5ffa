"""`--statistics` and the progress bar, neither of which may disturb the report."""

import io
import os
import re
import sys
import time
from pathlib import Path

import pytest
from command_line import BUG, ERASE, SECOND_BUG, autofix, on_terminal, report, write

from autofix.cli import progress
from autofix.report.style import width

UP = b"\x1b[A"
DEEP = b"".join(b"def f%d(t):\n    return f%d(t)\n" % (n, n + 1) for n in range(300))


def test_json_gains_one_key(folder: Path) -> None:
    write({"a.py": BUG + SECOND_BUG, "b.py": BUG + DEEP + b"f0(h).backward()\n"})
    plain, counted = report("."), report("--statistics", ".")
    statistics = counted.pop("statistics")
    assert counted == plain
    assert statistics["findings"] == {"indexed-write": 2, "augmented-assign": 1}
    assert list(statistics["seconds"]) == ["discover", "scan", "analyse", "repair", "total"]
    assert statistics["spent"]["depth"] >= 1
    assert statistics["cached_entries"] == statistics["entries"] >= 2


def test_text_goes_to_standard_error(folder: Path) -> None:
    write({"a.py": BUG})
    done = autofix("--statistics", ".")
    assert re.search(rb"Findings by rule\n  indexed-write +1\nSeconds by phase\n", done.stderr)
    assert b"Limits reached: none" in done.stderr
    assert b"by rule" not in done.stdout


def test_a_slow_run_shows_a_bar_on_a_terminal_and_erases_it(folder: Path) -> None:
    hook = b"""
import time
from autofix.analysis import paths
from autofix.engine import interpreted_search
def slowed(real):
    return lambda *arguments, **named: time.sleep(0.6) or real(*arguments, **named)
paths.explore = slowed(paths.explore)
interpreted_search.find_fixes = slowed(interpreted_search.find_fixes)
"""
    write({"a.py": BUG, "../hook/sitecustomize.py": hook})
    path = filter(None, [os.path.abspath("../hook"), os.environ.get("PYTHONPATH")])
    shown = on_terminal(".", PYTHONPATH=os.pathsep.join(path), NO_COLOR="1")
    drawn, _, left = shown.rpartition(ERASE)
    assert b"Analysing [" + b"#" * 24 + b"] 1/1" in drawn
    assert re.search(rb"a.py:\d+:1: error\[indexed-write\]: .*\r\n.*Fixing \[-+\] 0/1", drawn)
    assert drawn.count(b"\n") == drawn.count(UP) == 1
    write({"a.py": BUG})
    assert left.replace(b"\r\n", b"\n") == autofix(".").stdout


def test_findings_are_announced_only_as_far_as_the_screen_can_erase_them(folder: Path) -> None:
    write({f"{n}{'界' * 40}.py": BUG for n in range(25)})
    rows = on_terminal("--check", ".").rpartition(UP)[0].decode().split("\r\n")[:-1]
    rows = [row.rpartition(ERASE.decode())[2] for row in rows]
    assert (len(rows), rows[-1]) == (22, "and 4 more")
    assert max(map(width, rows)) < 80


@pytest.mark.parametrize(
    ("is_terminal", "term", "seconds", "is_drawn"),
    [
        (True, "xterm", 0.6, True),
        (True, "xterm", 0.4, False),
        (True, "dumb", 9, False),
        (False, "xterm", 9, False),
    ],
)
def test_when_the_bar_is_drawn(
    monkeypatch: pytest.MonkeyPatch, is_terminal: bool, term: str, seconds: float, is_drawn: bool
) -> None:
    stream, now = io.TextIOWrapper(io.BytesIO()), 0.0
    with monkeypatch.context() as patch:
        patch.setattr(stream, "isatty", lambda: is_terminal)
        patch.setattr(stream, "fileno", lambda: 2)
        patch.setenv("TERM", term)
        patch.setattr(sys, "stderr", stream)
        patch.setattr(os, "get_terminal_size", lambda _: os.terminal_size((15, 24)))
        patch.setattr(time, "monotonic", lambda: now)
        bar = progress.ProgressBar()
        now = seconds
        bar.show("Reading", 1, 8)
        bar.clear()
    assert stream.buffer.getvalue() == (ERASE + b"Reading [###--" + ERASE if is_drawn else b"")
