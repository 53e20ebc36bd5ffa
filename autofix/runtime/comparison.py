"""Comparing the gradients that two runs gave their optimizers."""

from __future__ import annotations

from dataclasses import dataclass
from math import dist, hypot, isfinite

from autofix.report.style import counted
from autofix.runtime.recording import Ending, Gradient, RecordedStep, Recording

ROUNDING = 1e-5
"""Relative to a gradient's norm. Another order of additions is enough to change the last bits."""
_NOISE = 1e-7
"""Relative to the step's largest gradient, for those that are zero but for rounding."""
_MOST_NAMES = 4


@dataclass(frozen=True)
class ParameterDifference:
    name: str
    absolute: float | None
    """The norm of the difference; None when only one run has a finite gradient."""
    relative: float | None

    def __str__(self) -> str:
        if self.absolute is None:
            return f"{self.name} (a finite gradient in only one run)"
        return f"{self.name} (by {self.absolute:.3g}, {self.relative:.2g} of its norm)"


@dataclass(frozen=True)
class Divergence:
    step: RecordedStep
    gaps: tuple[ParameterDifference, ...]
    """The largest first; none when only one of the runs took this step."""

    def __str__(self) -> str:
        step = self.step
        where = ", ".join(filter(None, (str(step.stack[-1]) if step.stack else "", step.worker)))
        subject = f"step {step.number} of {step.kind}" + (f" ({where})" if where else "")
        if not self.gaps:
            return f"{subject} is taken in only one of the runs, or on other parameters"
        names = ", ".join(map(str, self.gaps[:_MOST_NAMES]))
        more = len(self.gaps) - _MOST_NAMES
        rest = f" and {counted(more, 'more parameter')}" if more > 0 else ""
        return f"{subject} gets other gradients for {names}{rest}"


@dataclass(frozen=True)
class Comparison:
    steps: int
    """How many were compared."""
    is_exact: bool
    difference: Divergence | None


def compare(reference: Recording, other: Recording) -> Comparison:
    others = {step.key: step for step in other.steps}
    compared, is_exact = 0, True
    for step in sorted(reference.steps, key=lambda step: step.number):
        twin = others.pop(step.key, None)
        if twin is None and _may_lack(other, step):
            continue
        if twin is None or len(twin.gradients) != len(step.gradients):
            return Comparison(compared, False, Divergence(step, ()))
        compared += 1
        pairs = [
            (a, b)
            for a, b in zip(step.gradients, twin.gradients, strict=True)
            if a.digest != b.digest
        ]
        is_exact &= not pairs
        floor = _NOISE * max(
            filter(isfinite, (hypot(*g.sketch) for g in step.gradients)), default=0
        )
        if gaps := [gap for old, new in pairs if (gap := _gap(old, new, floor))]:
            gaps.sort(key=lambda gap: -(gap.relative or float("inf")))
            return Comparison(compared, False, Divergence(step, tuple(gaps)))
    extra = next((step for step in others.values() if not _may_lack(reference, step)), None)
    return Comparison(compared, is_exact, Divergence(extra, ()) if extra else None)


def _may_lack(recording: Recording, step: RecordedStep) -> bool:
    """Reordered updates can put the cut on the other side of one optimizer's last step."""
    if recording.ending is not Ending.STEP_LIMIT:
        return recording.ending is Ending.TIMEOUT
    taken = sum(each.key[:2] == step.key[:2] for each in recording.steps)
    is_other_worker = len({each.worker for each in recording.steps}) > 1
    return taken > 0 and (step.number == taken + 1 or is_other_worker)


def _gap(old: Gradient, new: Gradient, floor: float) -> ParameterDifference | None:
    distance = dist(old.sketch, new.sketch) if len(old.sketch) == len(new.sketch) else float("nan")
    if not isfinite(distance):
        return ParameterDifference(old.name, None, None)
    size = max(hypot(*old.sketch), hypot(*new.sketch))
    return (
        ParameterDifference(old.name, distance, distance / size)
        if distance > ROUNDING * size + floor
        else None
    )


def learners(recording: Recording) -> set[tuple[str, int, int]]:
    """The parameters that got a gradient other than zero."""
    return {
        (step.worker, step.optimizer, position)
        for step in recording.steps
        for position, gradient in enumerate(step.gradients)
        if any(gradient.sketch)
    }
