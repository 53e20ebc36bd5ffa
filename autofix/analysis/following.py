"""Following an entry into the packages that it uses, where its plain runs show the need."""

from __future__ import annotations

from collections.abc import Callable

from autofix import limits
from autofix.analysis.entries import Entry, Mode
from autofix.analysis.records import RunRecord
from autofix.analysis.runs import run
from autofix.index.project import Project
from autofix.libraries.descriptions import has_stand_ins
from autofix.model.locations import Line, Location


def runs_into_packages(
    project: Project,
    entry: Entry,
    plain: list[RunRecord],
    explore: Callable[[Project, Entry], list[RunRecord]],
) -> list[RunRecord]:
    """Run a few of the plain paths again with packages read, and all paths if those show more."""
    if entry.mode is Mode.SCREEN or entry.is_test:
        return []
    deeper = entry._replace(reads_packages=True)
    known = {hazard.blame for each in plain for hazard in each.hazards}
    met = {site for each in plain for site in each.sites}
    records = [run(project, deeper, each.plan).record for each in _in_need(project, plain)]
    if any(not met.issuperset(each.sites) or _shows_more(each, known) for each in records):
        records += explore(project, deeper)
    distinct = {tuple(sorted(each.plan.items())): each for each in records}
    return [each for each in distinct.values() if not each.hazards or _shows_more(each, known)]


def _shows_more(record: RunRecord, known: set[Location]) -> bool:
    return any(hazard.blame not in known for hazard in record.hazards)


def _in_need(project: Project, records: list[RunRecord]) -> list[RunRecord]:
    """The records that need a readable package for some line which no earlier record covers."""
    chosen: list[RunRecord] = []
    covered: set[Line] = set()
    for record in records:
        lines = {
            line
            for name, line in sorted(record.needed_packages)
            if has_stand_ins(name) or project.installed.may_hold_layers(name)
        }
        if not covered.issuperset(lines):
            chosen.append(record)
            covered |= lines
    return chosen[: limits.PACKAGE_PATHS]
