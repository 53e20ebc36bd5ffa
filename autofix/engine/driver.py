"""Analysing a project: scan the files, then explore the entries wave by wave."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING

from autofix import limits
from autofix.analysis.class_uses import class_uses
from autofix.analysis.entries import Entry, Mode
from autofix.analysis.examination import examine
from autofix.analysis.launchers import functions_around
from autofix.analysis.leads import entries_along
from autofix.analysis.ledger import Ledger
from autofix.analysis.records import RunRecord
from autofix.analysis.result import AnalysisResult
from autofix.analysis.run_store import Recent
from autofix.analysis.worklist import Worklist
from autofix.collector import collect_between_entries, keep_all
from autofix.engine.database import Database, Exploration
from autofix.engine.sharing import SharedParts
from autofix.engine.workers import InProcess, Workers
from autofix.index.call_graph import CallGraph
from autofix.index.catalogue import Catalogue
from autofix.index.function_facts import FileFacts
from autofix.index.project import Project
from autofix.model.findings import Examination
from autofix.model.locations import Stack

if TYPE_CHECKING:
    from autofix.analysis.walker import MadeRun

Progress = Callable[[str, int, int], None]
"""A callback that is told the phase, how much of it is done, and how much there is."""
Explorer = Callable[[Project, Entry], list[RunRecord]]

_WORKER_DIED = "the process that analysed it died"


@dataclass
class Driver:
    """Runs the analysis of one project, with the cache and the workers that it is given."""

    project: Project
    cache: Database | None = None
    workers: Workers = field(default_factory=InProcess)
    progress: Progress | None = None
    debug: bool = False
    failures: dict[str, str] = field(default_factory=dict)
    """The reason for which each skipped file was skipped."""
    is_repeatable: bool = True
    """Whether the result may be cached. It may not once a failure of our own has cost a file."""
    statistics: Counter[str] = field(default_factory=Counter)
    seconds: dict[str, float] = field(default_factory=dict)
    is_thorough: bool = False
    is_awaited: bool = False
    """Whether a person waits at a terminal, so that a shorter wait is worth more CPU time."""
    logged_stacks: Sequence[Stack] = ()
    examination: Examination = field(default_factory=Examination)
    _kept: Recent[list[MadeRun]] = field(default_factory=lambda: Recent(limits.KEPT_ENTRIES))
    _shared: SharedParts = field(default_factory=SharedParts)

    def analyse(self, targets: Collection[str]) -> AnalysisResult:
        records: list[RunRecord] = []
        self.project.scan = self._scan_context
        with self.timed("scan"):
            self._scan_all(sorted(targets))
        with self.timed("analyse"):
            catalogue = Catalogue(self.project)
            functions = functions_around(catalogue, frozenset(targets))
            graph = CallGraph(catalogue)
            writes = Ledger(self.project, functions).by_line()
            worklist = Worklist(graph, functions, writes, is_thorough=self.is_thorough)
            if self.logged_stacks:
                records += self._explore_all([*entries_along(catalogue, self.logged_stacks)])
            wave = worklist.first_wave()
            while wave:
                records += (latest := self._explore_all(wave))
                wave = worklist.next_wave(latest)
            self._kept.clear()
            uses = class_uses(graph, functions, records)
            result = AnalysisResult(self.project, frozenset(targets), tuple(records), uses)
            self.examination = examine(writes, worklist.caller_searches, result)
        self.statistics.update(
            runs=len(records), statements=sum(record.steps for record in records)
        )
        for record in records:
            self.statistics.update({f"spent.{name}": n for name, n in record.spent.items()})
        return result

    @contextmanager
    def timed(self, phase: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self.seconds[phase] = self.seconds.get(phase, 0) + time.perf_counter() - start

    def _scan(self, path: str) -> FileFacts:
        from autofix.dataflow.writes import with_verdicts  # a warm run never loads it

        facts = self.project.scan_anew(path)
        if source := self.project.original(path):
            facts = with_verdicts(source, facts)
        self.project.forget_trees(limits.TREE_LINES)
        return facts

    def _scan_first(self, path: str) -> FileFacts:
        facts = self._scan(path)
        keep_all()  # trees hold no cycles, and no run has left any yet
        return facts

    def _scan_all(self, paths: list[str]) -> None:
        scans = self.project.facts
        scans |= {path: scan for path in paths if self.cache and (scan := self.cache.scan(path))}
        missing = [path for path in paths if path not in scans]
        size = sum(len(self.project.original_text(path)) for path in missing)
        at_most = None if size > limits.SCANNED_IN_ONE_PROCESS else 1
        for path, scan in self.workers.run(self._scan_first, missing, at_most):
            scans[path] = scan or FileFacts([], [], _WORKER_DIED)
            self.is_repeatable &= scan is not None
            if self.cache and scan:
                self.cache.keep_scan(path, scan)
            if self.progress:
                self.progress("Reading", len(scans), len(paths))
        self.failures.update({path: scan.failure for path, scan in scans.items() if scan.failure})

    def _scan_context(self, path: str) -> FileFacts:
        """Scan a file that is no target, and only gives one its context."""
        facts = self.cache and self.cache.scan(path)
        if not facts:
            facts = self._scan(path)
            if self.cache:
                self.cache.keep_scan(path, facts)
        return facts

    def _explore(self, explore: Explorer, entry: Entry) -> Exploration:
        try:
            with self.project.recording() as dependencies:
                records = explore(self.project, entry)
                records += self._explore_packages(explore, entry, records)
                return Exploration(records, sorted(dependencies))
        except Exception as error:  # one file must not stop the run
            if self.debug:
                raise
            return Exploration([], [], f"the analysis failed ({type(error).__name__}: {error})")
        finally:
            self.project.forget_trees(limits.TREE_LINES)
            collect_between_entries()

    def _explore_packages(
        self, explore: Explorer, entry: Entry, records: list[RunRecord]
    ) -> list[RunRecord]:
        from autofix.analysis.following import runs_into_packages

        try:
            return runs_into_packages(self.project, entry, records, explore)
        except Exception:  # a package that cannot be followed stays unseen
            if self.debug:
                raise
            return []

    def _explore_apart(self, entries: list[Entry]) -> Iterator[tuple[Entry, Exploration | None]]:
        from autofix.analysis.paths import explore  # a warm run never loads the interpreter

        # The runs of a long wave would be pushed out before the next wave could ask for them.
        kept = self._kept if len(entries) <= limits.LONG_WAVE else Recent[list["MadeRun"]](0)
        work = partial(self._explore, partial(explore, kept=kept))
        return self.workers.run(work, entries, self._workers_worth_starting(entries))

    def _workers_worth_starting(self, entries: list[Entry]) -> int:
        if not self.is_awaited:
            return 1 + len(entries) // limits.ENTRIES_A_WORKER
        # An entry that trains runs for so long that it is worth a worker of its own.
        trainings = sum(each.mode in (Mode.TRAIN, Mode.FRAMEWORK) for each in entries)
        return max(trainings, 1 + len(entries) // limits.AWAITED_ENTRIES_A_WORKER)

    def _explore_all(self, wave: list[Entry]) -> list[RunRecord]:
        done = {e: known for e in wave if self.cache and (known := self.cache.exploration(e))}
        missing = [entry for entry in wave if entry not in done]
        self.statistics.update({"entries": len(wave), "entries.cached": len(done)})
        for entry, exploration in self._explore_apart(missing) if missing else ():
            done[entry] = exploration or Exploration([], [], _WORKER_DIED)
            self._shared.adopt(done[entry])
            if self.cache:
                self.cache.keep_exploration(entry, done[entry])
            if self.progress:
                self.progress("Analysing", len(done), len(wave))
        for entry in wave:
            if done[entry].failure:
                self.failures.setdefault(entry.path, done[entry].failure)
                self.is_repeatable = False
        return [record for entry in wave for record in done[entry].records]
