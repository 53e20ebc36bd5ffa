"""Facts and records as JSON's plain data, so that loading them runs no code."""

from __future__ import annotations

from dataclasses import astuple, fields
from typing import Any

from autofix.analysis.coverage import Coverage
from autofix.analysis.entries import Entry
from autofix.analysis.records import RunRecord, SiteStatus
from autofix.index.dependencies import Dependency, DependencyKind
from autofix.index.function_facts import FileFacts, FunctionFacts
from autofix.index.searches import Hits, Query
from autofix.index.sites import SiteKind
from autofix.model.configuration import NeededSetting
from autofix.model.hazards import Hazard, HazardKind, Retainer, WriteKind
from autofix.model.ledger import Ground, Premise, WriteVerdict
from autofix.model.locations import Location


def dependency_row(dependency: Dependency) -> list[object]:
    """Encode a dependency.

    Its set of files is hexadecimal, as Python refuses very long decimals.
    """
    return [dependency.kind, dependency.subject, dependency.pattern, f"{dependency.among:x}"]


def dependency_from(row: list[Any]) -> Dependency:
    kind, subject, pattern, among = row
    return Dependency(DependencyKind(kind), subject, pattern, int(among, 16))


def hits_row(query: Query, hits: Hits) -> list[str]:
    return [*query, f"{hits.searched:x}", f"{hits.found:x}"]


def hits_from(row: list[str]) -> tuple[Query, Hits]:
    text, pattern, searched, found = row
    return Query(text, pattern), Hits(int(searched, 16), int(found, 16))


def facts_row(facts: FileFacts) -> list[object]:
    functions = [[*each[1:5], sorted(each.names), *each[6:]] for each in facts.functions]
    return [functions, facts.imports, facts.failure]


def facts_from(path: str, row: list[Any]) -> FileFacts:
    rows, imports, failure = row
    functions = [
        FunctionFacts(
            path,
            owner,
            name,
            line,
            tuple((number, SiteKind(kind)) for number, kind in sites),
            frozenset(names),
            tuple(bases),
            takes,
            tuple(decorators),
            tuple(flagged),
            tuple(map(_verdict_from, writes)),
        )
        for owner, name, line, sites, names, bases, takes, decorators, flagged, writes in rows
    ]
    return FileFacts(functions, list(map(tuple, imports)), failure)


def _verdict_from(row: list[Any]) -> WriteVerdict:
    line, ground, saves, premises = row
    named = tuple((Premise(premise), field) for premise, field in premises)
    return WriteVerdict(line, Ground(ground), tuple(saves), named)


def record_row(record: RunRecord) -> list[object]:
    called: dict[str, list[int]] = {}
    for path, line in sorted(record.called):
        called.setdefault(path, []).append(line)
    plan = [[*key, taken] for key, taken in record.plan.items()]
    counts = record.backward_passes, record.sees_updates, record.is_trainable, record.is_whole
    hazards = [astuple(hazard) for hazard in record.hazards]
    sites = [[*site, status] for site, status in record.sites.items()]
    updates = sorted(record.updates)
    return [
        plan,
        hazards,
        called,
        record.start,
        updates,
        sites,
        counts,
        record.steps,
        record.spent,
        [_coverage_row(record.executed), _coverage_row(record.executed_with_grad)],
        record.loads_weights,
        record.is_partial,
        sorted(record.refused),
        [astuple(hazard) for hazard in record.detections],
        record.entry.reads_packages,
        sorted(record.setting_files),
    ]


def record_from(entry: Entry, row: list[Any]) -> RunRecord:
    plan, hazards, called, start, updates, sites, counts, steps, spent, *rest = row
    (executed, executed_with_grad), loads_weights, partial, refused, seen, *rest = rest
    reads_packages, setting_files = rest
    passes, sees_updates, is_trainable, is_whole = counts
    return RunRecord(
        entry._replace(reads_packages=reads_packages),
        {(path, line, width): taken for path, line, width, taken in plan},
        tuple(_hazard(values) for values in hazards),
        frozenset([(path, line) for path, lines in called.items() for line in lines]),
        start and (start[0], start[1]),
        frozenset((path, line) for path, line in updates),
        passes,
        sees_updates,
        {(path, line): SiteStatus(status) for path, line, status in sites},
        is_trainable,
        is_whole,
        steps,
        spent,
        _coverage_from(executed),
        _coverage_from(executed_with_grad),
        loads_weights,
        partial,
        frozenset((path, line) for path, line in refused),
        tuple(_hazard(values) for values in seen),
        frozenset(setting_files),
    )


def _coverage_row(coverage: Coverage) -> dict[str, str]:
    return {path: f"{mask:x}" for path, mask in coverage.masks.items()}


def _coverage_from(row: dict[str, str]) -> Coverage:
    return Coverage({path: int(mask, 16) for path, mask in row.items()})


def _location(values: list[Any]) -> Location:
    return Location(values[0], tuple(values[1]), *values[2:])


def _hazard(values: list[Any]) -> Hazard:
    named = dict(zip((each.name for each in fields(Hazard)), values, strict=True))
    for stack in ("saved", "written", "backward", "freed", "related"):
        named[stack] = tuple(map(_location, named[stack]))
    for name, kind in (("kind", HazardKind), ("write", WriteKind), ("retainer", Retainer)):
        named[name] = named[name] and kind(named[name])
    named["settings"] = tuple(NeededSetting(*each) for each in named["settings"])
    named["blame"] = _location(named["blame"])
    return Hazard(**named)
