"""Finding the fix for one finding: the first safe candidate, or else the first defensible one."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from autofix.analysis.survey import Sighting, Survey
from autofix.findings import Change, Fix, Safety
from autofix.repair.candidates import Candidate, Match, Scene
from autofix.repair.checking import Trial
from autofix.rewrite.edits import Edit
from autofix.rule import Rule

_MOST_TRIALS = 40
_MOST_STEPS = 8
"""One finding may need several edits: one for each save, or for each backward pass."""
_OUT_OF_SIGHT = (
    "The code that was analysed trains the same, but code that was not may notice the edit."
)
_SILENT = "The program runs today with wrong gradients, and will train differently with right ones."
_AMBIGUOUS = "The write may mean a new value or a lasting change to the leaf, and this picks one."


@dataclass(frozen=True)
class Step:
    summary: str
    effect: str
    is_safe: bool
    survey: Survey


def find_fix(
    survey: Survey, rule: Rule, remaining: Callable[[Survey], list[Sighting]]
) -> tuple[Fix, Survey] | None:
    """The fix that clears all of a finding's hazards, and the survey once it is applied."""
    steps: list[Step] = []
    current = survey
    while sightings := remaining(current):
        step = _step(current, rule, sightings[0]) if len(steps) < _MOST_STEPS else None
        if step is None:
            return None
        steps.append(step)
        current = step.survey
    unsafe = [step for step in steps if not step.is_safe]
    fix = Fix(
        Safety.UNSAFE if unsafe else Safety.SAFE,
        " ".join(dict.fromkeys(step.summary for step in steps)),
        " ".join(dict.fromkeys(step.effect for step in unsafe or steps)),
        _changes(survey, current),
    )
    return fix, current


def _changes(before: Survey, after: Survey) -> tuple[Change, ...]:
    changes = []
    for path, new in sorted(after.project.edits.items()):
        old = before.project.source(path)
        if old is not None and old.text != new.text:
            changes.append(Change(path, old.text, new.text))
    return tuple(changes)


def _step(survey: Survey, rule: Rule, sighting: Sighting) -> Step | None:
    hazard = sighting.hazard
    always = _SILENT if hazard.is_silent else _AMBIGUOUS if hazard.is_ambiguous else ""
    trials: dict[tuple[Edit, ...], Trial | None] = {}
    fallbacks: list[tuple[Candidate, Trial]] = []
    for candidate in rule.repairs(Scene(survey.project, hazard, sighting.record)):
        if candidate.edits not in trials and len(trials) < _MOST_TRIALS:
            trials[candidate.edits] = Trial.of(survey, sighting, candidate.edits)
        trial = trials.get(candidate.edits)
        if trial is None or trial.glance() < candidate.tolerance:
            continue
        if candidate.is_all_or_nothing and trial.leaves_cause():
            continue
        if (
            trial.glance() is Match.SAME
            and not candidate.doubt
            and trial.verdict(candidate) is Match.SAME
        ):
            return Step(candidate.summary, always or candidate.reason, not always, trial.result())
        fallbacks.append((candidate, trial))
    # What matches in all the code that ran comes before what is known to train differently.
    for candidate, trial in sorted(
        fallbacks, key=lambda pair: pair[1].glance() < Match.SAME_IN_SIGHT
    ):
        verdict = trial.verdict(candidate)
        if verdict >= candidate.tolerance:
            is_same = verdict >= Match.SAME_IN_SIGHT
            effect = (candidate.doubt or _OUT_OF_SIGHT) if is_same else candidate.change
            return Step(candidate.summary, always or effect, False, trial.result())
    return None
