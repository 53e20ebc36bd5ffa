"""Checking edits for a hazard that only the tracer sees, by tracing each in a scratch copy."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property, partial

from autofix.engine.search import Attempt, FixTask, search
from autofix.index.project import Project
from autofix.model.equivalence import Equivalence
from autofix.model.findings import Fix
from autofix.proof.prover import doubt_from_source
from autofix.proof.verdicts import Judgement, Verdict
from autofix.repair.candidates import Candidate
from autofix.report.style import counted
from autofix.rewrite.edits import Edit, apply_edits
from autofix.runtime.claims import Claim
from autofix.runtime.comparison import compare, learners
from autofix.runtime.locator import Locator
from autofix.runtime.recording import Ending, Recording
from autofix.runtime.stack_evidence import context_of
from autofix.runtime.tracing.hazards import claims_of

Identity = tuple[str, int, str]
Runner = Callable[[Mapping[str, str]], Recording | None]
"""Traces the project with these texts, or returns None when no more runs are allowed."""


_GRAPH_NOTE = re.compile(r", grad_fn=<\w+>")
_STOPS_EARLY = (
    "The edited program gets past this error, but the original stops early, so there are no "
    "gradients to compare with."
)
_NO_STEP = "The run took no optimizer step, so no gradients were compared."
_UNSTEADY = "The program does not repeat itself, so its gradients could not be compared."
_PRINTS_OTHERWISE = "The gradients stay the same, but the program prints something else."
_REFUTED = Judgement(Verdict.REFUTED, Equivalence.BROKEN)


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


def find_traced_fix(
    start: TracedVersion, identity: Identity, editable: frozenset[str]
) -> tuple[Fix, TracedVersion] | None:
    """The search, with the tracer's stacks for its evidence and real runs for its checker."""

    def next_task(version: TracedVersion) -> FixTask[TracedVersion] | None:
        if not (claims := version.of_identity(identity)):
            return None
        context = context_of(version.locator, claims[0], version.claims)
        return FixTask(claims[0].rule, context, partial(_attempt, version, claims[0], editable))

    return search(start, next_task)


def _attempt(
    before: TracedVersion, claim: Claim, editable: frozenset[str], edits: tuple[Edit, ...]
) -> _TracedAttempt | None:
    if not all(edit.path in editable for edit in edits):
        return None
    edited = apply_edits(before.project, edits)
    after = TracedVersion.of(edited, before.run) if edited else None
    return (
        _TracedAttempt(before, after, claim, edits)
        if after and _cures(before, after, claim)
        else None
    )


def _cures(before: TracedVersion, after: TracedVersion, claim: Claim) -> bool:
    old, new = before.recording, after.recording
    if _cause(claim) in after.causes or not new.counts["torch"]:
        return False
    if new.ending is Ending.TIMEOUT and len(new.steps) < len(old.steps):
        return False
    if old.has_failed:
        # The run now gets further, so what it meets next is not the edit's doing.
        known = {(crash.kind, crash.message) for crash in old.crashes}
        is_known = all((crash.kind, crash.message) in known for crash in new.crashes)
        is_claimed = any(not each.hazard.backward for each in after.claims)
        return is_known or is_claimed
    return not new.has_failed and after.causes < before.causes


class _TracedAttempt(Attempt[TracedVersion]):
    def __init__(
        self, before: TracedVersion, after: TracedVersion, claim: Claim, edits: tuple[Edit, ...]
    ) -> None:
        self.project = after.project
        self._doubt = doubt_from_source(before.project, after.project, claim.hazard)
        self._before, self._after = before, after
        self._comparison = compare(before.recording, after.recording)

    def quick_check(self, candidate: Candidate) -> Equivalence:
        return self.judge(candidate).equivalence  # the run is made, and the rest is cheap

    def judge(self, candidate: Candidate) -> Judgement:
        old, new = self._before.recording, self._after.recording
        difference = self._comparison.difference
        if not learners(old) <= learners(new):
            return _REFUTED
        if old.has_failed and (difference is None or not difference.gaps):
            return _unproved(candidate, _STOPS_EARLY)
        if difference is None:
            if not self._comparison.steps:
                return _unproved(candidate, _NO_STEP)
            if _prints_differently(self._before, new):
                return Judgement(Verdict.UNPROVED, Equivalence.SAME_IN_SIGHT, _PRINTS_OTHERWISE)
            if self._doubt is not None:
                # A few steps under one command can refute an edit, and cannot prove it.
                doubt = f"{self._agreement()}, but {self._doubt}."
                return Judgement(Verdict.UNPROVED, Equivalence.SAME_IN_SIGHT, doubt)
            return Judgement(Verdict.PROVED, Equivalence.SAME)
        if candidate.tolerance < Equivalence.SAME_TRAINING:
            # A run does not tell the losses apart, so "each optimizer still learns" has to do.
            is_late = difference.step.number > 1
            kept = Equivalence.SAME_FIRST_UPDATE if is_late else Equivalence.SAME_LOSSES
            return Judgement(Verdict.UNPROVED, kept) if kept >= candidate.tolerance else _REFUTED
        again = self._before.repetition
        is_steady = again is None or compare(old, again).difference is None
        return _REFUTED if is_steady else _unproved(candidate, _UNSTEADY)

    def result(self) -> TracedVersion:
        return self._after

    def grounds(self, candidate: Candidate) -> str:
        return f"{candidate.reason} {self._agreement()}."

    def _agreement(self) -> str:
        steps = counted(self._comparison.steps, "step")
        return f"A traced run gave the reference gradients at {steps}"

    def ends_search(self, candidate: Candidate) -> bool:
        """All findings share a few runs: go on only if the first update or the output changed."""
        judgement = self.judge(candidate)
        is_close = judgement.equivalence >= Equivalence.SAME_FIRST_UPDATE
        return is_close and judgement.doubt != _PRINTS_OTHERWISE


def _unproved(candidate: Candidate, doubt: str) -> Judgement:
    """With nothing to compare, an edit is taken to change what it says that it may."""
    doubt = f"{candidate.change} {doubt}".strip()
    return Judgement(Verdict.UNPROVED, Equivalence.SAME_IN_SIGHT, doubt)


def _prints_differently(version: TracedVersion, after: Recording) -> bool:
    def lines(recording: Recording) -> list[str]:
        return _GRAPH_NOTE.sub("", recording.output).splitlines()

    old, new = lines(version.recording), lines(after)
    if old == new:
        return False
    again = lines(version.repetition) if version.repetition else old
    # Lines with times in them differ between any two runs.
    steady = (a != c for a, b, c in zip(old, again, new, strict=False) if a == b)
    return len(old) == len(again) != len(new) or any(steady)
