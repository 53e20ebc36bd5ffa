"""The analysis of a whole project: every entry's records, and the hazards that stand."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

from autofix.analysis.entries import Mode
from autofix.analysis.hazards import Hazard, HazardKind
from autofix.analysis.project import Project
from autofix.analysis.records import Behaviour, Line, Record

REMOVED_ARGUMENT = "retain_variables"
_MOST_CALLERS = 8


@dataclass(frozen=True)
class Sighting:
    hazard: Hazard
    record: Record | None
    """The run that shows it; None when the syntax alone does."""


@dataclass(frozen=True)
class Survey:
    project: Project
    targets: frozenset[str]
    records: tuple[Record, ...]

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
    def sightings(self) -> list[Sighting]:
        """One for each hazard, from the run that knows the most."""
        best: dict[object, Sighting] = {}
        for record in sorted((each for each in self.records if each.hazards), key=_trust):
            for hazard in record.hazards:
                known = best.get(hazard.key)
                is_better = known is None or (known.hazard.is_latent and not hazard.is_latent)
                if is_better and not self._is_refuted(hazard, record):
                    best[hazard.key] = Sighting(hazard, record)
        found = list(best.values())
        if paths := [p for p in self.targets if REMOVED_ARGUMENT in self.project.original_text(p)]:
            from autofix.analysis.legacy import removed_arguments

            found += [
                Sighting(each, None) for each in removed_arguments(self.project, sorted(paths))
            ]
        return found

    def _behaviour(self, record: Record) -> Behaviour:
        from autofix.analysis.runs import (
            behaviour_of,  # a warm clean run never loads the interpreter
        )

        return behaviour_of(self.project, record)

    def _is_refuted(self, hazard: Hazard, witness: Record) -> bool:
        """A function run on its own yields to what its real callers show."""
        is_carried = hazard.kind is HazardKind.OUTLIVED
        if witness.start not in self.called or not (
            hazard.is_assumed or is_carried or not hazard.backward
        ):
            return False
        place = hazard.written[-1] if hazard.written and not is_carried else hazard.blame
        line = place.path, place.statement_line
        callers = sorted(
            (
                r
                for r in self.records
                if witness.start in r.called and r.entry.mode is not Mode.SCREEN
            ),
            key=_trust,
        )
        callers = [
            each for each in callers[:_MOST_CALLERS] if line in self._behaviour(each).executed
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


def _trust(record: Record) -> tuple[bool, bool, bool, int]:
    entry = record.entry
    return (
        entry.mode is Mode.FORWARD,
        not record.backward_passes,
        entry.name is not None,
        len(record.plan),
    )
