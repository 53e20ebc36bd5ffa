"""Time autofix beside parsing alone, ruff and TorchFix, paired in one run.

    python -m scripts.benchmark_speed [--only TEXT] [--repeats N] [--cold] [--edits N] [FOLDER ...]

With no folder it takes the maintained projects of the pinned corpus. ruff and torchfix are looked
for on PATH, and left out with a note when they are missing.
"""

from __future__ import annotations

import argparse
import os
import random
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from scripts.corpus import checkout, pins
from scripts.list_findings import AUTOFIX, report_of

PARSE_ONLY = """
import ast, pathlib, warnings
warnings.simplefilter("ignore")
for path in pathlib.Path().rglob("*.py"):
    try: ast.parse(path.read_bytes())
    except SyntaxError: pass
"""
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


def share_on_fixes(tree: Path) -> float:
    """Of a cold run's wall time in one process."""
    seconds = report_of(tree, "--statistics", "--jobs", "1")["statistics"]["seconds"]
    return float(seconds.get("repair", 0) / seconds["total"])


def ratios_after_edits(tree: Path, count: int) -> list[float]:
    """Against parsing alone. Each edit, made to a copy, moves the lines of a random file down."""
    with tempfile.TemporaryDirectory() as scratch:
        copy = shutil.copytree(tree, Path(scratch, "copy"))
        measure(COMMANDS["autofix, warm"], copy)
        files = sorted(path for path in copy.rglob("*.py") if b"\n" in path.read_bytes())
        ratios = []
        for path in random.Random(0).sample(files, min(count, len(files))):
            path.write_bytes(path.read_bytes().replace(b"\n", b"\n\n", 1))
            warm, parse = (measure(COMMANDS[n], copy) for n in ("autofix, warm", "parse only"))
            ratios.append(warm.cpu / parse.cpu)
        return sorted(ratios)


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
    parser.add_argument("--cold", action="store_true", help="time only parsing and the cold run")
    parser.add_argument("--edits", type=int, default=0, help="time this many runs after an edit")
    options = parser.parse_args()
    wanted = ["parse only", "autofix, cold"] if options.cold else list(COMMANDS)
    commands = {name: COMMANDS[name] for name in wanted if shutil.which(COMMANDS[name][0])}
    for name in set(wanted) - commands.keys():
        print(f"{name} is not installed, and is left out")
    rows: list[dict[str, Cost]] = []
    ratios: list[tuple[float, str]] = []
    for title, tree in trees(options.folders, options.only):
        if not options.cold:
            measure(commands["autofix, warm"], tree)  # fills the cache
        rounds = [
            {n: measure(c, tree) for n, c in commands.items()} for _ in range(options.repeats)
        ]
        columns = {name: zip(*(each[name] for each in rounds), strict=True) for name in commands}
        rows.append(
            {name: Cost(*map(statistics.median, column)) for name, column in columns.items()}
        )
        lines = sum(path.read_bytes().count(b"\n") for path in tree.rglob("*.py"))
        show(f"{title}: {lines:,} lines, {share_on_fixes(tree):.0%} of the time on fixes", rows[-1])
        if options.edits and (edited := ratios_after_edits(tree, options.edits)):
            spread = f"{edited[0]:.2f} to {edited[-1]:.2f}"
            print(f"  after an edit: {statistics.median(edited):.2f} x in the median, {spread}")
        ratios.append((rows[-1]["autofix, cold"].cpu / rows[-1]["parse only"].cpu, title))
    totals = {}
    for name in commands:
        cpu, wall, megabytes = zip(*(row[name] for row in rows), strict=True)
        totals[name] = Cost(sum(cpu), sum(wall), max(megabytes))
    show("in all", totals)
    ratio, title = max(ratios)
    print(f"the worst cold run: {ratio:.1f} x, in {title}")


if __name__ == "__main__":
    main()
