"""Comparing the gradients that two runs gave their optimizers."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from math import dist, hypot, isfinite, sqrt

from autofix.report.style import listed
from autofix.runtime.recording import Ending, Gradient, RecordedStep, Recording

_ROUNDING = {"torch.bfloat16": 4e-2, "torch.float16": 5e-3, "torch.float32": 1e-5, "": 1e-12}
"""What another order of sums may change, relative to a gradient's norm, by the coarsest dtype."""
_DRIFT = 10
"""A difference of less than this many times the rounding may have grown out of it."""
_NOISE = 1e-2
"""A gradient counts as zero below this share of the rounding of the step's largest gradient."""


@dataclass(frozen=True)
class ParameterDifference:
    name: str
    absolute: float | None
    """The norm of the difference; None when only one run has a finite gradient."""
    relative: float | None


@dataclass(frozen=True)
class Divergence:
    step: RecordedStep
    gaps: tuple[ParameterDifference, ...]
    """The largest first; none when the runs do not step the same parameters."""
    is_in_weights: bool = False
    is_in_one_run: bool = False
    may_be_drift: bool = False
    """Whether it is slight, and may have grown from the rounding of earlier steps."""

    def __str__(self) -> str:
        if self.is_in_weights:
            return f"{self.step} gets the same gradients, but ends with different weights"
        if not (self.gaps or self.step.kind):
            return f"{self.step} does not reach the same tensors in the two runs"
        if self.is_in_one_run:
            return f"{self.step} happens in only one of the two runs"
        if not self.gaps:
            return f"at {self.step}, the optimizer holds different parameters in the two runs"
        names = listed([each.name for each in self.gaps], "parameter")
        return (
            f"{self.step} {'gets' if self.step.kind else 'gives'} different gradients for {names}"
        )


@dataclass(frozen=True)
class Comparison:
    pairs: list[tuple[RecordedStep, RecordedStep]]
    """The steps that were compared, the reference's first."""
    is_exact: bool
    difference: Divergence | None
    rounding: float = 0
    is_coarse: bool = False
    """Whether the runs agree only within the rounding of a half-precision dtype."""

    @property
    def steps(self) -> int:
        return len(self.pairs)

    @property
    def printed_rounding(self) -> float:
        """By how much a printed number may be off, which is more once the weights differ."""
        return self.rounding * (1 if self.is_exact else 10)


_Key = tuple[object, ...]
"""One use of one parameter's gradient."""


def _keys(recording: Recording, shared: set[str]) -> list[tuple[RecordedStep, list[_Key]]]:
    """Each parameter counts its own steps, since a fix may reorder, join or split optimizers."""
    counts: Counter[_Key] = Counter()
    found: list[tuple[RecordedStep, list[_Key]]] = []
    for step in recording.steps:
        together = frozenset(each.identity for each in step.gradients) if step.kind else None
        series = [
            (
                step.worker,
                bool(step.kind),
                each.identity,
                (each.identity in shared and together) or step.loss,
            )
            for each in step.gradients
        ]
        counts.update(series)
        found.append((step, [(each, counts[each]) for each in series]))
    return found


def _shared(recording: Recording) -> set[str]:
    """The parameters that several optimizers own."""
    owned = {(s.worker, s.optimizer, g.identity) for s in recording.steps for g in s.gradients}
    counts = Counter((worker, identity) for worker, _, identity in owned)
    return {identity for (_, identity), count in counts.items() if count > 1}


def _by_key(recording: Recording, shared: set[str]) -> dict[_Key, tuple[RecordedStep, Gradient]]:
    return {
        key: (step, gradient)
        for step, keys in _keys(recording, shared)
        for key, gradient in zip(keys, step.gradients, strict=True)
    }


def _rounding_of(*recordings: Recording) -> float:
    return max(_ROUNDING[each] for one in recordings for each in ("", *one.precisions))


def _largest(step: RecordedStep) -> float:
    return max(filter(isfinite, (hypot(*each.sketch) for each in step.gradients)), default=0)


def _floor(step: RecordedStep, allowed: float) -> float:
    return _NOISE * allowed * _largest(step)


def paired(
    reference: Recording, other: Recording
) -> Iterator[tuple[RecordedStep, list[tuple[Gradient, Gradient, bool]]]]:
    """Each of the reference's steps, with the gradients of both runs and whether they differ."""
    shared = _shared(reference) | _shared(other)
    twins, rounding = _by_key(other, shared), _rounding_of(reference, other)
    for step, keys in sorted(_keys(reference, shared), key=lambda each: each[0].time):
        allowed = rounding * sqrt(step.number)
        floor = _floor(step, allowed)
        both = [(g, twins[k][1]) for g, k in zip(step.gradients, keys, strict=True) if k in twins]
        yield (
            step,
            [(a, b, a.digest != b.digest and bool(_gap(a, b, allowed, floor))) for a, b in both],
        )


def compare(reference: Recording, other: Recording) -> Comparison:
    shared = _shared(reference) | _shared(other)
    twins, rounding = _by_key(other, shared), _rounding_of(reference, other)
    trained = {each.identity for step in reference.steps for each in step.gradients}
    pairs: list[tuple[RecordedStep, RecordedStep]] = []
    first_inexact: int | None = None
    is_coarse = False
    for step, keys in sorted(_keys(reference, shared), key=lambda each: each[0].time):
        found = [twins.pop(key, None) for key in keys]
        if not any(found) and (_is_cut(other) or not keys):
            continue
        others = {id(twin[0]): twin[0] for twin in found if twin}.values()
        stepped = {each.identity for other_step in others for each in other_step.gradients}
        if not all(found) or not stepped <= trained:
            return Comparison(
                pairs, False, Divergence(step, (), is_in_one_run=not _has_twin(step, other))
            )
        both = [(old, twin[1]) for old, twin in zip(step.gradients, found, strict=True) if twin]
        pairs.append((step, next(twin[0] for twin in found if twin)))
        unequal = [(old, new) for old, new in both if old.digest != new.digest]
        if unequal and first_inexact is None:
            first_inexact = step.number
        # Once the weights differ by rounding, each further step adds to that.
        allowed = rounding * sqrt(1 + max(step.number - (first_inexact or step.number), 0))
        floor = _floor(step, allowed)
        if gaps := [gap for old, new in unequal if (gap := _gap(old, new, allowed, floor))]:
            gaps.sort(key=lambda gap: -(gap.relative or float("inf")))
            is_slight = (gaps[0].relative or float("inf")) < _DRIFT * allowed
            may_be_drift = is_slight and step.number > (first_inexact or step.number)
            return Comparison(
                pairs, False, Divergence(step, tuple(gaps), may_be_drift=may_be_drift)
            )
        finer = min(_ROUNDING["torch.float32"] / rounding, 1)
        is_coarse |= any(_gap(old, new, allowed * finer, floor * finer) for old, new in unequal)
        own = (pair for pair in both if pair[0].identity not in shared)
        if first_inexact is None and any(
            a.weights != b.weights for a, b in own if a.weights and b.weights
        ):
            return Comparison(pairs, False, Divergence(step, (), is_in_weights=True))
    pairs = _until_overflow(pairs)
    extra = None if _is_cut(reference) else next((step for step, _ in twins.values()), None)
    difference = (
        Divergence(extra, (), is_in_one_run=not _has_twin(extra, reference)) if extra else None
    )
    return Comparison(pairs, first_inexact is None, difference, rounding, is_coarse)


def _has_twin(step: RecordedStep, other: Recording) -> bool:
    own = step.worker, step.optimizer, step.number
    return any((each.worker, each.optimizer, each.number) == own for each in other.steps)


def _until_overflow(
    pairs: list[tuple[RecordedStep, RecordedStep]],
) -> list[tuple[RecordedStep, RecordedStep]]:
    """Once all the gradients are NaN for good, any two programs agree."""
    for count in range(len(pairs), 0, -1):
        sketches = [each.sketch for each in pairs[count - 1][0].gradients if each.digest]
        if not sketches or any(isfinite(hypot(*each)) for each in sketches):
            return pairs[:count]
    return []


def lasting_overflow(recording: Recording) -> RecordedStep | None:
    """The step from which some gradient is not finite in every later step of its optimizer."""
    since: dict[tuple[str, int], RecordedStep] = {}
    for step in recording.steps:
        if all(isfinite(hypot(*each.sketch)) for each in step.gradients):
            since.pop((step.worker, step.optimizer), None)
        else:
            since.setdefault((step.worker, step.optimizer), step)
    return next(iter(since.values()), None)


def _is_cut(recording: Recording) -> bool:
    return recording.ending in (Ending.STEP_LIMIT, Ending.TIMEOUT)


def rank_apart(recording: Recording) -> RecordedStep | None:
    """The first step at which two ranks of one DistributedDataParallel have other gradients."""
    first: dict[tuple[int, int], list[str]] = {}
    for step in sorted(recording.steps, key=lambda each: each.number):
        digests = [each.digest for each in step.gradients if each.is_replicated]
        if (
            step.kind
            and digests
            and first.setdefault((step.optimizer, step.number), digests) != digests
        ):
            return step
    return None


def _gap(old: Gradient, new: Gradient, rounding: float, floor: float) -> ParameterDifference | None:
    distance = dist(old.sketch, new.sketch) if len(old.sketch) == len(new.sketch) else float("nan")
    if not isfinite(distance):
        return ParameterDifference(old.name, None, None)
    size = max(hypot(*old.sketch), hypot(*new.sketch))
    return (
        ParameterDifference(old.name, distance, distance / size)
        if distance > rounding * size + floor
        else None
    )


def noise_at(step: RecordedStep) -> float:
    """The norm below which a gradient may be only rounding, as that of a bias which cancels is."""
    return _ROUNDING["torch.float32"] * _largest(step)


def stops_learning(before: Recording, after: Recording) -> bool:
    """Whether a parameter has lost its gradient, or gets zeros where it got more than noise."""
    now = [(step.worker, each) for step in after.steps if step.kind for each in step.gradients]
    given = {(worker, each.identity) for worker, each in now if each.digest}
    nonzero = {(worker, each.identity) for worker, each in now if any(each.sketch)}
    for step in (each for each in before.steps if each.kind):
        noise = noise_at(step)
        for each in step.gradients:
            kept = given if hypot(*each.sketch) <= noise else nonzero
            if any(each.sketch) and (step.worker, each.identity) not in kept:
                return True
    return False
