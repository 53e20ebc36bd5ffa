"""The analysis of a whole project: every entry's records, and the hazards that stand."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING

from autofix.analysis.entries import Mode
from autofix.analysis.records import ClassUses, RunRecord, trust
from autofix.analysis.removed_arguments import removed_arguments
from autofix.analysis.run_store import RunStore
from autofix.analysis.scans import scanned
from autofix.index.project import Project
from autofix.model.hazards import Hazard
from autofix.model.locations import Line

if TYPE_CHECKING:
    from autofix.analysis.runs import Run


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
    uses: ClassUses = field(default_factory=ClassUses)
    confirmed: frozenset[object] = frozenset()
    """The hazards that stood before an edit. A caller that it has cured cannot overrule them."""
    store: RunStore = field(default_factory=RunStore)
    """Shared with the analyses of its edited versions."""
    proof_steps: Counter[object] = field(default_factory=Counter)
    """By hazard, the statements that proofs of its candidates have run so far."""
    latest_trace: dict[int, Run] = field(default_factory=dict)
    """The record that a repair last had run again, by its identity."""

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
        for record in sorted((each for each in self.records if each.hazards), key=trust):
            for hazard in record.hazards:
                known = best.get(hazard.key)
                is_better = known is None or (known.hazard.is_latent and not hazard.is_latent)
                if is_better and (
                    hazard.key in self.confirmed or not self._is_refuted(hazard, record)
                ):
                    best[hazard.key] = Witness(hazard, record)
        for record in sorted((each for each in self.records if each.detections), key=trust):
            for hazard in record.detections:
                if self.stands(hazard, record):
                    best.setdefault(hazard.key, Witness(hazard, record))
        read = (
            *removed_arguments(self.project, self.targets),
            *scanned(self.project, self.targets),
        )
        return [*best.values(), *(Witness(each, None) for each in read)]

    def stands(self, detected: Hazard, shown_by: RunRecord) -> bool:
        """If it rests on callers and one is in sight, that one has to show it."""
        return not (detected.rests_on_callers and shown_by.start in self._called_by_any)

    @cached_property
    def _called_by_any(self) -> frozenset[Line]:
        return frozenset().union(*(r.called for r in self.records if not r.entry.is_test))

    @cached_property
    def showing(self) -> frozenset[int]:
        """The identities of the witnesses' records."""
        return frozenset(id(each.record) for each in self.witnesses)

    def _is_refuted(self, hazard: Hazard, shown_by: RunRecord) -> bool:
        from autofix.analysis.overruling import Overruling  # a clean run never needs it

        return Overruling(self.project, self.records, self.uses).refutes(hazard, shown_by)
