"""Time autofix beside parsing alone, ruff and TorchFix, paired in one run.

    python -m scripts.benchmark_speed [--only TEXT] [--repeats N] [FOLDER ...]

With no folder it takes the maintained projects of the pinned corpus. ruff and torchfix are looked
for on PATH, and left out with a note when they are missing.
"""

from __future__ import annotations

import argparse
import os
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from scripts.corpus import checkout, pins

PARSE_ONLY = """
import ast, pathlib, warnings
warnings.simplefilter("ignore")
for path in pathlib.Path().rglob("*.py"):
    try: ast.parse(path.read_bytes())
    except SyntaxError: pass
"""
AUTOFIX = str(Path(sys.executable).with_name("autofix"))
COMMANDS = {
    "parse only": [sys.executable, "-c", PARSE_ONLY],
    "autofix, cold": [AUTOFIX, "--dry-run", "--no-cache", "."],
    "autofix, warm": [AUTOFIX, "--dry-run", "."],
    "ruff": ["ruff", "check", "--no-cache", "--isolated", "--quiet", "."],
    "TorchFix": ["torchfix", "."],
}


class Cost(NamedTuple):
    cpu: float
    wall: float
    megabytes: float


def measure(command: list[str], tree: Path) -> Cost:
    """CPU time includes the command's workers; memory is that of its largest process."""
    start = time.perf_counter()
    quiet = subprocess.DEVNULL
    with subprocess.Popen(command, cwd=tree, stdout=quiet, stderr=quiet) as process:
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode not in (0, 1):
        sys.exit(f"{command[0]} exited with {process.returncode} in {tree}")
    wall = time.perf_counter() - start
    return Cost(usage.ru_utime + usage.ru_stime, wall, usage.ru_maxrss / 1024)


def trees(folders: list[Path], only: str) -> Iterator[tuple[str, Path]]:
    yield from ((folder.name, folder) for folder in folders)
    for pin in [] if folders else pins(only):
        with checkout(pin) as tree:
            yield pin.repository, tree


def show(title: str, costs: dict[str, Cost]) -> None:
    print(title)
    for name, cost in costs.items():
        ratio = cost.cpu / costs["parse only"].cpu
        figures = (
            f"{cost.cpu:7.2f} s CPU {ratio:6.2f} x {cost.wall:7.2f} s wall {cost.megabytes:6.0f} MB"
        )
        print(f"  {name:14}{figures}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=(__doc__ or "").splitlines()[0])
    parser.add_argument("folders", nargs="*", type=Path)
    parser.add_argument("--only", default="maintained")
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    commands = {name: words for name, words in COMMANDS.items() if shutil.which(words[0])}
    for name in COMMANDS.keys() - commands.keys():
        print(f"{name} is not installed, and is left out")
    rows: list[dict[str, Cost]] = []
    for title, tree in trees(options.folders, options.only):
        measure(commands["autofix, warm"], tree)  # fills the cache
        rounds = [
            {n: measure(c, tree) for n, c in commands.items()} for _ in range(options.repeats)
        ]
        columns = {name: zip(*(each[name] for each in rounds), strict=True) for name in commands}
        rows.append(
            {name: Cost(*map(statistics.median, column)) for name, column in columns.items()}
        )
        lines = sum(path.read_bytes().count(b"\n") for path in tree.rglob("*.py"))
        show(f"{title}: {lines:,} lines", rows[-1])
    totals = {}
    for name in commands:
        cpu, wall, megabytes = zip(*(row[name] for row in rows), strict=True)
        totals[name] = Cost(sum(cpu), sum(wall), max(megabytes))
    show("in all", totals)


if __name__ == "__main__":
    main()
