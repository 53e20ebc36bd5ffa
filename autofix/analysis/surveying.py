"""Carrying out a survey: scan the files, then explore the entries wave by wave."""

from __future__ import annotations

import os
import time
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial

from autofix.analysis.entries import Entry
from autofix.analysis.memory import Exploration, Memory, Scan
from autofix.analysis.project import Project
from autofix.analysis.records import Record
from autofix.analysis.scheduling import Schedule
from autofix.analysis.survey import Survey
from autofix.analysis.syntax import Routine, routines
from autofix.analysis.tuning import collect_if_due, keep_all
from autofix.analysis.workers import in_parallel

Progress = Callable[[str, int, int], None]
"""Told the phase, how much of it is done, and how much there is."""
Explorer = Callable[[Project, Entry], list[Record]]

_TREE_LINES = 300_000
"""Syntax trees take about a kilobyte a line, so only this many are kept."""
_WORTH_FORKING = 100
"""Entries for each further worker, which has to copy the trees that it reads and warm up."""
_WORTH_SCANNING_APART = 2 * 40 * _TREE_LINES
"""Characters. Below this, the trees that the scan leaves behind are worth more than its time."""
_WORKER_DIED = "the process that analysed it died"


def is_debugging() -> bool:
    """Whether our own failures are to end the run with a traceback."""
    return bool(os.environ.get("AUTOFIX_DEBUG"))


def _is_idle_test(path: str, scan: Scan) -> bool:
    """Nothing imports such a file, so its memory had better serve the next one."""
    is_test = path.rpartition("/")[2].startswith("test_")
    return is_test and not any(each.has_backward and each.has_write for each in scan.routines)


@dataclass
class Surveyor:
    project: Project
    memory: Memory | None = None
    jobs: int = 1
    progress: Progress | None = None
    failures: dict[str, str] = field(default_factory=dict)
    """Why each skipped file was."""
    is_repeatable: bool = True
    """False once a failure of our own has cost a file, which the next run should try again."""
    statistics: Counter[str] = field(default_factory=Counter)
    seconds: dict[str, float] = field(default_factory=dict)

    def survey(self, targets: Collection[str]) -> Survey:
        records: list[Record] = []
        with self.timed("scan"):
            found = self._scan_all(sorted(targets))
        with self.timed("analyse"):
            texts = {path: self.project.original_text(path) for path in targets}
            for wave in Schedule(found, texts).waves(records):
                records += self._explore_all(wave)
        self.statistics.update(
            runs=len(records), statements=sum(record.steps for record in records)
        )
        for record in records:
            self.statistics.update({f"spent.{name}": n for name, n in record.spent.items()})
        return Survey(self.project, frozenset(targets), tuple(records))

    @contextmanager
    def timed(self, phase: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self.seconds[phase] = self.seconds.get(phase, 0) + time.perf_counter() - start

    def _scan(self, path: str) -> Scan:
        source = self.project.original(path)
        scan = Scan(routines(source)) if source else Scan([], self.project.failures[path])
        if _is_idle_test(path, scan):
            self.project.forget_tree(path)
        self.project.forget_trees(_TREE_LINES)
        keep_all()  # trees hold no cycles
        return scan

    def _scan_all(self, paths: list[str]) -> list[Routine]:
        scans = {path: scan for path in paths if self.memory and (scan := self.memory.scan(path))}
        missing = [path for path in paths if path not in scans]
        size = sum(len(self.project.original_text(path)) for path in missing)
        for path, scan in in_parallel(
            self._scan, missing, self.jobs if size > _WORTH_SCANNING_APART else 1
        ):
            scans[path] = scan or Scan([], _WORKER_DIED)
            self.is_repeatable &= scan is not None
            if self.memory and scan:
                self.memory.keep_scan(path, scan)
            if self.progress:
                self.progress("Reading", len(scans), len(paths))
        self.failures.update({path: scan.failure for path, scan in scans.items() if scan.failure})
        return [routine for path in paths for routine in scans[path].routines]

    def _explore(self, explore: Explorer, entry: Entry) -> Exploration:
        self.project.consulted.clear()
        try:
            return Exploration(explore(self.project, entry), sorted(self.project.consulted))
        except Exception as error:  # one file must not stop the run
            if is_debugging():
                raise
            return Exploration([], [], f"the analysis failed ({type(error).__name__}: {error})")
        finally:
            self.project.forget_trees(_TREE_LINES)
            collect_if_due()

    def _explore_apart(self, entries: list[Entry]) -> Iterator[tuple[Entry, Exploration | None]]:
        from autofix.analysis.exploring import explore  # a warm run never loads the interpreter

        jobs = min(self.jobs, 1 + len(entries) // _WORTH_FORKING)
        return in_parallel(partial(self._explore, explore), entries, jobs)

    def _explore_all(self, wave: list[Entry]) -> list[Record]:
        done = {e: known for e in wave if self.memory and (known := self.memory.exploration(e))}
        missing = [entry for entry in wave if entry not in done]
        self.statistics.update({"entries": len(wave), "entries.cached": len(done)})
        for entry, exploration in self._explore_apart(missing) if missing else ():
            done[entry] = exploration or Exploration([], [], _WORKER_DIED)
            if self.memory:
                self.memory.keep_exploration(entry, done[entry])
            if self.progress:
                self.progress("Analysing", len(done), len(wave))
        for entry in wave:
            if done[entry].failure:
                self.failures.setdefault(entry.path, done[entry].failure)
                self.is_repeatable = False
        return [record for entry in wave for record in done[entry].records]
