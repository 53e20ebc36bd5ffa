"""Apply the safe fixes to each program, and count what they do. Only harm and crashes fail."""

from __future__ import annotations

import re
import traceback
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

from autofix.engine.fixpoint import repair
from autofix.model.findings import Change, Outcome

from ..judge import Disagreement, Verdict
from .harm import Baseline
from .script import WideProgram

# Told from the edit and not from its summary, which is free to change.
MARKS = {
    "inputs=": r"\binputs=",
    "retain_graph": r"retain_graph=True",
    "no_grad": r"no_grad\(",
    "detach": r"\.detach\(",
    "clone": r"\.clone\(",
}
FLAG = r"inplace=True|, True\)"
KINDS = (*MARKS, "clear inplace", "move", "out of place")


def kind_of(change: Change) -> str:
    def gain(pattern: str) -> int:
        return len(re.findall(pattern, change.after)) - len(re.findall(pattern, change.before))

    if sorted(change.before.split()) == sorted(change.after.split()):
        return "move"
    if gain(FLAG) < 0:
        return "clear inplace"
    return next((kind for kind, mark in MARKS.items() if gain(mark) > 0), "out of place")


def size(verdict: Verdict) -> int:
    return len(verdict.program.text)


@dataclass
class Tally:
    programs: int = 0
    invalid: int = 0
    raising: int = 0
    missed: int = 0
    false_alarms: int = 0
    patched: int = 0
    fixes: Counter[str] = field(default_factory=Counter)
    """Programs with a safe fix of each kind."""
    harmed: Counter[str] = field(default_factory=Counter)
    """Programs by the kind of the first fix that harms them."""
    symptoms: Counter[str] = field(default_factory=Counter)
    groups: dict[str, list[Verdict]] = field(default_factory=lambda: defaultdict(list))
    """The failures of each kind, the smallest program first."""

    def merge(self, other: Tally) -> None:
        for name in vars(self).keys() - {"groups"}:
            setattr(self, name, getattr(self, name) + getattr(other, name))
        for kind, group in other.groups.items():
            self.groups[kind] = sorted(self.groups[kind] + group, key=size)

    def add(self, program: WideProgram) -> None:
        self.programs += 1
        try:
            outcome = repair({"main.py": program.text}, ["main.py"])
        except Exception as error:
            crash = Disagreement(f"crash: {type(error).__name__}", traceback.format_exc(-4))
            self.groups[crash.kind].append(Verdict(program, disagreement=crash))
            return
        # The engine contains most crashes, and reports the file as skipped.
        if outcome.skipped:
            crash = Disagreement("crash: skipped", outcome.skipped[0].reason)
            self.groups[crash.kind].append(Verdict(program, disagreement=crash))
        baseline = Baseline(program)
        if baseline.invalidity:
            self.invalid += 1
            return
        raises = baseline.before.error is not None
        is_reported = any(finding.error for finding in outcome.findings)
        self.raising += raises
        self.missed += raises and not is_reported
        self.false_alarms += is_reported and not raises
        if "main.py" in outcome.sources:
            self.add_fixes(baseline, outcome)

    def add_fixes(self, baseline: Baseline, outcome: Outcome) -> None:
        changes = [change for fix in outcome.applied for change in fix.changes]
        self.patched += 1
        self.fixes.update({kind_of(change) for change in changes})
        patched = outcome.sources["main.py"]
        if harm := baseline.harm(patched):
            culprit = next((each for each in changes[:-1] if baseline.harm(each.after)), None)
            kind = kind_of(culprit or changes[-1])
            self.harmed[kind] += 1
            self.symptoms[harm.kind] += 1
            raises = baseline.before.error is not None
            verdict = Verdict(baseline.program, raises, outcome.findings, patched, harm)
            self.groups[f"harm: {kind}"].append(verdict)


def survey(programs: Iterable[WideProgram]) -> Tally:
    tally = Tally()
    for program in programs:
        tally.add(program)
    for group in tally.groups.values():
        group.sort(key=size)
    return tally
