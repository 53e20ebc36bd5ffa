"""The analysis of a whole project: every entry's records, and the hazards that stand."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property

from autofix import limits
from autofix.analysis.entries import Mode
from autofix.analysis.records import Behaviour, RunRecord
from autofix.analysis.removed_arguments import removed_arguments
from autofix.index.project import Project
from autofix.model.hazards import Hazard, HazardKind
from autofix.model.locations import Line


@dataclass(frozen=True)
class Witness:
    hazard: Hazard
    record: RunRecord | None
    """The run that shows it; None when the syntax alone does."""


@dataclass(frozen=True)
class AnalysisResult:
    project: Project
    targets: frozenset[str]
    records: tuple[RunRecord, ...]
    proof_steps: Counter[object] = field(default_factory=Counter)
    """By hazard, the statements that proofs of its candidates have run so far."""

    @cached_property
    def called(self) -> frozenset[Line]:
        """The functions whose callers are in sight."""
        return frozenset().union(
            *(r.called for r in self.records if r.entry.mode is not Mode.SCREEN)
        )

    @cached_property
    def causes(self) -> frozenset[object]:
        return frozenset(hazard.cause for record in self.records for hazard in record.hazards)

    @cached_property
    def witnesses(self) -> list[Witness]:
        """One for each hazard, from the run that knows the most."""
        best: dict[object, Witness] = {}
        for record in sorted((each for each in self.records if each.hazards), key=_trust):
            for hazard in record.hazards:
                known = best.get(hazard.key)
                is_better = known is None or (known.hazard.is_latent and not hazard.is_latent)
                if is_better and not self._is_refuted(hazard, record):
                    best[hazard.key] = Witness(hazard, record)
        removed = removed_arguments(self.project, self.targets)
        return [*best.values(), *(Witness(each, None) for each in removed)]

    def _behaviour(self, record: RunRecord) -> Behaviour:
        from autofix.analysis.runs import (
            behaviour_of,  # a warm clean run never loads the interpreter
        )

        return behaviour_of(self.project, record)

    def _is_refuted(self, hazard: Hazard, shown_by: RunRecord) -> bool:
        """A function run on its own yields to what its real callers show."""
        is_carried = hazard.kind is HazardKind.OUTLIVED
        if shown_by.start not in self.called or not (
            hazard.is_assumed or is_carried or not hazard.backward
        ):
            return False
        place = hazard.written[-1] if hazard.written and not is_carried else hazard.blame
        line = place.path, place.statement_line
        callers = sorted(
            (
                r
                for r in self.records
                if shown_by.start in r.called and r.entry.mode is not Mode.SCREEN
            ),
            key=_trust,
        )
        callers = [
            each
            for each in callers[: limits.OVERRULING_CALLERS]
            if line in self._behaviour(each).executed
        ]
        training = [each for each in callers if each.backward_passes > is_carried]
        seen = (
            other for each in training or callers for other in each.hazards if not other.is_latent
        )
        if any(other.cause[:2] == hazard.cause[:2] for other in seen):
            return False
        if training or hazard.on_weights or hazard.is_silent:
            return bool(training)
        with_grad = (line in self._behaviour(each).executed_with_grad for each in callers)
        return bool(callers) and not any(with_grad)


def _trust(record: RunRecord) -> tuple[bool, bool, bool, int]:
    entry = record.entry
    return (
        entry.mode is Mode.FORWARD,
        not record.backward_passes,
        entry.name is not None,
        len(record.plan),
    )
