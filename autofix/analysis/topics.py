"""Finding an analysis's records by what they are about."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from autofix.analysis.records import RunRecord
from autofix.model.hazards import Hazard
from autofix.model.locations import Line

RUNS_SOUGHT, BLAME_SOUGHT = "\0>", "\0#"
"""Topics begin with these, and so serve as keys of what was consulted."""


def function_topic(start: Line) -> str:
    """The runs that begin at a function or call it. A script begins at line 0."""
    return f"{RUNS_SOUGHT}{start[0]}:{start[1]}"


def blame_topic(path: str) -> str:
    return BLAME_SOUGHT + path


def cause_topic(hazard: Hazard) -> str:
    return f"{RUNS_SOUGHT}{hazard.cause}"


def backward_topic(hazard: Hazard) -> str:
    return f"{RUNS_SOUGHT}{[(each.path, each.line) for each in hazard.backward]}"


def _topics(record: RunRecord) -> Iterator[str]:
    yield from map(function_topic, record.called)
    if record.start:
        yield function_topic(record.start)
    if record.entry.name is None:
        yield function_topic((record.entry.path, 0))
    for hazard in record.hazards:
        yield from (cause_topic(hazard), backward_topic(hazard))
    for hazard in (*record.hazards, *record.detections):
        yield blame_topic(hazard.blame.path)


@dataclass(frozen=True)
class TopicIndex:
    _by_topic: dict[str, list[int]]
    _by_identity: dict[int, int]

    @classmethod
    def of(cls, records: Sequence[RunRecord]) -> TopicIndex:
        by_topic: dict[str, list[int]] = {}
        for position, record in enumerate(records):
            for topic in set(_topics(record)):
                by_topic.setdefault(topic, []).append(position)
        return cls(by_topic, {id(record): n for n, record in enumerate(records)})

    def replacing(self, old: Sequence[RunRecord], new: Mapping[int, RunRecord]) -> TopicIndex:
        by_topic, by_identity = dict(self._by_topic), dict(self._by_identity)
        for position, record in new.items():
            del by_identity[id(old[position])]
            by_identity[id(record)] = position
            for topic in {*_topics(old[position])} ^ {*_topics(record)}:
                by_topic[topic] = sorted({*by_topic.get(topic, ())} ^ {position})
        return TopicIndex(by_topic, by_identity)

    def positions(self, topics: Iterable[str]) -> list[int]:
        return sorted({n for topic in topics for n in self._by_topic.get(topic, ())})

    def position(self, record: RunRecord | None) -> int | None:
        return self._by_identity.get(id(record))
