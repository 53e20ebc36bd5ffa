"""Judge many generated programs, and group the disagreements by kind."""

from __future__ import annotations

import argparse
import gc
import itertools
import re
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import torch

from autofix.collector import claim_process
from autofix.patch.build import diff_text

from . import gradients
from .generator import sample
from .judge import Verdict, survey
from .wide import generator as wide_generator
from .wide import judge as wide_judge
from .wide import report

Groups = dict[str, list[Verdict]]
BATCH = 25


def save(verdict: Verdict, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    files = {"main.py": verdict.program.text, "patched.py": verdict.patched}
    if verdict.patched:
        files["safe.diff"] = diff_text("main.py", verdict.program.text, verdict.patched)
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


def survey_wide_batch(count: int, seed: int, start: int) -> tuple[wide_judge.Tally, float]:
    started = time.process_time()
    tally = wide_judge.survey(wide_generator.sample(min(BATCH, count - start), seed, start))
    if start // BATCH % 10 == 9:
        gc.collect()
    return tally, time.process_time() - started


def run_wide(count: int, seed: int, jobs: int | None, out: Path | None) -> int:
    """Each failure is saved and named as soon as its batch ends."""
    out = out or Path(tempfile.mkdtemp(prefix="autofix-wide-"))
    total, numbers, seconds, started = wide_judge.Tally(), itertools.count(1), 0.0, time.monotonic()
    work = partial(survey_wide_batch, count, seed)
    with ProcessPoolExecutor(jobs, initializer=prepare_process) as pool:
        for tally, spent in pool.map(work, range(0, count, BATCH)):
            total.merge(tally)
            seconds += spent
            for kind, group in tally.groups.items():
                for verdict in group:
                    folder = out / f"seed-{seed}-{next(numbers)}"
                    save(verdict, folder)
                    files = [
                        folder / "main.py",
                        folder / ("safe.diff" if verdict.patched else "NOTE"),
                    ]
                    print(f"{kind} ({verdict.disagreement.kind}):", *files, flush=True)
    elapsed = time.monotonic() - started
    print(f"{count} programs, {seconds / count:.3f} s of CPU each, {elapsed:.0f} s in all")
    print(report.counts(total))
    return int(bool(total.groups))


def prepare_process() -> None:
    claim_process()
    torch.set_num_threads(1)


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
    parser.add_argument("--out", type=Path, help="folder for the programs that fail")
    parser.add_argument(
        "--jobs", type=int, help="processes for --wide (default: one for each core)"
    )
    parser.add_argument("--keep", type=int, default=1, help="programs to show of each kind")
    args = parser.parse_args()
    if args.count < 1:
        parser.error("count must be at least 1")

    prepare_process()
    if args.gradients:
        return run_gradients(args.count, args.seed, args.keep)
    if args.wide:
        return run_wide(args.count, args.seed, args.jobs, args.out)
    groups = run_narrow(args.count, args.seed)
    for kind, group in sorted(groups.items(), key=lambda item: -len(item[1])):
        print(f"{len(group):6}  {kind}")
        if args.out:
            for rank, verdict in enumerate(group[: args.keep], 1):
                save(verdict, args.out / re.sub(r"\W+", "-", f"{kind} {rank}"))
    return int(bool(groups))


if __name__ == "__main__":
    sys.exit(main())
