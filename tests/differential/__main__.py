"""Judge many generated programs, and group the disagreements by kind."""

from __future__ import annotations

import argparse
import gc
import re
import sys
import time
from pathlib import Path

import torch

from autofix.engine.cpython import claim_process

from . import gradients
from .generator import sample
from .judge import Verdict, survey
from .wide import generator as wide_generator
from .wide import judge as wide_judge
from .wide import report

Groups = dict[str, list[Verdict]]


def save(verdict: Verdict, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    files = {"main.py": verdict.program.text, "patched.py": verdict.patched}
    if verdict.program.twin != verdict.program.text:
        files["twin.py"] = verdict.program.twin
    for name, text in {**files, "NOTE": verdict.explain()}.items():
        if text:
            (folder / name).write_text(text, encoding="utf-8")


def collected(programs):
    """An analysis leaves its cycles in the oldest generation, which Python seldom collects."""
    for number, program in enumerate(programs):
        if number % 500 == 499:
            gc.collect()
        yield program


def run_narrow(count: int, seed: int) -> Groups:
    started = time.process_time()
    tally = survey(collected(sample(count, seed)))
    print(pace(tally.programs, started))
    print(f"{tally.raising} raise, {tally.patched} get a safe fix")
    print(", ".join(f"{rule} {number}" for rule, number in tally.rules.most_common()))
    return tally.groups


def run_wide(count: int, seed: int, keep: int) -> Groups:
    started = time.process_time()
    tally = wide_judge.survey(collected(wide_generator.sample(count, seed)))
    if examples := report.failures(tally, keep):
        print(examples)
    print(pace(tally.programs, started))
    print(report.counts(tally))
    return tally.groups


def run_gradients(count: int, seed: int, keep: int) -> int:
    started = time.process_time()
    tally = gradients.survey(collected(gradients.sample(count, seed)))
    print(*tally.wrong[:keep], pace(tally.programs, started), sep="\n")
    print(", ".join(f"{r} {tally.found[r]} of {tally.faults[r]} found" for r in gradients.RULES))
    print(f"{tally.repaired} of {tally.faulty} repaired, {len(tally.wrong)} wrong")
    return int(bool(tally.wrong))


def pace(programs: int, started: float) -> str:
    each = 1000 * (time.process_time() - started) / programs
    return f"{programs} programs, {each:.0f} ms of CPU each"


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m tests.differential", description=__doc__)
    parser.add_argument("count", type=int, help="how many programs")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument(
        "--wide", action="store_true", help="go beyond the analyser's model, and fail only on harm"
    )
    parser.add_argument("--gradients", action="store_true", help="try the rules on lost gradients")
    parser.add_argument("--out", type=Path, help="folder for the smallest program of each kind")
    parser.add_argument("--keep", type=int, default=1, help="programs to show of each kind")
    args = parser.parse_args()
    if args.count < 1:
        parser.error("count must be at least 1")

    claim_process()
    torch.set_num_threads(1)
    if args.gradients:
        return run_gradients(args.count, args.seed, args.keep)
    if args.wide:
        groups = run_wide(args.count, args.seed, args.keep)
    else:
        groups = run_narrow(args.count, args.seed)
    for kind, group in sorted(groups.items(), key=lambda item: -len(item[1])):
        print(f"{len(group):6}  {kind}")
        if args.out:
            for rank, verdict in enumerate(group[: args.keep], 1):
                save(verdict, args.out / re.sub(r"\W+", "-", f"{kind} {rank}"))
    return int(bool(groups))


if __name__ == "__main__":
    sys.exit(main())
