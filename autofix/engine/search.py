"""Finding the fix for one finding: the first proved candidate, or else the first unproved one.

The search is given its checker: the interpreter's, or one from `runtime` that runs the program.

A rule proposes candidates, likeliest first. For `h += x` they may be `h = h + x` and then `h =
h.clone()` above the write. Each is applied to a copy of the project and judged. A refuted one is
dropped, and an unproved one waits in case none is proved. If the finding has further hazards after
the chosen edit, the search goes on from the edited project.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from operator import itemgetter
from typing import Generic, TypeVar

from autofix import limits
from autofix.index.project import Project
from autofix.model.equivalence import Equivalence
from autofix.model.findings import Change, Fix, Safety
from autofix.model.hazards import Hazard
from autofix.proof.verdicts import Judgement, Verdict
from autofix.repair.candidates import Candidate, RepairContext
from autofix.rewrite.edits import Edit
from autofix.rule import Rule

_SILENT = "The training will change, because the gradients were wrong before the fix."
_AMBIGUOUS = (
    "You may have meant to change the tensor itself, or only to compute a new value from it. "
    "Check that the fixed line does the one that you meant."
)
_OTHER_OUTPUT = "The program's output, or the order of that output, may change."

_TRUSTED = (Verdict.PROVED, Verdict.VERIFIED)
_Version = TypeVar("_Version")
"""What a checker knows of one version of the project."""


class Attempt(ABC, Generic[_Version]):
    """One set of edits, applied. Candidates that differ only in what they tolerate share it."""

    project: Project

    def may_be_proved(self, candidate: Candidate) -> bool:
        """Whether `judge` may call the candidate proved or verified.

        It should cost less than that.
        """
        return True

    @abstractmethod
    def quick_check(self, candidate: Candidate) -> Equivalence:
        """The best that `judge` can answer."""

    @abstractmethod
    def judge(self, candidate: Candidate) -> Judgement: ...

    @abstractmethod
    def result(self) -> _Version: ...

    def ends_search(self, candidate: Candidate) -> bool:
        """Whether to settle for the candidate unproved, as more attempts cost too much."""
        return False


@dataclass(frozen=True)
class FixTask(Generic[_Version]):
    """One hazard in one version of the project."""

    rule: Rule
    context: RepairContext
    checker: Callable[[tuple[Edit, ...]], Attempt[_Version] | None]
    """Applies edits for checking. It gives None if they cannot be made, or cannot be checked."""


@dataclass(frozen=True)
class Repair(Generic[_Version]):
    """The candidate that was chosen for one hazard."""

    candidate: Candidate
    effect: str
    is_safe: bool
    attempt: Attempt[_Version]
    may_be_exact: bool = True
    verified_steps: int = 0


def search(
    version: _Version, next_task: Callable[[_Version], FixTask[_Version] | None]
) -> tuple[Fix, _Version] | None:
    """The fix that leaves no task, and the version once it is applied."""
    first = next_task(version)
    found = first and repairs_from(first, next_task)
    return (fix_of(first.context.project, found[0]), found[1]) if first and found else None


def _stands_alone(candidate: Candidate) -> bool:
    return not candidate.is_second_choice


def repairs_from(
    first: FixTask[_Version],
    next_task: Callable[[_Version], FixTask[_Version] | None],
    is_wanted: Callable[[Candidate], bool] = _stands_alone,
) -> tuple[list[Repair[_Version]], _Version] | None:
    """Repair one task after another until none is left.

    `is_wanted` filters the first's candidates.
    """
    repairs: list[Repair[_Version]] = []
    repair = _repair(first, filter(is_wanted, first.rule.repairs(first.context)))
    while repair and len(repairs) < limits.EDITS_IN_A_FIX:
        repairs.append(repair)
        version = repair.attempt.result()
        if (task := next_task(version)) is None:
            return repairs, version
        repair = _repair(task, filter(_stands_alone, task.rule.repairs(task.context)))
    return None


def may_be_safe(task: FixTask[_Version]) -> bool:
    """Whether a candidate is proved, which takes no run of those that an argument rules out."""
    return not _doubt_of_every_fix(task.context.hazard) and any(
        attempt.may_be_proved(candidate) and attempt.judge(candidate).verdict in _TRUSTED
        for candidate, attempt in _attempts(task, task.rule.repairs(task.context))
    )


def fix_of(before: Project, repairs: Sequence[Repair[_Version]]) -> Fix:
    unsafe = [repair for repair in repairs if not repair.is_safe]
    doubted = [repair for repair in unsafe if not repair.verified_steps] or unsafe
    first, *others = dict.fromkeys(repair.candidate.summary for repair in repairs)
    return Fix(
        Safety.UNSAFE if unsafe else Safety.SAFE,
        " ".join([first, *(f"Also {each[:1].lower()}{each[1:]}" for each in others)]),
        " ".join(filter(None, dict.fromkeys(repair.effect for repair in doubted or repairs))),
        changes_between(before, repairs[-1].attempt.project),
        all(repair.may_be_exact for repair in repairs),
        min(repair.verified_steps for repair in repairs),
    )


def changes_between(before: Project, after: Project) -> tuple[Change, ...]:
    changes = []
    for path, new in sorted(after.edits.items()):
        old = before.source(path)
        if old is not None and old.text != new.text:
            changes.append(Change(path, old.text, new.text))
    return tuple(changes)


def _attempts(
    task: FixTask[_Version], candidates: Iterable[Candidate]
) -> Iterator[tuple[Candidate, Attempt[_Version]]]:
    made: dict[tuple[Edit, ...], Attempt[_Version] | None] = {}
    for candidate in candidates:
        if candidate.edits and candidate.edits not in made and len(made) < limits.CANDIDATES:
            made[candidate.edits] = task.checker(candidate.edits)
        if attempt := made.get(candidate.edits):
            yield candidate, attempt


def _doubt_of_every_fix(hazard: Hazard) -> str:
    if hazard.rule:
        return ""  # Its candidates say what they change.
    return _SILENT if hazard.is_silent else _AMBIGUOUS if hazard.is_ambiguous else ""


def _repair(task: FixTask[_Version], candidates: Iterable[Candidate]) -> Repair[_Version] | None:
    always = _doubt_of_every_fix(task.context.hazard)
    judged: dict[tuple[object, ...], Judgement] = {}

    def judgement_of(candidate: Candidate, attempt: Attempt[_Version]) -> Judgement:
        key = candidate.edits, candidate.tolerance  # rules reach one edit in several ways
        if key not in judged:
            judged[key] = attempt.judge(candidate)
        return judged[key]

    fallbacks: list[tuple[Candidate, Attempt[_Version]]] = []
    for candidate, attempt in _attempts(task, candidates):
        is_hopeful = attempt.may_be_proved(candidate)
        if is_hopeful and (judgement := judgement_of(candidate, attempt)).verdict in _TRUSTED:
            noted = replace(candidate, summary=f"{candidate.summary} {judgement.note}".strip())
            if always:
                return Repair(noted, always, False, attempt, may_be_exact=False)
            is_proved, steps = judgement.verdict is Verdict.PROVED, judgement.steps
            return Repair(
                noted, judgement.doubt or candidate.reason, is_proved, attempt, verified_steps=steps
            )
        fallbacks.append((candidate, attempt))
        if attempt.ends_search(candidate):
            break
    objected = None
    for candidate, attempt in _best_first(fallbacks):
        if candidate.needs_objection and objected is None:
            continue
        judgement = judgement_of(candidate, attempt)
        if judgement.verdict is not Verdict.REFUTED:
            is_same = judgement.equivalence >= Equivalence.SAME_TRAINING
            may_be_exact = is_same and not (always or candidate.retrains or judgement.has_objection)
            effect = always or _effect(candidate, judgement)
            repair = Repair(candidate, effect, False, attempt, may_be_exact)
            if not judgement.has_objection:
                return repair
            objected = objected or repair
    return objected


def _best_first(
    unproved: Sequence[tuple[Candidate, Attempt[_Version]]],
) -> Iterator[tuple[Candidate, Attempt[_Version]]]:
    """The unproved candidates, those that train the same first. Each is run only when it is due."""
    later = []
    for candidate, attempt in sorted(unproved, key=lambda pair: not pair[0].is_likely_meant):
        equivalence = attempt.quick_check(candidate)
        if equivalence < candidate.tolerance:
            continue
        if candidate.is_likely_meant or equivalence >= Equivalence.SAME_IN_SIGHT:
            yield candidate, attempt
        else:
            later.append((equivalence < Equivalence.SAME_TRAINING, candidate, attempt))
    yield from ((candidate, attempt) for _, candidate, attempt in sorted(later, key=itemgetter(0)))


def _effect(candidate: Candidate, judgement: Judgement) -> str:
    if judgement.equivalence >= Equivalence.SAME_IN_SIGHT:
        return candidate.doubt or judgement.doubt
    is_same = judgement.equivalence is Equivalence.SAME_TRAINING and not candidate.needs_objection
    return _OTHER_OUTPUT if is_same else candidate.change
