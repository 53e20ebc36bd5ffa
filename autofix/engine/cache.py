"""What earlier runs learnt, and whether it still holds. It is JSON, so loading it runs no code."""

from __future__ import annotations

import json
from dataclasses import astuple, fields
from functools import cached_property
from hashlib import blake2b
from typing import Any, NamedTuple

from autofix.analysis.entries import Entry
from autofix.analysis.records import RunRecord, Standing
from autofix.index.function_facts import FileFacts, FunctionFacts
from autofix.index.project import METHOD_SOUGHT, MODULE_SOUGHT, Project
from autofix.index.sites import SiteKind
from autofix.model.hazards import Hazard, HazardKind, Retainer, WriteKind
from autofix.model.locations import Location


class Exploration(NamedTuple):
    records: list[RunRecord]
    consulted: list[str]
    failure: str = ""


def _digest(text: str) -> str:
    return blake2b(text.encode("utf-8", "surrogatepass"), digest_size=12).hexdigest()


class AnalysisCache:
    """Scans by file and explorations by entry, each with a stamp of everything that it read."""

    def __init__(self, project: Project, stored: bytes | None) -> None:
        self._project = project
        self._stamps: dict[str, str] = {}
        self._new: dict[str, Any] = {}
        self.is_changed = False
        seal, _, body = (stored or b"").partition(b"\n")
        # The outcome has a line of its own, as a run that can use it needs nothing else.
        self._outcome, _, self._rest = (body if seal == _seal(body) else b"").partition(b"\n")

    @cached_property
    def _old(self) -> dict[str, Any]:
        return dict(json.loads(self._rest or b"{}"))

    def dump(self, paths: frozenset[str]) -> bytes:
        """What this run learnt, and what is known of the project's files that it did not touch."""
        untouched = frozenset(self._project.paths) - paths
        kept = {key: row for key, row in self._old.items() if key.partition("\0")[0] in untouched}
        body = self._outcome + b"\n" + _encoded(kept | self._new)
        return _seal(body) + b"\n" + body

    def _stamp(self, consulted: list[str]) -> str:
        for key in consulted:
            if key not in self._stamps:
                mark, name = key[:2], key[2:]
                if mark == MODULE_SOUGHT:
                    self._stamps[key] = "\0".join(self._project.modules_named(name))
                elif mark == METHOD_SOUGHT:
                    self._stamps[key] = "\0".join(self._project.files_defining(name))
                else:
                    self._stamps[key] = _digest(self._project.original_text(key, missing="\0"))
        return _digest("\n".join([self._stamps[key] for key in consulted]))

    def _recall(self, key: str) -> Any:
        stored = self._old.get(key)
        if stored is None or stored[0] != self._stamp(stored[1]):
            return None
        self._new[key] = stored
        return stored

    def _keep(self, key: str, consulted: list[str], *data: object) -> None:
        self._new[key] = [self._stamp(consulted), consulted, *data]
        self.is_changed = True

    def _setting(self, request: object) -> str:
        return _digest(repr((request, self._project.paths)))

    def outcome(self, request: object) -> list[Any] | None:
        """What `keep_outcome` was given, if the request and every file that was read are alike."""
        setting, stamp, read, data = json.loads(self._outcome or b'["","",[],null]')
        return data if setting == self._setting(request) and stamp == self._stamp(read) else None

    def keep_outcome(self, request: object, data: list[Any] | None) -> None:
        read = sorted(self._project.read)
        row = _encoded([self._setting(request), self._stamp(read), read, data]) if data else b""
        self.is_changed |= row != self._outcome
        self._outcome = row

    def scan(self, path: str) -> FileFacts | None:
        try:
            _, _, rows, imports, failure = self._recall(path)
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
                    *map(tuple, more),
                )
                for owner, name, line, sites, names, bases, takes, *more in rows
            ]
            return FileFacts(functions, list(map(tuple, imports)), failure)
        except (TypeError, ValueError, LookupError, AttributeError):
            return None

    def keep_scan(self, path: str, facts: FileFacts) -> None:
        rows = [[*each[1:5], sorted(each.names), *each[6:]] for each in facts.functions]
        self._keep(path, [path], rows, facts.imports, facts.failure)

    def _key(self, entry: Entry) -> str:
        return f"{entry.path}\0{_digest(json.dumps([entry, self._project.torch_version]))}"

    def exploration(self, entry: Entry) -> Exploration | None:
        try:
            _, consulted, rows = self._recall(self._key(entry))
            return Exploration([_record(entry, row) for row in rows], consulted)
        except (TypeError, ValueError, LookupError, AttributeError):
            return None

    def keep_exploration(self, entry: Entry, exploration: Exploration) -> None:
        if not exploration.failure:
            self._keep(
                self._key(entry), exploration.consulted, [_row(r) for r in exploration.records]
            )


def _encoded(data: object) -> bytes:
    return json.dumps(data, separators=(",", ":")).encode()


def _seal(body: bytes) -> bytes:
    """Tells a file that was cut short or altered by accident."""
    return blake2b(body, digest_size=12).hexdigest().encode()


def _row(record: RunRecord) -> list[object]:
    called: dict[str, list[int]] = {}
    for path, line in sorted(record.called):
        called.setdefault(path, []).append(line)
    plan = [[*key, taken] for key, taken in record.plan.items()]
    counts = record.backward_passes, record.sees_updates, record.is_trainable, record.is_whole
    hazards = [astuple(hazard) for hazard in record.hazards]
    sites = [[*site, standing] for site, standing in record.sites.items()]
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
        record.is_forced,
        record.is_partial,
        [astuple(hazard) for hazard in record.detections],
    ]


def _record(entry: Entry, row: list[Any]) -> RunRecord:
    plan, hazards, called, start, updates, sites, counts, steps, spent, forced, partial, seen = row
    passes, sees_updates, is_trainable, is_whole = counts
    return RunRecord(
        entry,
        {(path, line, width): taken for path, line, width, taken in plan},
        tuple(_hazard(values) for values in hazards),
        frozenset([(path, line) for path, lines in called.items() for line in lines]),
        start and (start[0], start[1]),
        frozenset((path, line) for path, line in updates),
        passes,
        sees_updates,
        {(path, line): Standing(standing) for path, line, standing in sites},
        is_trainable,
        is_whole,
        steps,
        spent,
        forced,
        partial,
        tuple(_hazard(values) for values in seen),
    )


def _spot(values: list[Any]) -> Location:
    return Location(values[0], tuple(values[1]), *values[2:])


def _hazard(values: list[Any]) -> Hazard:
    named = dict(zip((each.name for each in fields(Hazard)), values, strict=True))
    for stack in ("saved", "written", "backward", "freed", "related"):
        named[stack] = tuple(map(_spot, named[stack]))
    for name, kind in (("kind", HazardKind), ("write", WriteKind), ("retainer", Retainer)):
        named[name] = named[name] and kind(named[name])
    named["blame"] = _spot(named["blame"])
    return Hazard(**named)
