"""What is known of a project's files, and whether it still holds.

One database may serve run after run, as in an editor. The command's cache is its dump.
"""

from __future__ import annotations

import json
from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import cached_property, partial
from hashlib import blake2b
from typing import Any, NamedTuple

from autofix.analysis.entries import Entry
from autofix.analysis.records import RunRecord
from autofix.engine import rows
from autofix.index.function_facts import FileFacts
from autofix.index.project import METHOD_SOUGHT, MODULE_SOUGHT, Project


class Exploration(NamedTuple):
    records: list[RunRecord]
    consulted: list[str]
    failure: str = ""


@dataclass(slots=True)
class _Item:
    """A scan or an exploration, as objects or as it was stored, or both."""

    stamp: str
    consulted: list[str]
    value: Any = None
    row: Any = None


def _digest(text: str) -> str:
    return blake2b(text.encode("utf-8", "surrogatepass"), digest_size=12).hexdigest()


class Database:
    """Scans by file and explorations by entry, each with a stamp of everything that it read."""

    def __init__(self, stored: bytes | None = None) -> None:
        self._project = Project({})
        self._stamps: dict[str, str] = {}
        self._used: set[str] = set()
        self.is_changed = False
        seal, _, body = (stored or b"").partition(b"\n")
        # The outcome has a line of its own, as a run that can use it needs nothing else.
        self._outcome, _, self._rest = (body if seal == _seal(body) else b"").partition(b"\n")

    def begin(self, project: Project) -> None:
        """For each run, with the files as they now stand."""
        project.inherit(self._project)
        self._project, self._stamps, self._used = project, {}, set()

    def finish(self, targets: Collection[str]) -> None:
        """After a whole analysis: keep what it used, and what is known of the other files."""
        untouched = set(self._project.paths) - set(targets)
        for key in self._items.keys() - self._used:
            if key.partition("\0")[0] not in untouched:
                del self._items[key]

    @cached_property
    def _items(self) -> dict[str, _Item]:
        stored = dict(json.loads(self._rest or b"{}")).items()
        return {key: _Item(stamp, consulted, row=row) for key, (stamp, consulted, row) in stored}

    def dump(self) -> bytes:
        items = {
            key: [e.stamp, e.consulted, e.row or _row(e.value)] for key, e in self._items.items()
        }
        body = self._outcome + b"\n" + _encoded(items)
        self.is_changed = False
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

    def _recall(self, key: str, decode: Callable[[Any], object]) -> _Item | None:
        try:
            item = self._items.get(key)
            if item is None or item.stamp != self._stamp(item.consulted):
                return None
            item.value = decode(item.row) if item.value is None else item.value
        except (TypeError, ValueError, LookupError, AttributeError):
            return None
        self._used.add(key)
        return item

    def _keep(self, key: str, consulted: list[str], value: object) -> None:
        self._items[key] = _Item(self._stamp(consulted), consulted, value)
        self._used.add(key)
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
        item = self._recall(path, partial(rows.facts_from, path))
        return item.value if item else None

    def keep_scan(self, path: str, facts: FileFacts) -> None:
        self._keep(path, [path], facts)

    def _key(self, entry: Entry) -> str:
        return f"{entry.path}\0{_digest(json.dumps([entry, self._project.torch_version]))}"

    def exploration(self, entry: Entry) -> Exploration | None:
        item = self._recall(self._key(entry), lambda row: [rows.record_from(entry, r) for r in row])
        return Exploration(item.value, item.consulted) if item else None

    def keep_exploration(self, entry: Entry, exploration: Exploration) -> None:
        if not exploration.failure:
            self._keep(self._key(entry), exploration.consulted, exploration.records)


def _row(value: FileFacts | list[RunRecord]) -> list[Any]:
    return rows.facts_row(value) if isinstance(value, FileFacts) else [*map(rows.record_row, value)]


def _encoded(data: object) -> bytes:
    return json.dumps(data, separators=(",", ":")).encode()


def _seal(body: bytes) -> bytes:
    """Tells a file that was cut short or altered by accident."""
    return blake2b(body, digest_size=12).hexdigest().encode()
