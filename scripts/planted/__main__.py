"""Plant bugs in a real package, let torch label them, and judge autofix on them.

Each is one slip: arithmetic written in place, a trailing underscore, `inplace=True`, or a lost
clone, detach or no_grad. Every seed gives new ones. AUTOFIX names the command under test.
"""

from __future__ import annotations

import argparse
import runpy
import shutil
import sys
import tempfile
import warnings
from pathlib import Path

import torch

from scripts.planted.judge import Judge
from scripts.planted.package import Package

PER_WORKLOAD = 3


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m scripts.planted", description=__doc__)
    parser.add_argument("workloads", type=Path)
    parser.add_argument("--count", type=int, default=40, help="stop after this many bugs")
    parser.add_argument(
        "--per-workload", type=int, default=PER_WORKLOAD, help="the most bugs from one workload"
    )
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument(
        "--explain", action="store_true", help="also give each crash log to `autofix explain`"
    )
    parser.add_argument("--no-anomaly", action="store_true", help="explain the plain traceback")
    parser.add_argument(
        "--at-least", type=float, default=0.0, help="share of the bugs that must be repaired"
    )
    parser.add_argument("--explained-at-least", type=float, default=0.0)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    sys.dont_write_bytecode = True
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch).resolve()
        spec = runpy.run_path(str(shutil.copy(options.workloads, root / "train.py")))
        judge = Judge(Package(spec["PACKAGE"], root), options)
        judge.measure(spec["workloads"]())
    tally, bugs = judge.tally, judge.tally["bugs"]
    print(
        f"{bugs} bugs: {bugs - tally['missed']} found, {tally['repaired']} repaired, "
        + f"{tally['harmed']} harmed, "
        + f"{tally['doubtful']} doubtful"
        + f", {tally['explained']} explained" * options.explain
        + f"; {tally['disputed']} of {tally['harmless']} harmless slips reported; "
        + f"{tally['unusable']} workloads unusable"
    )
    enough = (
        tally["repaired"] >= options.at_least * bugs
        and tally["explained"] >= options.explained_at_least * bugs
    )
    return int(
        not bugs or not enough or tally["harmed"] > 0 or tally["disputed"] > 0.1 * tally["harmless"]
    )


if __name__ == "__main__":
    sys.exit(main())
