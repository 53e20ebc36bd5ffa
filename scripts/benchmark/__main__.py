"""Time every interface beside parsing alone, torch-preflight, TorchFix and ruff, in one run.

    python -m scripts.benchmark [--only TEXT] [--repeats N] [--edits N] [--row TEXT] [FOLDER ...]

With no folder it takes the maintained projects of the pinned corpus. All is done in a copy. The
other tools are looked for on PATH.
"""

from __future__ import annotations

import argparse
import os
import shutil
import statistics
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path

from scripts.benchmark.checks import CHECKS, COLD, PARSING, Interface, Trials, share_on_fixes
from scripts.benchmark.crashing import CRASHES
from scripts.benchmark.measuring import Cost, median
from scripts.corpus import checkout, pins

_NOT_COPIED = shutil.ignore_patterns(".git", ".autofix", ".venv")


def trees(folders: list[Path], only: str) -> Iterator[tuple[str, Path]]:
    yield from ((folder.resolve().name, folder) for folder in folders)
    for pin in [] if folders else pins(only):
        with checkout(pin) as tree:
            yield pin.repository, tree


def costs_in(
    tree: Path, rows: list[str], *, repeats: int, edits: int
) -> Iterator[tuple[str, Cost | None]]:
    """Parsing, and each interface whose name has one of the texts. None is for one left out."""
    interfaces: Mapping[str, Interface] = CHECKS | CRASHES
    with tempfile.TemporaryDirectory() as scratch:
        # A link is copied as its file, so that no edit reaches the original.
        copy = Path(scratch, "copy").resolve()
        shutil.copytree(tree, copy, ignore=_NOT_COPIED, ignore_dangling_symlinks=True)
        (copy / ".git").mkdir()  # It marks the project's root.
        for name, interface in interfaces.items():
            if name == PARSING or any(text in name for text in rows):
                costs = list(interface(Trials(copy, repeats, edits)))
                yield name, median(costs) if costs else None


def _show(title: str, costs: Iterator[tuple[str, Cost | None]]) -> dict[str, float]:
    """Returns each CPU time as a multiple of parsing's."""
    print(f"{title}\n  {'':22}{'CPU s':>8}{'x parsing':>11}{'wall s':>8}{'MB':>6}")
    seconds = {}
    for name, cost in costs:
        figures = " left out: not installed, or no file to edit"
        if cost:
            seconds[name] = cost.cpu
            ratio = cost.cpu / seconds[PARSING]
            figures = f"{cost.cpu:8.2f}{ratio:11.1f}{cost.wall:8.2f}{cost.megabytes:6.0f}"
            figures += f"  {share_on_fixes(cost):.0%} on fixes" if name == COLD else ""
        print(f"  {name:22}{figures}", flush=True)
    return {name: cpu / seconds[PARSING] for name, cpu in seconds.items() if name != PARSING}


def main() -> None:
    parser = argparse.ArgumentParser(description=(__doc__ or "").splitlines()[0])
    parser.add_argument("folders", nargs="*", type=Path)
    parser.add_argument("--only", default="maintained", help="a group or name in the corpus")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--edits", type=int, default=5, help="how many files are edited in turn")
    parser.add_argument("--row", action="append", help="only the rows whose name has this text")
    parser.add_argument("--cold", dest="row", action="append_const", const=COLD)
    options = parser.parse_args()
    os.environ["OMP_NUM_THREADS"] = "1"
    ratios: dict[str, list[tuple[float, str]]] = {}
    for title, tree in trees(options.folders, options.only):
        lines = sum(each.read_bytes().count(b"\n") for each in tree.rglob("*.py") if each.is_file())
        costs = costs_in(tree, options.row or [""], repeats=options.repeats, edits=options.edits)
        for name, ratio in _show(f"{title}: {lines:,} lines", costs).items():
            ratios.setdefault(name, []).append((ratio, title))
    for name, found in ratios.items():
        if len(found) > 1:
            middle, (worst, title) = statistics.median(each for each, _ in found), max(found)
            print(f"{name}: {middle:.1f} x in the median, and {worst:.1f} x at worst ({title})")


if __name__ == "__main__":
    main()
