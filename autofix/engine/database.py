"""What is known of a project's files, and whether it still holds.

One database may serve run after run, as in an editor. The command's cache is its dump.
"""

from __future__ import annotations

import json
import zlib
from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import cached_property, partial
from hashlib import blake2b
from io import BytesIO
from typing import Any, NamedTuple

from autofix.analysis.entries import Entry
from autofix.analysis.records import RunRecord
from autofix.engine import serialisation
from autofix.engine.stamps import Stamps, digest
from autofix.index.dependencies import Dependency, DependencyKind
from autofix.index.function_facts import FileFacts
from autofix.index.project import Project
from autofix.index.searches import Hits, Query


class Exploration(NamedTuple):
    records: list[RunRecord]
    dependencies: list[Dependency]
    failure: str = ""


@dataclass(slots=True)
class _Item:
    """A scan or an exploration, as objects or as it was stored, or both."""

    stamp: str
    dependencies: list[Dependency]
    value: Any = None
    row: bytes = b""
    """The item as stored. It stays packed, so that a dump need only pack what is new."""


class _PastSearches(NamedTuple):
    digests: dict[str, str]
    """The digest of each file of the project, as it was when it was searched."""
    hits: dict[Query, Hits]


class Database:
    """Scans and explorations, each with a stamp of all that it read, and the latest outcome."""

    def __init__(self, stored: bytes | None = None) -> None:
        self._project = Project({})
        self._stamps = Stamps(self._project)
        self._used: set[str] = set()
        self.is_changed = False
        seal, _, body = (stored or b"").partition(b"\n")
        # The outcome has a line of its own, as a run that can use it needs nothing else.
        lines = body.split(b"\n", 3) if seal == _seal(body) else [b""] * 4
        self._outcome, self._stored_searches, self._stored_items, self._stored_rows = lines

    def begin(self, project: Project) -> None:
        """Start a run, on the files as they now stand."""
        project.inherit(self._project)
        self._project, self._stamps, self._used = project, Stamps(project), set()

    @cached_property
    def _searches(self) -> _PastSearches:
        digests, hits = json.loads(self._stored_searches or b"[{},[]]")
        return _PastSearches(digests, dict(map(serialisation.hits_from, hits)))

    def recall_searches(self) -> None:
        """Spare the project from searching the unchanged files again, and note its searches."""
        (earlier, hits), searches = self._searches, self._project.searches
        digests = self._stamps.by_file()
        if earlier.keys() == digests.keys():
            searches.inherit(hits, [path for path in digests if digests[path] == earlier[path]])
        self._searches = _PastSearches(digests, searches.hits)

    def finish(self, targets: Collection[str]) -> None:
        """End a whole analysis: keep what it used, and what is known of the other files."""
        untouched = set(self._project.paths) - set(targets)
        for key in self._items.keys() - self._used:
            if key.partition("\0")[0] not in untouched:
                del self._items[key]

    @cached_property
    def _items(self) -> dict[str, _Item]:
        table, items = json.loads(self._stored_items or b"[[],{}]")
        dependencies = [serialisation.dependency_from(row) for row in table]
        read = BytesIO(self._stored_rows).read
        return {
            key: _Item(stamp, [dependencies[number] for number in numbers], row=read(size))
            for key, (stamp, numbers, size) in items.items()
        }

    def dump(self) -> bytes:
        table: dict[Dependency, int] = {}

        def numbered(dependencies: list[Dependency]) -> list[int]:
            return [table.setdefault(each, len(table)) for each in dependencies]

        items = {}
        for key, item in self._items.items():
            item.row = item.row or zlib.compress(_encoded(_row(item.value)), level=1)
            items[key] = item.stamp, numbered(item.dependencies), len(item.row)
        digests, hits = self._searches
        searches = _encoded([digests, [serialisation.hits_row(*each) for each in hits.items()]])
        work = _encoded([[*map(serialisation.dependency_row, table)], items])
        packed = b"".join(item.row for item in self._items.values())
        body = b"\n".join([self._outcome, searches, work, packed])
        self.is_changed = False
        return _seal(body) + b"\n" + body

    def _recall(self, key: str, decode: Callable[[Any], object]) -> _Item | None:
        try:
            item = self._items.get(key)
            if item is None or item.stamp != self._stamps.of(item.dependencies):
                return None
            item.value = (
                decode(json.loads(zlib.decompress(item.row))) if item.value is None else item.value
            )
        except (TypeError, ValueError, LookupError, AttributeError, zlib.error):
            return None
        self._used.add(key)
        return item

    def _keep(self, key: str, dependencies: list[Dependency], value: object) -> None:
        self._items[key] = _Item(self._stamps.of(dependencies), dependencies, value)
        self._used.add(key)
        self.is_changed = True

    def _outcome_stamp(self, request: object, asked: list[Any]) -> str:
        """The stamp of an outcome. It covers every source, as the search for a fix may read any."""
        others = self._stamps.of(map(serialisation.dependency_from, asked))
        return digest(repr(request)) + self._stamps.of_all_files() + others

    def _asked(self) -> list[Dependency]:
        """What this run's work depends on besides the sources: packages and data files."""
        used = (each for key in self._used for each in self._items[key].dependencies)
        explored = {each for each in used if each.kind is DependencyKind.INSTALLED}
        read = {Dependency(DependencyKind.INSTALLED, e) for e in self._project.installed.asked}
        return sorted(explored | read | self._project.data_files.asked)

    def outcome(self, request: object) -> list[Any] | None:
        """What `keep_outcome` was given, if the request and every file are as they were."""
        stamp, asked, data = json.loads(self._outcome or b'["",[],null]')
        return data if data and stamp == self._outcome_stamp(request, asked) else None

    def keep_outcome(self, request: object, data: list[Any] | None) -> None:
        asked = [*map(serialisation.dependency_row, self._asked())]
        row = _encoded([self._outcome_stamp(request, asked), asked, data]) if data else b""
        self.is_changed |= row != self._outcome
        self._outcome = row

    def scan(self, path: str) -> FileFacts | None:
        item = self._recall(path, partial(serialisation.facts_from, path))
        return item.value if item else None

    def keep_scan(self, path: str, facts: FileFacts) -> None:
        self._keep(path, [Dependency(DependencyKind.FILE, path)], facts)

    def _key(self, entry: Entry) -> str:
        return f"{entry.path}\0{digest(json.dumps([entry, self._project.torch_version]))}"

    def exploration(self, entry: Entry) -> Exploration | None:
        item = self._recall(
            self._key(entry), lambda row: [serialisation.record_from(entry, r) for r in row]
        )
        return Exploration(item.value, item.dependencies) if item else None

    def keep_exploration(self, entry: Entry, exploration: Exploration) -> None:
        if not exploration.failure:
            self._keep(self._key(entry), exploration.dependencies, exploration.records)


def _row(value: FileFacts | list[RunRecord]) -> list[Any]:
    return (
        serialisation.facts_row(value)
        if isinstance(value, FileFacts)
        else [*map(serialisation.record_row, value)]
    )


def _encoded(data: object) -> bytes:
    return json.dumps(data, separators=(",", ":")).encode()


def _seal(body: bytes) -> bytes:
    """A checksum that shows up a file which was cut short or altered by accident."""
    return blake2b(body, digest_size=12).hexdigest().encode()
