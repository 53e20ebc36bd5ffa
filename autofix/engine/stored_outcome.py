"""Giving the last run's outcome again, when nothing that led to it has changed."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import astuple, dataclass, field
from typing import Any

from autofix import limits
from autofix.model.findings import (
    Change,
    Examination,
    Finding,
    Fix,
    Outcome,
    Place,
    Safety,
    Skipped,
    Unexamined,
)

Judge = Callable[[Finding], int]
Judges = Mapping[str, Judge | None]
"""The front end's callbacks, by name. They know the configuration, which the engine does not."""


@dataclass
class Transcript:
    """What the judges were asked, and what they answered."""

    answers: list[tuple[str, Finding, int]] = field(default_factory=list)

    def ask(self, judges: Judges, name: str, finding: Finding) -> int:
        answer = _answer(judges[name], finding)
        self.answers.append((name, finding, answer))
        return answer


def _answer(judge: Judge | None, finding: Finding) -> int:
    return judge is None or judge(finding)


def encode(outcome: Outcome, transcript: Transcript) -> list[Any] | None:
    """Plain data for JSON, or None when there would be too much of it."""
    texts: dict[str, int] = {}

    def number(text: str) -> int:
        return texts.setdefault(text, len(texts))

    def fix_row(fix: Fix) -> list[Any]:
        changes = [[each.path, number(each.before), number(each.after)] for each in fix.changes]
        return [fix.safety, fix.summary, fix.effect, changes, fix.may_be_exact]

    def row(finding: Finding) -> dict[str, Any]:
        places = {name: place and astuple(place) for name, place in _places(vars(finding))}
        others = [fix_row(each) for each in finding.alternatives]
        fixes = {"fix": finding.fix and fix_row(finding.fix), "alternatives": others}
        return vars(finding) | places | fixes

    rows = [
        [[name, row(finding), answer] for name, finding, answer in transcript.answers],
        [row(finding) for finding in outcome.findings],
        {path: number(text) for path, text in outcome.sources.items()},
        [fix_row(fix) for fix in outcome.applied],
        [astuple(each) for each in outcome.skipped],
        {k: 0 if k.startswith("seconds.") else v for k, v in outcome.statistics.items()},
        [outcome.examination.decided, outcome.examination.harmless],
        [
            [each.place.path, each.place.line, each.reason, each.suspicion]
            for each in outcome.examination.unexamined
        ],
    ]
    return [list(texts), *rows] if sum(map(len, texts)) <= limits.CACHED_TEXT else None


def replay(data: list[Any], judges: Judges) -> Outcome | None:
    """The outcome that was encoded, unless a judge now answers differently."""
    texts, answers, findings, sources, applied, skipped, statistics, (decided, harmless), left = (
        data
    )

    def fix_of(row: list[Any]) -> Fix:
        safety, summary, effect, rows, may_be_exact = row
        changes = tuple(Change(path, texts[before], texts[after]) for path, before, after in rows)
        return Fix(Safety(safety), summary, effect, changes, may_be_exact)

    def finding_of(row: dict[str, Any]) -> Finding:
        places = {name: values and _place(values) for name, values in _places(row)}
        named: dict[str, Any] = row | places | {"fix": row["fix"] and fix_of(row["fix"])}
        named["alternatives"] = tuple(map(fix_of, row["alternatives"]))
        return Finding(**named)

    if any(_answer(judges[name], finding_of(row)) != answer for name, row, answer in answers):
        return None
    unexamined = tuple(Unexamined(Place(path, line), *rest) for path, line, *rest in left)
    return Outcome(
        tuple(map(finding_of, findings)),
        {path: texts[number] for path, number in sources.items()},
        tuple(map(fix_of, applied)),
        tuple(Skipped(*row) for row in skipped),
        statistics | {"entries.cached": statistics.get("entries", 0)},
        Examination(decided, unexamined, harmless),
    )


def _places(named: Mapping[str, Any]) -> list[tuple[str, Any]]:
    return [(name, named[name]) for name in ("place", "saved", "written", "backward")]


def _place(values: list[Any]) -> Place:
    path, line, column, end_line, end_column, label, via = values
    return Place(path, line, column, end_line, end_column, label, tuple(map(_place, via)))
