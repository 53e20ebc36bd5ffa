"""Finding fixes for hazards that only the tracer sees, by tracing each edit in a scratch copy."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from enum import IntEnum
from functools import cached_property

from autofix.index.project import Project
from autofix.model.equivalence import Equivalence
from autofix.model.findings import Change, Fix, Safety
from autofix.repair.candidates import Candidate
from autofix.report.style import counted
from autofix.rewrite.edits import apply_edits
from autofix.runtime.candidates import candidates_for
from autofix.runtime.claims import Claim
from autofix.runtime.comparison import compare, learners
from autofix.runtime.locator import Locator
from autofix.runtime.recording import Ending, Recording
from autofix.runtime.tracing.hazards import claims_of

Identity = tuple[str, int, str]
Runner = Callable[[Mapping[str, str]], Recording | None]
"""Traces the project with these texts, or returns None when no more runs are allowed."""

_MOST_EDITS = 4
_SILENT = "The program runs today with wrong gradients, and will train differently with right ones."
_GRAPH_NOTE = re.compile(r", grad_fn=<\w+>")


class _Proof(IntEnum):
    CHANGES_TRAINING = 0
    CHANGES_LATER_UPDATES = 1
    NONE_POSSIBLE = 2
    SAME = 3


@dataclass(eq=False)
class TracedVersion:
    """A version of the project, with its traced run."""

    project: Project
    recording: Recording
    run: Runner

    @classmethod
    def of(cls, project: Project, run: Runner) -> TracedVersion | None:
        recording = run({path: source.text for path, source in project.edits.items()})
        return cls(project, recording, run) if recording else None

    @cached_property
    def locator(self) -> Locator:
        return Locator(self.project)

    @cached_property
    def claims(self) -> list[Claim]:
        return claims_of(self.locator, self.recording)

    @cached_property
    def repetition(self) -> Recording | None:
        """A second run, to tell what an edit changes from what changes by itself."""
        again = TracedVersion.of(self.project, self.run)
        return again.recording if again else None

    def of_identity(self, identity: Identity) -> list[Claim]:
        return [each for each in self.claims if each.identity == identity]

    @property
    def causes(self) -> set[object]:
        return {_cause(each) for each in self.claims}


def _cause(claim: Claim) -> object:
    """The same for a hazard that an edit has only moved, and for each of its saves."""
    return claim.identity, tuple((s.path, s.statement_line) for s in claim.hazard.saved[-1:])


def find_fix(
    start: TracedVersion, identity: Identity, editable: frozenset[str]
) -> tuple[Fix, TracedVersion] | None:
    """The fix that clears all of a finding's hazards, and the state once it is applied."""
    state, is_safe = start, True
    summaries: list[str] = []
    effects: list[str] = []
    while claims := state.of_identity(identity):
        found = _best_edit(state, claims[0], editable) if len(summaries) < _MOST_EDITS else None
        if found is None:
            return None
        proof, summary, effect, state = found
        is_proven = proof is _Proof.SAME and not claims[0].hazard.is_silent
        if is_safe and not is_proven:
            is_safe, effects = False, []
        summaries.append(summary)
        if is_safe or not is_proven:
            effects.append(_SILENT if claims[0].hazard.is_silent else effect)
    safety = Safety.SAFE if is_safe else Safety.UNSAFE
    summary, effect = " ".join(dict.fromkeys(summaries)), " ".join(dict.fromkeys(effects))
    return Fix(safety, summary, effect, changes_between(start.project, state.project)), state


def changes_between(before: Project, after: Project) -> tuple[Change, ...]:
    pairs = ((before.source(path), new) for path, new in sorted(after.edits.items()))
    return tuple(
        Change(new.path, old.text, new.text) for old, new in pairs if old and old.text != new.text
    )


def _best_edit(
    state: TracedVersion, claim: Claim, editable: frozenset[str]
) -> tuple[_Proof, str, str, TracedVersion] | None:
    best = None
    for candidate in candidates_for(state.locator, claim):
        if not all(edit.path in editable for edit in candidate.edits):
            continue
        edited = apply_edits(state.project, candidate.edits)
        trial = edited and TracedVersion.of(edited, state.run)
        judged = trial and _cures(state, trial, claim) and _judge(state, trial, candidate)
        if trial and judged and (best is None or judged[0] > best[0]):
            best = judged[0], candidate.summary, judged[1], trial
            if judged[0] > _Proof.CHANGES_TRAINING:
                break
    return best


def _cures(state: TracedVersion, trial: TracedVersion, claim: Claim) -> bool:
    before, after = state.recording, trial.recording
    if _cause(claim) in trial.causes or not after.counts["torch"]:
        return False
    if after.ending is Ending.TIMEOUT and len(after.steps) < len(before.steps):
        return False
    if before.has_failed:
        # The run now gets further, so what it meets next is not the edit's doing.
        known = {(crash.kind, crash.message) for crash in before.crashes}
        is_known = all((crash.kind, crash.message) in known for crash in after.crashes)
        is_claimed = any(not each.hazard.backward for each in trial.claims)
        return is_known or is_claimed
    return not after.has_failed and trial.causes < state.causes


def _judge(
    state: TracedVersion, trial: TracedVersion, candidate: Candidate
) -> tuple[_Proof, str] | None:
    before, after = state.recording, trial.recording
    if not learners(before) <= learners(after):
        return None
    comparison = compare(before, after)
    difference = comparison.difference
    if before.has_failed and (difference is None or not difference.gaps):
        return _Proof.NONE_POSSIBLE, (
            "The edited program gets past this error, but the original stops early, so there are "
            "no gradients to compare with."
        )
    if difference is None and not comparison.steps:
        return (
            _Proof.NONE_POSSIBLE,
            "The run took no optimizer step, so no gradients were compared.",
        )
    if difference is not None and candidate.tolerance < Equivalence.SAME_IN_SIGHT:
        is_late = difference.step.number > 1
        return (
            _Proof.CHANGES_LATER_UPDATES if is_late else _Proof.CHANGES_TRAINING,
            candidate.change,
        )
    if difference is not None:
        again = state.repetition
        if again is None or compare(before, again).difference is None:
            return None
        doubt = "The program does not repeat itself, so its gradients could not be compared."
        return _Proof.NONE_POSSIBLE, doubt
    if _prints_differently(state, after):
        return (
            _Proof.CHANGES_TRAINING,
            "The gradients stay the same, but the program prints something else.",
        )
    steps = counted(comparison.steps, "step")
    return _Proof.SAME, f"{candidate.reason} A traced run gave the reference gradients at {steps}."


def _prints_differently(state: TracedVersion, after: Recording) -> bool:
    def lines(recording: Recording) -> list[str]:
        return _GRAPH_NOTE.sub("", recording.output).splitlines()

    old, new = lines(state.recording), lines(after)
    if old == new:
        return False
    again = lines(state.repetition) if state.repetition else old
    # Lines with times in them differ between any two runs.
    steady = (a != c for a, b, c in zip(old, again, new, strict=False) if a == b)
    return len(old) == len(again) != len(new) or any(steady)


def doubted(fix: Fix, left: list[Claim]) -> Fix:
    """A fix is proven only by a run in which nothing is wrong any more."""
    if fix.safety is Safety.UNSAFE:
        return fix
    effect = (
        "It gave the reference gradients, but only in a run that still has the bug at "
        f"{left[0].hazard.blame.path}:{left[0].hazard.blame.line}."
    )
    return replace(fix, safety=Safety.UNSAFE, effect=effect)
