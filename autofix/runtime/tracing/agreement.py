"""How the run of an edited program compares with the reference, and what that shows of an edit."""

from __future__ import annotations

from collections.abc import Iterable
from enum import Enum, auto
from typing import NamedTuple

from autofix.model.equivalence import Equivalence
from autofix.proof.doubts import sentence
from autofix.proof.verdicts import Judgement, Verdict
from autofix.report.style import counted
from autofix.runtime.claims import Claim
from autofix.runtime.comparison import compare, stops_learning
from autofix.runtime.printouts import other_rows
from autofix.runtime.recording import Ending, Recording
from autofix.runtime.tracing.obligations import Obligation
from autofix.runtime.tracing.versions import TracedVersion


class Likeness(Enum):
    EXACT = auto()
    PRINTS_OTHERWISE = auto()
    DIFFERS = auto()
    STOPS_LEARNING = auto()
    UNSTEADY = auto()
    NO_STEP = auto()
    NO_REFERENCE = auto()


_DOUBTS = {
    Likeness.PRINTS_OTHERWISE: "The gradients are the same, but printed numbers differ.",
    Likeness.UNSTEADY: (
        "Your program's gradients vary between runs, so they could not be compared. Seed it."
    ),
    Likeness.NO_STEP: (
        "Your program took no optimizer step with finite gradients, so none could be compared."
    ),
    Likeness.NO_REFERENCE: (
        "The crash is gone, but the gradients are unchecked: the original gives none to compare."
    ),
}


class Agreement(NamedTuple):
    likeness: Likeness
    steps: int = 0
    """How many steps agreed or, with no reference, how many were taken."""
    is_first_update_same: bool = False
    rows: frozenset[int] = frozenset()
    """The printed lines whose numbers differ."""

    @property
    def is_against(self) -> bool:
        return self.likeness in (Likeness.DIFFERS, Likeness.STOPS_LEARNING)

    def __str__(self) -> str:
        steps = counted(self.steps, "optimizer step")
        if self.likeness is Likeness.EXACT:
            return f"In a test of the patch, the gradients were right for {steps}."
        return f"In a test of the patch, {steps} ran, and no weight stopped getting gradients."


def cures(before: TracedVersion, after: TracedVersion, claims: list[Claim]) -> bool:
    """Whether those bugs are gone, and the edit has brought no other."""
    old, new = before.recording, after.recording
    if any(each.cause in after.causes for each in claims) or not new.counts["torch"]:
        return False
    if _ends_sooner(old, new):
        return False
    if before.dies_early:
        # The run now gets further, so a bug that it meets next is not the edit's doing.
        return not new.has_failed or bool(after.refused)
    known = {(crash.kind, crash.message) for crash in old.crashes}
    is_known = old.has_failed and all((each.kind, each.message) in known for each in new.crashes)
    return (is_known or not new.has_failed) and after.causes <= before.causes


def _ends_sooner(old: Recording, new: Recording) -> bool:
    """Whether the edited program hangs or quits early, which hides a bug and does not cure it."""
    if new.ending is Ending.TIMEOUT:
        return len(new.steps) < len(old.steps)
    is_shorter = all(new.counts[each] < old.counts[each] for each in ("backward", "step"))
    return is_shorter and new.ending is Ending.EXITED and not new.has_failed


def agreement_of(
    before: TracedVersion, after: TracedVersion, obligations: Iterable[Obligation], *, insists: bool
) -> Agreement:
    """If it `insists`, a difference counts only once two runs of the original agree."""
    found, earlier = _without_reference(before, after), None
    # For a program that dies early a reference costs a run, which proved edits do not need.
    if after.refused or (before.dies_early and not any(each.doubt for each in obligations)):
        return found
    for reference in before.references():
        found = _against(reference, after.recording)
        if found.likeness in (Likeness.EXACT, Likeness.NO_STEP) or not insists:
            return found
        if earlier is not None:
            noise = _against(earlier, reference)
            if found.rows and found.rows <= noise.rows:
                return Agreement(Likeness.EXACT, found.steps)
            if not noise.is_against:
                return found
            found = Agreement(Likeness.UNSTEADY)
        earlier = reference
    return found


def _without_reference(before: TracedVersion, after: TracedVersion) -> Agreement:
    new = after.recording
    if before.dies_early and stops_learning(before.recording, new):
        return Agreement(Likeness.STOPS_LEARNING)
    is_training = not new.has_failed and any(any(g.sketch) for s in new.steps for g in s.gradients)
    return Agreement(Likeness.NO_REFERENCE, len(new.steps) if is_training else 0)


def _against(reference: Recording, run: Recording) -> Agreement:
    comparison = compare(reference, run)
    if comparison.difference is not None:
        if stops_learning(reference, run):
            return Agreement(Likeness.STOPS_LEARNING)
        return Agreement(Likeness.DIFFERS, 0, comparison.difference.step.number > 1)
    if not comparison.steps:
        return Agreement(Likeness.NO_STEP)
    if comparison.is_coarse and reference.counts["backward"] == run.counts["backward"]:
        return Agreement(Likeness.DIFFERS, 0, True)  # A result may have changed its dtype.
    rows = frozenset(each[0] for each in other_rows(reference, run, comparison.printed_rounding))
    likeness = Likeness.PRINTS_OTHERWISE if rows else Likeness.EXACT
    return Agreement(likeness, comparison.steps, True, rows)


def judgement_of(agreement: Agreement, obligation: Obligation, after: TracedVersion) -> Judgement:
    """For an edit that is meant to be exact, and that the run has not spoken against."""
    likeness, steps = agreement.likeness, agreement.steps
    if likeness is Likeness.NO_REFERENCE and steps and obligation.keeps_graph:
        # Only a comparison could lift a doubt, so the source alone has to leave none.
        if not obligation.doubt:
            return Judgement(Verdict.VERIFIED, Equivalence.SAME, steps=steps)
        doubt = f"The crash is gone. {sentence(obligation.doubt)}"
        return Judgement(Verdict.UNPROVED, Equivalence.SAME_IN_SIGHT, doubt)
    if likeness is not Likeness.EXACT:
        return Judgement(Verdict.UNPROVED, Equivalence.SAME_IN_SIGHT, _DOUBTS[likeness])
    if not obligation.doubt:
        return Judgement(Verdict.PROVED, Equivalence.SAME, steps=steps)
    doubt = f"In a test, the gradients were right for {counted(steps, 'optimizer step')}. "
    doubt += f"That does not cover other inputs or options. {sentence(obligation.doubt)}"
    unrun = after.unrun(obligation.lines)
    if obligation.can_be_met and not unrun:
        return Judgement(Verdict.VERIFIED, Equivalence.SAME_IN_SIGHT, doubt, steps=steps)
    doubt += "".join(f" The test never reached {path}:{line}." for path, line in unrun[:1])
    return Judgement(Verdict.UNPROVED, Equivalence.SAME_IN_SIGHT, doubt)
