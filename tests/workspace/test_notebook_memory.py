"""A notebook's outputs are held a few times over, however many fixes it gets."""

import json
import sys
import tracemalloc
from pathlib import Path

import pytest
from command_line import SECOND_BUG, SECOND_FIXED, autofix, git_apply, report, write

from autofix.cli import interactive
from autofix.cli.main import run

START = b"import torch\nlayer = torch.nn.Linear(3, 3)\nx = torch.ones(2, 3)\n"
CELLS, PLOT = 12, 500_000


def notebook(bugs: int, indent: int | None = 1) -> bytes:
    plot = {"data": {"image/png": "A" * PLOT}, "metadata": {}, "output_type": "display_data"}
    codes = [START + SECOND_BUG] * bugs + [START + SECOND_FIXED] * (CELLS - bugs)
    cells = [
        {"cell_type": "code", "outputs": [plot], "source": code.decode().splitlines(keepends=True)}
        for code in codes
    ]
    return json.dumps({"cells": cells, "nbformat": 4}, indent=indent).encode()


class Agreeing(interactive.Prompter):
    def __init__(self) -> None:
        self.style = interactive.Style(colour=False)

    def picks(self, offer: str, count: int) -> int:
        sys.stderr.write(offer)
        return 1


def peak_of(*arguments: str) -> int:
    tracemalloc.start()
    try:
        assert run(arguments) in (0, 1)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("mode", "indent", "writes"),
    [
        ("--format=text", 1, True),
        ("--dry-run", 1, False),
        ("--interactive", 1, True),
        ("--format=json", 1, True),
        ("--format=json", None, True),
        ("--format=sarif", 1, False),
        ("--format=sarif", None, False),
        ("apply", 1, True),
    ],
)
def test_more_fixes_need_no_more_copies(folder, monkeypatch, mode, indent, writes):
    monkeypatch.setattr(interactive, "Prompter", Agreeing)
    peaks, arguments = [], ("--no-cache", mode, ".")
    write({"n.ipynb": notebook(1)})
    run(["--check", "."])  # so that no import is measured
    for bugs in (2, CELLS):
        write({"n.ipynb": notebook(bugs, indent)})
        if mode == "apply":
            write({"../fixes.patch": autofix("--dry-run", ".").stdout})
            arguments = ("apply", "../fixes.patch")
        peaks.append(peak_of(*arguments))
        is_right = Path("n.ipynb").read_bytes() == notebook(0 if writes else bugs, indent)
        assert is_right
    assert peaks[1] - peaks[0] < 4 * CELLS * PLOT


def test_the_diffs_in_the_json_report_patch_the_file(folder):
    write({"n.ipynb": notebook(3)})
    for finding in report(".")["findings"]:
        git_apply(finding["fix"]["diff"].encode())
    is_fixed = Path("n.ipynb").read_bytes() == notebook(0)
    assert is_fixed
