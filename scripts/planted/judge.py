"""Planting one slip after another, and judging autofix on each."""

from __future__ import annotations

import argparse
import json
import random
from collections import Counter
from pathlib import Path
from typing import Any

from scripts.planted.package import Package
from scripts.planted.running import Training, Workload, covered, crash_log, run
from scripts.planted.slips import Mutant, by_turns, mutants_in


class Judge:
    def __init__(self, package: Package, options: argparse.Namespace) -> None:
        self.package, self.options = package, options
        self.tally: Counter[str] = Counter()
        self.known: dict[Path, Counter[str]] = {}

    def new_findings(self, mutant: Mutant, original: bytes) -> list[dict[str, Any]]:
        """Those that the unchanged file does not have."""
        found = self.package.findings(mutant.path)
        if found and mutant.path not in self.known:
            mutant.path.write_bytes(original)
            self.known[mutant.path] = Counter(
                f"{f['rule']} {f['line']}" for f in self.package.findings(mutant.path)
            )
            mutant.path.write_bytes(mutant.applied_to(original))
        return [f for f in found if not self.known[mutant.path][f"{f['rule']} {f['line']}"]]

    def repair(
        self, mutant: Mutant, original: bytes, workload: Workload, right: list[Training]
    ) -> str:
        """Apply the safe fixes, then the unsafe ones, and run the result."""
        path, verdict = mutant.path, "found"
        path.write_bytes(broken := mutant.applied_to(original))
        for flags in ([], ["--unsafe-fixes"]):
            self.package.autofix("--no-cache", *flags, str(path.relative_to(self.package.root)))
            if (fixed := path.read_bytes()) == broken:
                continue
            with self.package.edited(path, fixed, original):
                after = run(workload)
            if not after.is_bug:
                # Where the write itself raises, there is no reference run to prove a fix wrong.
                wrong = "harmed" if after.log or right[0].log is None else "doubtful"
                verdict = (
                    "repaired" if any(map(after.equals, right)) else "differs" if flags else wrong
                )
                if verdict == wrong:
                    changed = set(fixed.splitlines()) - set(broken.splitlines())
                    print(
                        "the safe fix below wrote",
                        sorted(each.strip().decode() for each in changed),
                    )
                    print(
                        (after.log or "").strip().rpartition("\n")[2] or "and it trains differently"
                    )
                break
        path.write_bytes(original)
        return verdict

    def log_of(self, workload: Workload) -> str:
        return (run(workload).log or "") if self.options.no_anomaly else crash_log(workload)

    def explains(self, mutant: Mutant, log: str) -> bool:
        """Whether the log's first finding names the slip as its place, save or write."""
        report = json.loads(self.package.autofix("explain", "--format", "json", "-", ".", log=log))
        backed = [*report["log"]["fitting"], *report["log"]["suspicions"]]
        name = str(mutant.path.relative_to(self.package.root))
        for finding in [f for f in report["findings"] if f["fingerprint"] in backed][:1]:
            places = [each for each in (finding, finding["saved"], finding["written"]) if each]
            places += [call for each in places for call in each.get("via", [])[-1:]]
            reach = 12 if mutant.kind.startswith("no-") else 1  # the write is near what was lost
            return any(
                each["path"] == name and abs(each["line"] - mutant.line) <= reach for each in places
            )
        return False

    def try_out(self, mutant: Mutant, workload: Workload, healthy: Training) -> bool:
        """Whether it was a bug."""
        original = mutant.path.read_bytes()
        with self.package.edited(mutant.path, mutant.applied_to(original), original):
            outcome = run(workload)
            is_harmless = outcome.log is None and self.tally["harmless"] <= self.tally["bugs"]
            if not (outcome.is_bug or is_harmless):
                return False
            found = self.new_findings(mutant, original)
            meant = run(workload, reference=True) if found and outcome.is_bug else outcome
            is_explained = (
                outcome.is_bug
                and self.options.explain
                and self.explains(mutant, self.log_of(workload))
            )
        if is_harmless:
            verdict = "disputed" if found else "quiet"
        else:
            verdict = (
                self.repair(mutant, original, workload, [meant, healthy]) if found else "missed"
            )
        self.tally.update(
            {verdict: 1, "harmless" if is_harmless else "bugs": 1, "explained": is_explained}
        )
        if verdict != "quiet":
            place = f"{mutant.path.relative_to(self.package.root)}:{mutant.line}"
            remark = "  (not explained)" * (
                self.options.explain and outcome.is_bug and not is_explained
            )
            code = " ".join(mutant.replacement.decode().split())[:60]
            print(f"{verdict:9}{mutant.kind:11}{place}  {code}{remark}", flush=True)
        return outcome.is_bug

    def measure(self, workloads: dict[str, Workload]) -> None:
        dice, tried, hit = random.Random(self.options.seed), set(), set()
        for name in dice.sample(sorted(workloads), len(workloads)):
            healthy, lines = covered(workloads[name], self.package.folder)
            if not healthy.equals(run(workloads[name])):
                self.tally["unusable"] += 1
                continue
            self.package.index()
            paths = [path for path in sorted(lines) if path.endswith(".py")]
            mutants = [
                m for path in paths for m in mutants_in(Path(path), lines[path]) if m not in tried
            ]
            bugs = 0
            for mutant in by_turns(dice.sample(mutants, len(mutants))):
                if bugs == self.options.per_workload:
                    break
                if self.tally["bugs"] == self.options.count:
                    return
                tried.add(mutant)
                if (mutant.path, mutant.line) not in hit and self.try_out(
                    mutant, workloads[name], healthy
                ):
                    hit.add((mutant.path, mutant.line))
                    bugs += 1
