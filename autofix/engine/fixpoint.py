"""Sources in; findings and new sources out. No I/O happens here."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import Any

from autofix.analysis.run_store import RunStore
from autofix.collector import collecting_rarely
from autofix.engine.cpython import deep_recursion, on_roomy_stack
from autofix.engine.database import Database
from autofix.engine.driver import Driver
from autofix.engine.options import Options
from autofix.engine.session import Session
from autofix.engine.stored_outcome import encode, replay
from autofix.engine.workers import InProcess
from autofix.index.project import Project, Scanner
from autofix.model.findings import Outcome, Skipped
from autofix.rule import detects, has_rule_pack, is_built_in, load_rules

__all__ = ["Options", "repair"]


def repair(
    sources: Mapping[str, str], targets: Collection[str], options: Options | None = None
) -> Outcome:
    """Analyse the targets, with the other sources as their context, and fix what can be fixed."""
    given = options or Options()
    project = Project(sources, given.torch_version, given.environment, given.data_texts)
    project.savers, project.reuses_work = given.savers, given.reuses_runs
    with deep_recursion(), collecting_rarely():
        return on_roomy_stack(lambda: _repair(project, targets, given))


def _repair(project: Project, targets: Collection[str], options: Options) -> Outcome:
    cache = options.database or (Database(options.cache.load()) if options.cache else None)
    if cache:
        cache.begin(project)
    request = sorted(targets), options.unsafe_fixes, options.thorough, options.torch_version
    may_replay = options.rules is None and not (options.asks_user or options.database)
    if cache and may_replay and (known := _replayed(cache.outcome(request), options)):
        return known
    if cache:
        cache.recall_searches()
    rules = load_rules() if options.rules is None else options.rules
    project.detectors = [rule.detect for rule in rules if detects(rule)]
    project.scanners = {Scanner(rule.words, rule.scan): set() for rule in rules if rule.words}
    if options.rules is not None or any(detects(rule) and not is_built_in(rule) for rule in rules):
        cache = None  # nothing tells when those detectors have changed
    driver = Driver(project, cache, options.workers or InProcess(), options.progress, options.debug)
    driver.is_thorough, driver.logged_stacks = options.thorough, options.logged_stacks
    driver.is_awaited = options.announce is not None
    initial = driver.analyse(targets)
    initial.store = RunStore(is_on=options.reuses_runs)
    session = Session(initial, options)
    with driver.timed("repair"):
        session.register()
        if options.seeks_fixes:
            if options.announce and session.findings:
                options.announce([*session.findings.values()])
            session.fix_all()
    outcome = Outcome(
        tuple(finding for _, finding in sorted(session.findings.items())),
        {path: source.text for path, source in session.analysis.project.edits.items()},
        tuple(session.applied),
        tuple(Skipped(path, reason) for path, reason in sorted(driver.failures.items())),
        {**driver.statistics, **{f"seconds.{k}": v for k, v in driver.seconds.items()}},
        driver.examination,
    )
    if cache:
        cache.finish(targets)
    if options.cache and cache:
        has_hazards = bool(session.initial.witnesses)
        is_repeatable = may_replay and driver.is_repeatable and session.is_repeatable
        data = encode(outcome, session.transcript) if is_repeatable else None
        cache.keep_outcome(request, data and _with_built_in_rules([has_hazards, data]))
        if cache.is_changed:
            options.cache.save(cache.dump())
    return outcome


def _with_built_in_rules(stored: list[Any] | None) -> list[Any] | None:
    """The stored outcome, unless a rule pack may have a part in it: its code may have changed."""
    return None if stored is None or (stored[0] and has_rule_pack()) else stored


def _replayed(stored: list[Any] | None, options: Options) -> Outcome | None:
    stored = _with_built_in_rules(stored)
    return replay(stored[1], options.judges) if stored else None
