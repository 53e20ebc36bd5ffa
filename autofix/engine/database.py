"""What is known of a project's files, and whether it still holds.

One database may serve run after run, as in an editor. The command's cache is its dump.
"""

from __future__ import annotations

import json
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field
from functools import cached_property, partial
from hashlib import blake2b
from typing import Any, NamedTuple

from autofix.analysis.entries import Entry
from autofix.analysis.records import RunRecord
from autofix.engine import rows
from autofix.engine.kept_searches import restore_searches, searches_row
from autofix.engine.memo import AnalysisStamps, Answers, KeptAnswer, Memo
from autofix.engine.stamps import Stamps, digest
from autofix.index.function_facts import FileFacts
from autofix.index.project import Project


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


@dataclass
class _Contents:
    items: dict[str, _Item] = field(default_factory=dict)
    searches: list[Any] = field(default_factory=list)
    overrulings: Answers = field(default_factory=dict)
    fixes: Answers = field(default_factory=dict)


class Database:
    """Scans, explorations, overrulings and fixes, each with a stamp of everything that it read."""

    def __init__(self, stored: bytes | None = None) -> None:
        self._project = Project({})
        self.stamps = Stamps(self._project)
        self._used: set[str] = set()
        self.is_changed = False
        seal, _, body = (stored or b"").partition(b"\n")
        # The outcome has a line of its own, as a run that can use it needs nothing else.
        self._outcome, _, self._rest = (body if seal == _seal(body) else b"").partition(b"\n")

    def begin(self, project: Project) -> None:
        """For each run, with the files as they now stand."""
        project.inherit(self._project)
        self._project, self.stamps, self._used = project, Stamps(project), set()

    def restore_searches(self) -> None:
        restore_searches(self._contents.searches, self._project.searches, self.stamps)

    def memos(self, targets: Collection[str]) -> tuple[Memo, Memo]:
        """For overrulings, and for fixes."""
        stamps = AnalysisStamps(self.stamps, targets)
        return Memo(self._contents.overrulings, stamps), Memo(self._contents.fixes, stamps)

    def finish(self, targets: Collection[str], memos: Iterable[Memo]) -> None:
        """After a whole analysis: keep what it used, and what is known of the other files."""
        untouched = set(self._project.paths) - set(targets)
        for key in self._items.keys() - self._used:
            if key.partition("\0")[0] not in untouched:
                del self._items[key]
        for memo in memos:
            memo.forget_unused(untouched)
            self.is_changed |= memo.has_grown
        self._contents.searches = searches_row(self._project.searches, self.stamps)

    @property
    def _items(self) -> dict[str, _Item]:
        return self._contents.items

    @cached_property
    def _contents(self) -> _Contents:
        if not self._rest:
            return _Contents()
        keys, items, searches, *memos = json.loads(self._rest)

        def named(numbers: list[int]) -> list[str]:
            return [keys[number] for number in numbers]

        def answers(kept: list[Any]) -> list[KeptAnswer]:
            return [KeptAnswer(stamp, named(read), row) for stamp, read, row in kept]

        return _Contents(
            {key: _Item(stamp, named(read), row=row) for key, (stamp, read, row) in items.items()},
            searches,
            *({question: answers(kept) for question, kept in memo.items()} for memo in memos),
        )

    def dump(self) -> bytes:
        keys: dict[str, int] = {}

        def numbered(consulted: list[str]) -> list[int]:
            return [keys.setdefault(key, len(keys)) for key in consulted]

        items = {
            key: [each.stamp, numbered(each.consulted), each.row or _row(each.value)]
            for key, each in self._items.items()
        }
        memos = [
            {key: [[a, numbered(b), c] for a, b, c in answers] for key, answers in memo.items()}
            for memo in (self._contents.overrulings, self._contents.fixes)
        ]
        rest = _encoded([list(keys), items, self._contents.searches, *memos])
        body = self._outcome + b"\n" + rest
        self.is_changed = False
        return _seal(body) + b"\n" + body

    def _recall(self, key: str, decode: Callable[[Any], object]) -> _Item | None:
        try:
            item = self._items.get(key)
            if item is None or item.stamp != self.stamps.of(item.consulted):
                return None
            item.value = decode(item.row) if item.value is None else item.value
        except (TypeError, ValueError, LookupError, AttributeError):
            return None
        self._used.add(key)
        return item

    def _keep(self, key: str, consulted: list[str], value: object) -> None:
        self._items[key] = _Item(self.stamps.of(consulted), consulted, value)
        self._used.add(key)
        self.is_changed = True

    def _setting(self, request: object) -> str:
        return digest(repr((request, self._project.paths)))

    def outcome(self, request: object) -> list[Any] | None:
        """What `keep_outcome` was given, if the request and every file that was read are alike."""
        setting, stamp, read, data = json.loads(self._outcome or b'["","",[],null]')
        return data if setting == self._setting(request) and stamp == self.stamps.of(read) else None

    def keep_outcome(self, request: object, data: list[Any] | None) -> None:
        read = sorted(self._project.read)
        row = _encoded([self._setting(request), self.stamps.of(read), read, data]) if data else b""
        self.is_changed |= row != self._outcome
        self._outcome = row

    def scan(self, path: str) -> FileFacts | None:
        item = self._recall(path, partial(rows.facts_from, path))
        return item.value if item else None

    def keep_scan(self, path: str, facts: FileFacts) -> None:
        self._keep(path, [path], facts)

    def _key(self, entry: Entry) -> str:
        return f"{entry.path}\0{digest(json.dumps([entry, self._project.torch_version]))}"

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
