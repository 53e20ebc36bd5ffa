"""Hold what autofix says about a program to what torch does with it."""

from __future__ import annotations

import traceback
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from autofix.engine.fixpoint import Options, repair
from autofix.model.findings import Finding, Outcome

from .generator import Program
from .oracle import Run, difference, execute, reads_changed_values

_ONLY_ERRORS = Options(wanted=lambda finding: not finding.is_warning)
"""The warnings have a judge of their own, in gradients.py."""


@dataclass(frozen=True)
class Disagreement:
    kind: str
    detail: str = ""


@dataclass(frozen=True)
class Verdict:
    program: Program
    raises: bool = False
    findings: Sequence[Finding] = ()
    patched: str | None = None
    disagreement: Disagreement | None = None

    def explain(self) -> str:
        lines = (
            [f"{self.disagreement.kind}\n{self.disagreement.detail}"] if self.disagreement else []
        )
        for finding in self.findings:
            fix = f"{finding.fix.safety}: {finding.fix.summary}" if finding.fix else "no fix"
            lines.append(f"line {finding.place.line}: {finding.rule} ({fix})")
        return "\n".join(lines) + "\n"


def rules_of(findings: Iterable[Finding]) -> str:
    return ", ".join(sorted({finding.rule for finding in findings}))


def has_wrong_gradients(text: str) -> bool:
    """Several draws, as one can hide a write: a ReLU's backward reads only signs."""
    for seed in range(5):
        run, meant = execute(text, seed=seed), execute(text, seed=seed, reference=True)
        if difference(run.passes, meant.passes, tolerance=1e-5):
            return True
    return False


def check_findings(
    text: str, findings: Sequence[Finding], run: Run, meant: Run
) -> Disagreement | None:
    loud = [finding for finding in findings if finding.error is not None]
    if run.error:
        return None if loud else Disagreement(f"missed: {run.autograd_error}", run.error)
    if loud:
        return Disagreement(f"false alarm: {rules_of(loud)}", "The program runs.")
    # A spoiled value can leave the gradients right by chance: where they are zero, say.
    if findings and not has_wrong_gradients(text) and not reads_changed_values(text):
        return Disagreement(f"false alarm: {rules_of(findings)}", "The gradients are right.")
    if not findings and (what := difference(run.results, meant.results)):
        return Disagreement("missed: silent", f"The program runs with other {what}.")
    return None


def check_fixes(outcome: Outcome, before: Run, meant: Run) -> Disagreement | None:
    text = outcome.sources["main.py"]
    fixed = rules_of(finding for finding in outcome.findings if finding.fixed)
    after, reference = execute(text), execute(text, reference=True)
    for run in after, reference:
        if run.error and not run.autograd_error:
            return Disagreement(f"fix breaks the program: {fixed}", run.error)
    # A statement that torch refuses on the spot may be left, and then there is nothing to compare.
    if not reference.error and (what := difference(reference.results, meant.results)):
        return Disagreement(f"fix changes results: {fixed}", f"Other {what} than the reference.")
    if not before.error and (after.error or difference(after.results, before.results)):
        return Disagreement(f"fix changes a running program: {fixed}", after.error or "")
    left = [finding for finding in outcome.findings if not finding.fixed]
    if found := check_findings(text, left, after, reference):
        return Disagreement(f"after the fixes, {found.kind}", found.detail)
    return None


def judge(program: Program) -> Verdict:
    run, meant = execute(program.text), execute(program.twin, reference=True)
    if meant.error or not meant.is_finite or (run.error and not run.autograd_error):
        fault = meant.error or run.error or "The numbers are not finite."
        return Verdict(program, disagreement=Disagreement("invalid program", fault))
    raises = run.error is not None
    try:
        outcome = repair({"main.py": program.text}, ["main.py"], _ONLY_ERRORS)
    except Exception as error:
        crash = Disagreement(f"crash: {type(error).__name__}", traceback.format_exc(-4))
        return Verdict(program, raises, disagreement=crash)
    patched = outcome.sources.get("main.py")
    if outcome.skipped:
        found: Disagreement | None = Disagreement("skipped", outcome.skipped[0].reason)
    else:
        found = check_findings(program.text, outcome.findings, run, meant)
    if not found and patched:
        found = check_fixes(outcome, run, meant)
    return Verdict(program, raises, outcome.findings, patched, found)


@dataclass
class Tally:
    programs: int = 0
    raising: int = 0
    patched: int = 0
    rules: Counter[str] = field(default_factory=Counter)
    groups: dict[str, list[Verdict]] = field(default_factory=lambda: defaultdict(list))
    """The disagreements of each kind, the smallest program first."""


def survey(programs: Iterable[Program]) -> Tally:
    tally = Tally()
    for verdict in map(judge, programs):
        tally.programs += 1
        tally.raising += verdict.raises
        tally.patched += verdict.patched is not None
        tally.rules.update({finding.rule for finding in verdict.findings})
        if verdict.disagreement:
            tally.groups[verdict.disagreement.kind].append(verdict)
    for group in tally.groups.values():
        group.sort(key=lambda verdict: len(verdict.program.text))
    return tally
