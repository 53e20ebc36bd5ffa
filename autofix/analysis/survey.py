"""The analysis of a whole project: every entry's records, and the hazards that stand."""

from __future__ import annotations

import ast
import os
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cached_property

from autofix.analysis.entries import Mode, find_entries
from autofix.analysis.exploring import explore
from autofix.analysis.hazards import Hazard, HazardKind
from autofix.analysis.project import Project
from autofix.analysis.runs import Line, Record
from autofix.analysis.source import Source
from autofix.analysis.spots import spot

REMOVED_ARGUMENT = "retain_variables"
DEBUG = bool(os.environ.get("AUTOFIX_DEBUG"))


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
        return frozenset().union(*(record.called for record in self.records))

    @cached_property
    def sightings(self) -> list[Sighting]:
        """One for each hazard, from the run that knows the most."""
        best: dict[object, Sighting] = {}
        for record in sorted(self.records, key=_trust):
            for hazard in record.hazards:
                known = best.get(hazard.key)
                is_better = known is None or (known.hazard.is_latent and not hazard.is_latent)
                if is_better and not self._is_refuted(hazard, record):
                    best[hazard.key] = Sighting(hazard, record)
        found = list(best.values())
        for path in sorted(self.targets):
            if source := self.project.source(path):
                found += [Sighting(hazard, None) for hazard in _removed_arguments(source)]
        return found

    def _is_refuted(self, hazard: Hazard, witness: Record) -> bool:
        """A function run on its own yields to what its real callers show."""
        if witness.start is None or witness.start not in self.called:
            return False
        is_carried = hazard.kind is HazardKind.OUTLIVED
        if not (hazard.is_assumed or is_carried or not hazard.backward):
            return False
        place = hazard.written[-1] if hazard.written and not is_carried else hazard.blame
        line = place.path, place.statement_line
        callers = [r for r in self.records if witness.start in r.called and line in r.executed]
        if any(hazard.cause[:2] == other.cause[:2] for r in callers for other in r.hazards):
            return False
        if any(record.backward_passes > is_carried for record in callers):
            return True
        if hazard.on_weights or hazard.is_silent:
            return False
        return bool(callers) and not any(line in record.executed_with_grad for record in callers)


def _trust(record: Record) -> tuple[bool, bool, int]:
    return record.entry.mode is Mode.FORWARD, record.entry.name is not None, len(record.plan)


def _removed_arguments(source: Source) -> Iterator[Hazard]:
    if REMOVED_ARGUMENT not in source.text:
        return
    for node in ast.walk(source.tree):
        if isinstance(node, ast.Call) and getattr(node.func, "attr", "") == "backward":
            receiver = getattr(node.func, "value", None)
            is_forwarded = isinstance(receiver, ast.Name) and receiver.id == "self"
            if not is_forwarded and any(each.arg == REMOVED_ARGUMENT for each in node.keywords):
                place = spot(source, node)
                yield Hazard(HazardKind.REMOVED_ARGUMENT, place, backward=(place,))


def survey(project: Project, targets: Collection[str]) -> tuple[Survey, dict[str, str]]:
    """The survey, and the cause for each file whose analysis failed."""
    sources = [source for path in sorted(targets) if (source := project.source(path))]
    failures = {path: cause for path, cause in project.failures.items() if path in targets}
    records: list[Record] = []
    for entry in find_entries(sources):
        try:
            records += explore(project, entry)
        except Exception as error:  # one file must not stop the run
            if DEBUG:
                raise
            failures[entry.path] = f"the analysis failed ({type(error).__name__}: {error})"
    return Survey(project, frozenset(targets), tuple(records)), failures
