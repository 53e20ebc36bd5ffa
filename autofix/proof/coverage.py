"""Traced runs of the original and of the edited program, and what they did and did not reach."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TypeGuard

from autofix import limits
from autofix.analysis.entries import Entry
from autofix.analysis.records import RunRecord
from autofix.analysis.runs import Run, behaviour_of
from autofix.domain.assumptions import Assumption, Gap
from autofix.domain.trace import Trace
from autofix.domain.values import Value
from autofix.index.bindings import is_main_guard
from autofix.index.project import Project
from autofix.index.scopes import Scope, own_nodes
from autofix.interpreter.branches import BranchKey, BranchPlan, branch_key
from autofix.model.equivalence import Equivalence
from autofix.proof.changes import EditKind
from autofix.proof.doubts import Doubts, code_at
from autofix.proof.refutation import Trial, equivalence
from autofix.syntax.source import Source

Branching = ast.If | ast.IfExp
Arm = tuple[Source, Branching, bool]
_ABOUT_ORIGINAL = (EditKind.CLEARED_FLAG, EditKind.NO_GRAD)
_JUMPS = (ast.Return, ast.Continue, ast.Break)


@dataclass(frozen=True, eq=False)
class RunPair:
    """One path through both programs. Most proofs of a copy never look at the original's."""

    trial: Trial
    entry: Entry
    plan: BranchPlan
    forced: BranchPlan

    @cached_property
    def before(self) -> Run:
        return self._run(self.trial.analysis.project, self.trial.known_tensors)

    @cached_property
    def after(self) -> Run:
        return self._run(self.trial.project, frozenset())

    def _run(self, project: Project, known: frozenset[ast.AST]) -> Run:
        done = self.trial.analysis.store.traced(project, self.entry, self.plan, self.forced, known)
        self.trial.spend(done.record.steps)  # also if it was kept, or the verdict could differ
        return done


def trace_of(one: Run) -> Trace:
    assert one.machine.log.trace is not None
    return one.machine.log.trace


class Coverage:
    def __init__(self, trial: Trial, records: list[RunRecord]) -> None:
        self._trial = trial
        self.pairs: list[RunPair] = []
        self.runs: list[Run] = []
        """Those of the pairs' runs that the fields below are gathered from."""
        self.differing: list[Arm] = []
        """Arms that were forced, and on which the two programs parted."""
        self.values: dict[ast.AST, list[Value]] = {}
        self.callees: dict[ast.AST, list[Value]] = {}
        self.arms: set[tuple[ast.AST, bool]] = set()
        self.scopes: dict[Scope, Source] = {}
        """The user's functions and scripts that ran in the edited program."""
        self._executed: set[ast.AST] = set()
        self._settled: set[tuple[ast.AST, bool]] = set()
        self._tried: set[tuple[ast.AST, bool]] = set()
        for record in records:
            self._add(RunPair(trial, record.entry, record.plan, {}))

    @classmethod
    def of(cls, trial: Trial) -> Coverage:
        records = [each for each in trial.chosen_records() if not trial.is_guesswork(each)]
        if trial.witness.record and trial.witness.record.entry.name is None:
            # A script shows what a function that it calls is really given.
            records = [r for r in records if r.entry.name is None or not trial.has_caller(r)]
        records.sort(key=lambda record: record is not trial.witness.record)
        del records[limits.TRACED_RERUNS :]
        key = _is_about_original(trial), *map(id, records)
        if key not in trial.reruns.coverages:
            trial.reruns.coverages[key] = cls(trial, records)
        coverage: Coverage = trial.reruns.coverages[key]
        return coverage

    def has_run(self, node: ast.AST) -> bool:
        return node in self._executed or node in self.values

    def assumptions(self, *gaps: Gap) -> Iterator[Assumption]:
        for pair in self.pairs:
            yield from (each for each in pair.after.machine.log.assumptions if each.gap in gaps)

    def unrun(self, nodes: Iterable[ast.AST]) -> Iterator[ast.stmt | ast.expr]:
        """The outermost statements, and arms of expressions, that no run reached."""
        for node in nodes:
            if isinstance(node, ast.stmt) and not self.has_run(node):
                yield node
            elif isinstance(node, (ast.IfExp, ast.BoolOp)):
                parts = [each for each in ast.iter_child_nodes(node) if isinstance(each, ast.expr)]
                for part in parts:
                    is_reached = any(map(self.has_run, ast.walk(part)))
                    yield from self.unrun([part]) if is_reached else [part]
            elif not isinstance(node, (Scope, ast.ClassDef)):
                yield from self.unrun(ast.iter_child_nodes(node))

    def widening_doubts(self, matters: Callable[[Source, Scope, ast.AST], bool]) -> Doubts:
        left_over = None if self.differing else self._widen(matters)
        for source, branching, outcome in self.differing:
            test = code_at(source, branching.test)
            yield f"if {test} is {str(outcome).lower()}, the edit may change the results"
        if left_over is not None:
            yield f"{code_at(left_over[0], left_over[1].test)} went only one way"

    def _widen(self, matters: Callable[[Source, Scope, ast.AST], bool]) -> Arm | None:
        """Force each arm that matters and has not been seen. Returns one that is left over."""
        is_hopeless = len(list(self.open_arms(matters))) > limits.FORCED_RUNS
        is_hopeless |= self._trial.is_spent and not self._tried
        while arm := next(self.open_arms(matters), None):
            is_spent = self._trial.steps_spent > limits.BEGUN_PROOF_STEPS
            if is_hopeless or is_spent or len(self._tried) >= limits.FORCED_RUNS:
                return arm
            source, branching, outcome = arm
            self._tried.add((branching.test, outcome))
            tests = {(branching.test, True), (branching.test, False)}
            starts = [pair for pair in self.pairs if tests & _arms(pair)]
            start = next((p for p in starts if (branching.test, outcome) in _arms(p)), starts[0])
            forced = {**start.forced, branch_key(source, branching.test): outcome}
            pair = RunPair(self._trial, start.entry, _plan_for(start, arm), forced)
            self._add(pair)
            if not self._agrees(pair):
                self.differing.append(arm)
                break
        return None

    def open_arms(self, matters: Callable[[Source, Scope, ast.AST], bool]) -> Iterator[Arm]:
        for scope, source in list(self.scopes.items()):
            for node in own_nodes(scope):
                if isinstance(node, Branching) and (outcomes := self._unsettled(source, node)):
                    parts = [node, *(_rest_of(source, scope, node) if _leaves(node) else ())]
                    if any(matters(source, scope, each) for each in parts):
                        yield source, node, outcomes[0]

    def _unsettled(self, source: Source, node: Branching) -> list[bool]:
        """Of a test that ran. An arm that only raises needs no run."""
        has_run = (node.test, True) in self.arms or (node.test, False) in self.arms
        if not has_run or (isinstance(node, ast.If) and is_main_guard(node)):
            return []
        return [
            outcome
            for outcome, arm in ((True, node.body), (False, node.orelse or _after(source, node)))
            if (node.test, outcome) not in self._settled and (node.test, outcome) not in self._tried
            if not (isinstance(arm, list) and arm and isinstance(arm[-1], ast.Raise))
        ]

    def _agrees(self, pair: RunPair) -> bool:
        trial, before, after = self._trial, pair.before.record, pair.after.record
        behaviours = (
            behaviour_of(trial.analysis.project, before),
            behaviour_of(trial.project, after),
        )
        known = {hazard.cause for hazard in before.hazards}
        is_same = equivalence(*behaviours, has_caller=trial.has_caller(before)) is Equivalence.SAME
        new = (hazard for hazard in after.hazards if hazard.cause not in known)
        return is_same and all(map(trial.analysis.has_cause_of, new))

    def _add(self, pair: RunPair) -> None:
        self.pairs.append(pair)
        for one in (pair.before, pair.after) if _is_about_original(self._trial) else (pair.after,):
            self.runs.append(one)
            trace, log = trace_of(one), one.machine.log
            for node, value in trace.values:
                self.values.setdefault(node, []).append(value)
            for node, found in trace.callees.items():
                self.callees.setdefault(node, []).extend(found)
            self._executed.update(log.executed or ())
            self.arms.update(log.arms)
            self._settled.update(_settled_arms(one))
        m = pair.after.machine
        for node, source in m.log.functions.items():
            if isinstance(node, Scope) and not source.is_model:
                self.scopes[node] = source
        entry = pair.after.record.entry
        if entry.name is None and (script := m.project.source(entry.path)):
            self.scopes[script.tree] = script


def _is_about_original(trial: Trial) -> bool:
    return any(each.kind in _ABOUT_ORIGINAL for each in trial.differences)


def _arms(pair: RunPair) -> set[tuple[ast.AST, bool]]:
    return {*pair.after.machine.log.arms, *pair.before.machine.log.arms}


def _settled_arms(one: Run) -> Iterator[tuple[ast.AST, bool]]:
    """An arm that came only in the last iteration has not shown what it does to the next."""
    passes = [each.iterations for each in one.machine.autograd.backwards if each.iterations]
    loops = {each[0] for each in passes}
    for arm, iterations in one.machine.log.arms.items():
        if not iterations or iterations[0] not in loops or _is_followed(iterations, passes):
            yield arm


def _is_followed(iterations: tuple[int, ...], passes: list[tuple[int, ...]]) -> bool:
    """By an update in a later iteration of one of the loops around it."""
    return any(each[: len(iterations)] > iterations[: len(each)] for each in passes)


def _leaves(node: Branching) -> TypeGuard[ast.If]:
    """Whether an arm jumps away, so that the test also decides on what follows it."""
    return isinstance(node, ast.If) and any(isinstance(each, _JUMPS) for each in ast.walk(node))


def _after(source: Source, node: ast.AST) -> list[ast.stmt]:
    """The statement that follows an `if`, or the chain of `elif`s that it ends."""
    while getattr(source.parents[node], "orelse", None) == [node]:
        node = source.parents[node]
    return source.following(node)[:1] if isinstance(node, ast.stmt) else []


def _rest_of(source: Source, scope: Scope, branching: ast.If) -> Iterator[ast.stmt]:
    """What follows it in its function."""
    for outer in source.ancestors(branching):
        if outer is scope:
            return
        if isinstance(outer, ast.stmt):
            yield from (each for each in source.block(outer) if each.lineno > outer.lineno)


def _plan_for(start: RunPair, arm: Arm) -> dict[BranchKey, bool]:
    """Reverse the decision too, where it was one, so that other tests of it agree."""
    source, branching, outcome = arm
    test = branching.test
    operand = test.operand if isinstance(test, ast.UnaryOp) else test
    key, plan = branch_key(source, operand), start.after.record.plan
    branch = start.after.machine.chooser.branches.get(key)
    is_seen = (test, outcome) in _arms(start)
    return {**plan, key: not branch.taken} if branch and not is_seen else plan
