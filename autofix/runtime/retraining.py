"""What a fix that is not exact does to training: who still learns, and whose gradients differ."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from math import dist, hypot, isfinite

from autofix.backports import StrEnum
from autofix.runtime.comparison import noise_at, paired
from autofix.runtime.recording import Ending, Gradient, RecordedStep, Recording


class Fate(StrEnum):
    """What becomes of a parameter that does not learn in the fixed program, or may not."""

    NO_GRADIENT = "no-gradient"
    ONLY_ZEROS = "only-zeros"
    NOT_STEPPED = "not-stepped"
    UNMOVED = "unmoved"
    NOT_FINITE = "not-finite"
    UNMATCHED = "unmatched"


@dataclass(frozen=True)
class Laggard:
    name: str
    optimizer: str
    fate: Fate
    has_learned: bool
    """Whether the parameter learnt in the original program."""


@dataclass(frozen=True)
class ModuleGap:
    """A module's gradient at the first step at which it differs."""

    module: str
    optimizer: str
    step: int | None
    """The first step at which the gradients differ, or None if they never do."""
    before: float = 0
    after: float = 0
    distance: float = 0


@dataclass(frozen=True)
class Retraining:
    steps: int
    """How many steps the fixed program took."""
    has_optimizer: bool
    """Whether the program has an optimizer. With none, backward passes count as steps."""
    has_ended: bool
    was_broken: bool
    """Whether torch would stop the original."""
    learners: tuple[str, ...]
    newcomers: frozenset[str]
    """The learners that no optimizer trained in the original."""
    laggards: tuple[Laggard, ...]
    modules: tuple[ModuleGap, ...]
    unchecked: tuple[str, ...]
    """What the run has not put to the test."""


@dataclass
class _History:
    """What happened to one parameter in one run."""

    name: str
    optimizer: str
    is_held: bool
    has_gradient: bool = False
    is_nonzero: bool = False
    exceeds_noise: bool = False
    is_finite: bool = True
    weights: list[str] = field(default_factory=list)

    @property
    def fate(self) -> Fate | None:
        if not self.is_nonzero:
            return Fate.ONLY_ZEROS if self.has_gradient else Fate.NO_GRADIENT
        if not self.is_finite:
            return Fate.NOT_FINITE
        return Fate.UNMOVED if len(self.weights) > 1 and len(set(self.weights)) == 1 else None

    @property
    def is_frozen(self) -> bool:
        """The tracer takes no digest of weights that need no gradient."""
        return self.is_held and not (self.weights or self.has_gradient)


def retraining_of(
    reference: Recording, run: Recording, unrun: list[str], *, compares: bool
) -> Retraining:
    old, new = _histories(reference), _histories(run)
    has_optimizer = any(step.kind for step in run.steps)
    is_loud = any(not fault.is_silent for fault in reference.faults)
    return Retraining(
        sum(bool(step.kind) == has_optimizer for step in run.steps),
        has_optimizer,
        run.ending is Ending.EXITED,
        reference.has_failed or is_loud,
        tuple(each.name for each in new.values() if each.fate is None),
        _newcomers(old, new) if compares else frozenset(),
        tuple(_laggards(old, new, is_timed_out=run.ending is Ending.TIMEOUT)),
        tuple(_module_gaps(reference, run)) if compares else (),
        (
            *(f"the changed code at {each} never ran" for each in unrun),
            *(f"{each} never stepped" for each in dict.fromkeys(run.idle)),
        ),
    )


def _optimizer_of(step: RecordedStep) -> str:
    """Networks of one class have the same names, so the step's line has to tell them apart."""
    return step.kind and step.kind + "".join(f" at {each}" for each in step.stack[-1:])


def _histories(recording: Recording) -> dict[str, _History]:
    """Each parameter's history, by its identity. One of several ranks learns if any does."""
    found: dict[str, _History] = {}
    # A parameter may be older than its optimizer, and is known by that.
    for step in sorted(recording.steps, key=lambda each: not each.kind):
        noise = noise_at(step)
        for each in step.gradients:
            fresh = _History(each.name, _optimizer_of(step), bool(step.kind))
            history = found.setdefault(each.identity, fresh)
            if history.is_held == bool(step.kind):
                history.has_gradient |= bool(each.digest)
                history.is_nonzero |= any(each.sketch)
                history.exceeds_noise |= hypot(*each.sketch) > noise
                history.is_finite &= all(map(isfinite, each.sketch))
                is_new = step.worker == recording.steps[0].worker or not history.weights
                history.weights += [each.weights] * bool(each.weights and is_new)
    return found


def _newcomers(old: dict[str, _History], new: dict[str, _History]) -> frozenset[str]:
    trained = {k: e.name for k, e in old.items() if e.is_held and e.is_nonzero and e.is_finite}
    return frozenset(
        each.name
        for key, each in new.items()
        if each.is_held and each.fate is None and each.exceeds_noise and key not in trained
    ).difference(trained.values())


def _laggards(
    old: dict[str, _History], new: dict[str, _History], *, is_timed_out: bool
) -> Iterator[Laggard]:
    # A fix that draws other random numbers changes identities, and leaves only the names.
    strangers = [each for identity, each in new.items() if identity not in old]
    names = Counter(each.name for each in strangers)
    namesakes = {each.name: each for each in strangers if names[each.name] == 1}
    told = set()
    for identity, before in old.items():
        if before.fate is not None:
            continue
        after = new.get(identity) or namesakes.get(before.name)
        told.add(id(after))
        if after is None and not before.is_held and before.name.startswith("parameter "):
            continue  # A leaf that no optimizer, module or variable holds is no weight.
        if after is None and (strangers or is_timed_out):
            fate: Fate | None = Fate.UNMATCHED
        elif before.is_held and not (after and after.is_held):
            fate = Fate.NOT_STEPPED
        else:
            fate = after.fate if after else Fate.NO_GRADIENT
        if fate is not None:
            optimizer = (after and after.optimizer) or before.optimizer
            has_learned = before.exceeds_noise or fate is not Fate.ONLY_ZEROS
            yield Laggard(before.name, optimizer, fate, has_learned)
    for after in new.values():
        if id(after) not in told and after.fate and after.is_held and not after.is_frozen:
            yield Laggard(after.name, after.optimizer, after.fate, False)


def _module_gaps(reference: Recording, run: Recording) -> Iterator[ModuleGap]:
    gaps: dict[tuple[str, int, str], ModuleGap] = {}
    for step, twins in paired(reference, run):
        modules: dict[str, list[tuple[Gradient, Gradient, bool]]] = {}
        for each in (twin for twin in twins if twin[0].digest or twin[1].digest):
            modules.setdefault(each[0].name.rpartition(".")[0] or each[0].name, []).append(each)
        for module, members in modules.items():
            key = step.kind, step.optimizer, module
            known = gaps.setdefault(key, ModuleGap(module, _optimizer_of(step), None))
            if known.step is None and any(differs for _, _, differs in members):
                gaps[key] = ModuleGap(
                    module,
                    known.optimizer,
                    step.number,
                    hypot(*(hypot(*one.sketch) for one, _, _ in members)),
                    hypot(*(hypot(*other.sketch) for _, other, _ in members)),
                    hypot(*(_distance(one, other) for one, other, _ in members)),
                )
    yield from gaps.values()


def _distance(one: Gradient, other: Gradient) -> float:
    if len(one.sketch) == len(other.sketch):
        return dist(one.sketch, other.sketch)
    return hypot(*one.sketch, *other.sketch)
