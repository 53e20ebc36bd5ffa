"""Answers that rest on an analysis, each kept until something that it consulted changes."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any, NamedTuple

from autofix.analysis.records import RunRecord
from autofix.analysis.result import AnalysisResult
from autofix.analysis.topics import BLAME_SOUGHT, RUNS_SOUGHT
from autofix.engine.rows import record_row
from autofix.engine.stamps import Stamps, digest
from autofix.index.project import IMPORTS_SOUGHT

_TOPICS = RUNS_SOUGHT, BLAME_SOUGHT


class KeptAnswer(NamedTuple):
    stamp: str
    consulted: list[str]
    row: Any


Answers = dict[str, list[KeptAnswer]]
"""By question, which begins with a file's name. One run may ask it of several versions."""


class AnalysisStamps:
    """For the analysis of a project that may hold fixes."""

    def __init__(self, originals: Stamps, targets: Collection[str]) -> None:
        self._originals = originals
        self._setting = digest(repr((originals.of_paths, sorted(targets))))
        self._records: dict[RunRecord, str] = {}

    def of(self, analysis: AnalysisResult, consulted: list[str]) -> str:
        project, keys = analysis.project, set(consulted)
        edits = [
            (path, digest(source.text), source.origins)
            for path, source in sorted(project.edits.items())
            if path in keys or IMPORTS_SOUGHT + path in keys
        ]
        positions = analysis.index.positions(consulted)
        records = [self._of_record(analysis, analysis.records[n]) for n in positions]
        ranks: dict[int | None, int] = {position: n for n, position in enumerate(positions)}
        with project.consulting(is_private=True):
            witnesses = [
                (each.hazard, ranks.get(analysis.index.position(each.record)))
                for key in consulted
                if key.startswith(BLAME_SOUGHT)
                for each in analysis.witnesses_in(key.removeprefix(BLAME_SOUGHT))
            ]
        files = self._originals.of(key for key in consulted if not key.startswith(_TOPICS))
        whole = self._setting, project.torch_version, analysis.trains
        return digest(repr((whole, files, edits, records, witnesses)))

    def _of_record(self, analysis: AnalysisResult, record: RunRecord) -> str:
        if record not in self._records:
            uses = [record.entry[:2] in each for each in analysis.uses]
            self._records[record] = digest(repr((record.entry, record_row(record), uses)))
        return self._records[record]


@dataclass
class Memo:
    """One run's use of the answers to one kind of question."""

    answers: Answers
    stamps: AnalysisStamps

    def __post_init__(self) -> None:
        self.used: Answers = {}
        self.has_grown = False

    def recall(self, analysis: AnalysisResult, question: str) -> KeptAnswer | None:
        for answer in self.answers.get(question, ()):
            if answer.stamp == self.stamps.of(analysis, answer.consulted):
                analysis.project.consult(answer.consulted)
                self._use(question, answer)
                return answer
        return None

    def keep(self, analysis: AnalysisResult, question: str, keys: set[str], row: Any) -> None:
        consulted = sorted(keys)
        answer = KeptAnswer(self.stamps.of(analysis, consulted), consulted, row)
        self.answers.setdefault(question, []).append(answer)
        self.has_grown = True
        self._use(question, answer)

    def _use(self, question: str, answer: KeptAnswer) -> None:
        if answer not in (used := self.used.setdefault(question, [])):
            used.append(answer)

    def forget_unused(self, untouched: Collection[str]) -> None:
        """Except for the files that this run was not about."""
        for question in list(self.answers):
            if question in self.used:
                self.answers[question] = self.used[question]
            elif question.partition("\0")[0] not in untouched:
                del self.answers[question]
