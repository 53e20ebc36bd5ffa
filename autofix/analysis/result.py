"""The analysis of a whole project: every entry's records, and the hazards that stand."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING

from autofix import limits
from autofix.analysis.entries import Mode
from autofix.analysis.overruling import Overruling
from autofix.analysis.records import ClassUses, RunRecord, trust
from autofix.analysis.removed_arguments import removed_arguments
from autofix.analysis.run_store import RunStore
from autofix.analysis.scans import scanned
from autofix.index.project import Project
from autofix.model.hazards import Hazard
from autofix.model.locations import Line

if TYPE_CHECKING:
    from autofix.analysis.runs import Run
    from autofix.dataflow.program import Program


@dataclass(frozen=True)
class Witness:
    hazard: Hazard
    record: RunRecord | None
    """The run that shows the hazard, or None when the syntax alone does."""


@dataclass(eq=False)
class AnalysisResult:
    project: Project
    targets: frozenset[str]
    records: tuple[RunRecord, ...]
    uses: ClassUses = field(default_factory=ClassUses)
    store: RunStore = field(default_factory=RunStore)
    """The kept runs, which are shared with the analyses of the project's edited versions."""
    _earlier: AnalysisResult | None = None
    """The analysis before the latest edit.

    A hazard that stood there is not overruled now, as the edit may have cured only its caller.
    """

    def __post_init__(self) -> None:
        self.programs: dict[frozenset[str], Program] = {}
        """What the dataflow analysis has found out for proofs, by the set of edited files."""
        self.shared_proof_steps = limits.DATAFLOW_STEPS
        """What is left for the proofs that need more than their own steps."""
        self._callers: dict[Line, list[RunRecord]] = {}
        self._witnesses: dict[str, list[Witness]] = {}
        self._witnessed_keys: set[object] = set()
        """The keys of the witnesses' hazards."""
        self._witness_records: set[int] = set()
        """The identities of the witnesses' records."""

    def after(self, edited: Project, replaced: Mapping[int, RunRecord]) -> AnalysisResult:
        records = tuple(replaced.get(n, record) for n, record in enumerate(self.records))
        later = replace(self, project=edited, records=records, _earlier=self)
        later.trains, later._scanned_files = self.trains, self._scanned_files
        return later

    def traced(self, record: RunRecord) -> Run:
        """The record's run again, with every expression logged. It shows the behaviour too."""
        made = self.store.traced(self.project, record)
        record.behaviour = record.behaviour or made.record.behaviour
        return made

    def position(self, record: RunRecord | None) -> int | None:
        return self._positions.get(id(record))

    @cached_property
    def _positions(self) -> dict[int, int]:
        return {id(record): position for position, record in enumerate(self.records)}

    def runs_through(self, functions: Iterable[Line]) -> list[RunRecord]:
        """The runs that begin at one of the functions, or call it. A script begins at line 0."""
        starts = set(functions)
        return [
            record
            for record in self.records
            if record.start in starts
            or not starts.isdisjoint(record.called)
            or (record.entry.name is None and (record.entry.path, 0) in starts)
        ]

    def callers(self, start: Line | None) -> list[RunRecord]:
        if start is None:
            return []
        if start not in self._callers:
            self._callers[start] = [record for record in self.records if start in record.called]
        return self._callers[start]

    def is_called(self, start: Line | None) -> bool:
        """Whether a caller of the function is in sight."""
        return any(each.entry.mode is not Mode.SCREEN for each in self.callers(start))

    def has_cause_of(self, hazard: Hazard) -> bool:
        return hazard.cause in self._causes

    @cached_property
    def _causes(self) -> set[object]:
        return {hazard.cause for record in self.records for hazard in record.hazards}

    @cached_property
    def _blaming(self) -> dict[str, list[RunRecord]]:
        """For each file, the records that hold a hazard which blames it."""
        found: dict[str, list[RunRecord]] = {}
        for record in self.records:
            for path in {hazard.blame.path for hazard in (*record.hazards, *record.detections)}:
                found.setdefault(path, []).append(record)
        return found

    @cached_property
    def trains(self) -> bool:
        return any(each.updates or each.entry.mode is Mode.FRAMEWORK for each in self.records)

    @cached_property
    def witnesses(self) -> list[Witness]:
        """One for each hazard, from the run that knows the most."""
        paths = self._blaming.keys() | self._scanned_files.keys()
        found = [each for path in sorted(paths) for each in self.witnesses_in(path)]
        self._earlier = None  # it has answered all that it can be asked, and holds trees
        return found

    def witnesses_in(self, path: str) -> list[Witness]:
        """The witnesses whose hazards blame the file."""
        if path not in self._witnesses:
            read = (Witness(each, None) for each in self._read_hazards(path))
            found = self._witnesses[path] = [*self._shown_hazards(path), *read]
            self._witnessed_keys.update(each.hazard.key for each in found)
            self._witness_records.update(id(each.record) for each in found)
        return self._witnesses[path]

    def has_witness(self, hazard: Hazard) -> bool:
        return bool(self.witnesses_in(hazard.blame.path)) and hazard.key in self._witnessed_keys

    def is_witness(self, record: RunRecord) -> bool:
        for hazard in (*record.hazards, *record.detections):
            self.witnesses_in(hazard.blame.path)
        return id(record) in self._witness_records

    def stands(self, detected: Hazard, shown_by: RunRecord) -> bool:
        """Whether a detection holds.

        One that rests on callers is left to a caller that is in sight.
        """
        callers = self.callers(shown_by.start) if detected.rests_on_callers else ()
        return all(each.entry.is_test for each in callers)

    def _shown_hazards(self, path: str) -> list[Witness]:
        best: dict[object, Witness] = {}
        records = sorted(self._blaming.get(path, ()), key=trust)
        for record in records:
            for hazard in (each for each in record.hazards if each.blame.path == path):
                known = best.get(hazard.key)
                is_better = known is None or (known.hazard.is_latent and not hazard.is_latent)
                if is_better and not self._is_refuted(hazard, record):
                    best[hazard.key] = Witness(hazard, record)
        for record in records:
            for hazard in record.detections:
                if hazard.blame.path == path and self.stands(hazard, record):
                    best.setdefault(hazard.key, Witness(hazard, record))
        return list(best.values())

    def _is_refuted(self, hazard: Hazard, shown_by: RunRecord) -> bool:
        if not hazard.yields_to_callers or (self._earlier and self._earlier.has_witness(hazard)):
            return False
        return Overruling(self.callers, self.uses, self.trains).refutes(hazard, shown_by)

    @cached_property
    def _scanned_files(self) -> dict[str, set[str]]:
        """The files whose syntax shows a hazard, by the file that it blames. No fix adds one."""
        found: dict[str, set[str]] = {}
        for hazard in removed_arguments(self.project, self.targets):
            found.setdefault(hazard.blame.path, set())
        for path, hazard in scanned(self.project, self.targets):
            found.setdefault(hazard.blame.path, set()).add(path)
        return found

    def _read_hazards(self, path: str) -> list[Hazard]:
        if path not in self._scanned_files:
            return []
        read = (hazard for _, hazard in scanned(self.project, self._scanned_files[path]))
        hazards = (*removed_arguments(self.project, self.targets), *read)
        return [each for each in hazards if each.blame.path == path]
