"""One run of an entry along one path, and the plain record that it leaves."""

from __future__ import annotations

import ast
from dataclasses import dataclass, replace
from functools import cache

from autofix import limits
from autofix.analysis.attribution import guesses_behind
from autofix.analysis.conversions import converts_own_graph
from autofix.analysis.coverage import Coverage
from autofix.analysis.diagnosis import Diagnosis, TraceNeededError, diagnose
from autofix.analysis.entries import Entry, Mode
from autofix.analysis.harness import Launch
from autofix.analysis.observation import Observation
from autofix.analysis.records import Behaviour, RunRecord
from autofix.analysis.site_statuses import refused_writes, site_statuses
from autofix.collector import collect_latest
from autofix.domain.autograd import Action
from autofix.domain.graph import Backward
from autofix.domain.trace import Trace
from autofix.domain.values import Value
from autofix.index.bindings import bindings
from autofix.index.project import Project
from autofix.interpreter.branches import BranchKey, BranchPlan, WantedNames
from autofix.interpreter.conditions import is_taken_for_given
from autofix.interpreter.machine import Machine, RunEndedError
from autofix.interpreter.python import Interpreter
from autofix.interpreter.state import SpentLimit
from autofix.interpreter.visibility import visible_term
from autofix.libraries.pytorch.library import Torch
from autofix.libraries.pytorch.losses import is_reduction
from autofix.libraries.pytorch.package_needs import needed_packages
from autofix.model.hazards import Hazard, HazardKind, WriteKind
from autofix.model.locations import Line
from autofix.syntax.source import Source

_TORCH = Torch()


@dataclass(slots=True, eq=False)
class Run:
    machine: Machine
    diagnoses: list[Diagnosis]
    record: RunRecord


def run(
    project: Project,
    entry: Entry,
    plan: BranchPlan,
    *,
    traced: bool = False,
    observed: bool = False,
    last_step: int | None = None,
    known_tensors: frozenset[ast.AST] = frozenset(),
    checks_guesses: bool = True,
    is_quick: bool = False,
) -> Run:
    """Interpret an entry along a plan.

    An `observed` run also works out its behaviour, and a `traced` one logs every expression too.
    """
    collect_latest()
    source = project.source(entry.path)
    assert source is not None
    m = Interpreter(project, _TORCH, source, plan)
    m.chooser.known_tensors = known_tensors
    m.log.trace = Trace() if traced else None
    m.log.is_observed = observed
    m.idle.is_allowed = is_quick and not traced
    m.packages.are_read = entry.reads_packages
    m.budget.is_brief = entry.mode in (Mode.FORWARD, Mode.SCREEN) or entry.is_test
    m.budget.scale = limits.THOROUGH if entry.is_thorough else 1
    m.budget.last_step = (
        limits.BRIEF_STEPS if m.budget.is_brief else limits.STEPS
    ) * m.budget.scale
    if last_step and last_step < m.budget.last_step:
        m.budget.extension = (last_step, m.budget.last_step)
        m.budget.last_step = last_step
    if entry.reads_packages:
        m.budget.extension, m.budget.last_step = None, limits.STEPS * m.budget.scale
    m.chooser.wanted_names = WantedNames(entry.via)
    call = Launch(m, entry)
    try:
        call.start()
    except RunEndedError:
        pass
    except RecursionError:
        m.note_limit(SpentLimit.STEPS)
    _use_unseen_gradients(m)
    try:
        diagnoses = diagnose(m) if m.autograd.violations and entry.mode is not Mode.SCREEN else []
    except TraceNeededError:
        return run(
            project, entry, plan, traced=True, observed=observed, checks_guesses=checks_guesses
        )
    if checks_guesses and m.packages.guesses:
        diagnoses = _whatever_was_guessed(m, entry, diagnoses)
    if entry.mode is Mode.FORWARD:
        # Of other conversions to numpy, only a caller can tell whether gradients are on.
        diagnoses = [
            each
            for each in diagnoses
            if each.hazard.kind is not HazardKind.TO_NUMPY
            or converts_own_graph(each.violations[0], call.began)
        ]
        for diagnosis in diagnoses:
            diagnosis.hazard = replace(
                diagnosis.hazard,
                is_assumed=not diagnosis.hazard.backward,
                is_in_whole_network=diagnosis.hazard.rests_on_argument and call.is_deep(),
                needs_optional_argument=any(is_taken_for_given(m, each) for each in call.given),
            )
    own, passes = m.entry_function, [each for each in m.autograd.backwards if not each.is_assumed]
    start = (own.scope.source.path, own.scope.source.origin(own.node.lineno)) if own else None
    called = {
        (f.path, f.origin(node.lineno)) for node, f in m.log.functions.items() if not f.is_model
    }
    is_whole = entry.mode is Mode.TRAIN and call.is_whole()
    observation = Observation(m, is_whole or entry.name is None)
    detectors = () if entry.reads_packages else project.detectors
    detected = (each for detect in detectors for each in detect(observation))
    record = RunRecord(
        entry=entry,
        plan=dict(plan),
        hazards=tuple(diagnosis.hazard for diagnosis in diagnoses),
        called=frozenset(called - {start}),
        start=start,
        updates=frozenset(_function_of(each) for each in passes if each.roots),
        backward_passes=sum(bool(each.roots) for each in passes),
        sees_updates=any(leaf.is_owned for each in passes for leaf in each.used),
        sites=site_statuses(m, source, call.given, call.kept, call.began),
        is_trainable=entry.mode is Mode.SCREEN and _is_trainable(m, source, call),
        is_whole=is_whole,
        steps=m.budget.steps,
        spent={limit.value: count for limit in SpentLimit if (count := m.log.spent[limit])},
        executed=Coverage.of(m.log.statements.items()),
        executed_with_grad=Coverage.of(m.log.statements_with_grad.items()),
        loads_weights=any(
            w.kind is WriteKind.LOAD for leaf in m.autograd.leaves for w in leaf.storage.writes
        ),
        refused=refused_writes(m),
        detections=tuple({each.key: each for each in [*detected][::-1]}.values())[::-1],
        needed_packages=needed_packages(m),
        setting_files=frozenset(use.setting.path for use in m.log.settings),
        behaviour=_behaviour(m, call.given, call.results) if observed else None,
    )
    return Run(m, diagnoses, record)


def _whatever_was_guessed(m: Machine, entry: Entry, diagnoses: list[Diagnosis]) -> list[Diagnosis]:
    """The diagnoses that outlast reversing each guess in a package, which no user can judge."""

    @cache
    def reversing(key: BranchKey, outcome: bool) -> RunRecord:
        return run(m.project, entry, {**m.chooser.plan, key: outcome}, checks_guesses=False).record

    def is_absent(hazard: Hazard, other: RunRecord) -> bool:
        is_reached = (hazard.blame.path, hazard.blame.statement_line) in other.executed
        return is_reached and all(each.cause != hazard.cause for each in other.hazards)

    return [
        each
        for each in diagnoses
        if not any(
            is_absent(each.hazard, reversing(*guess))
            for guess in guesses_behind(m, each.violations[0]).items()
        )
    ]


def _is_trainable(m: Machine, source: Source, call: Launch) -> bool:
    if any(converts_own_graph(each, call.began) for each in m.autograd.violations):
        return True
    may_be_faulty = "torch" in bindings(source).by_name and any(t.was_saved for t in m.log.writes)
    if not (m.autograd.violations or may_be_faulty):
        return False
    roots = [node for each in m.autograd.backwards if each.is_assumed for node in each.roots]
    return call.has_built_module or any(map(is_reduction, roots[:1]))


def repeat(project: Project, record: RunRecord) -> RunRecord:
    """The record's path through a version of the project, with its behaviour."""
    # Diagnosing a graph that outlives its update needs a trace, so an untraced run would restart.
    traced = any(each.kind is HazardKind.OUTLIVED for each in record.hazards)
    return run(project, record.entry, record.plan, traced=traced, observed=True).record


def behaviour_of(project: Project, record: RunRecord) -> Behaviour:
    if record.behaviour is None:
        record.behaviour = repeat(project, record).behaviour
    assert record.behaviour is not None
    return record.behaviour


def _function_of(backward: Backward) -> Line:
    """The top-level function or method, though the call be in a function nested in that."""
    frame = (backward.point.user_stack() or backward.point.stack())[-1][0]
    while frame.enclosing is not None and frame.enclosing.function is not None:
        frame = frame.enclosing
    return frame.source.path, frame.source.origin(
        frame.definition.lineno
    ) if frame.definition else 0


def _lines(backward: Backward) -> tuple[Line, ...]:
    stack = backward.point.user_stack()
    return tuple((frame.source.path, frame.source.origin(node.lineno)) for frame, node in stack)


def _use_unseen_gradients(m: Machine) -> None:
    """Count a gradient as used if it is left where an optimizer out of sight may find it."""
    autograd = m.autograd
    sees_no_step = not any(event.action is Action.STEP for event in autograd.events)
    is_read = bool(autograd.observed)
    is_assumed = any(each.is_assumed for each in autograd.backwards)
    for leaf in autograd.leaves:
        is_unseen = not leaf.is_owned and leaf.is_foreign and not leaf.is_assumed
        if is_assumed or is_unseen or (sees_no_step and not is_read):
            autograd.use_gradient(leaf)


def _behaviour(m: Machine, exposed: list[Value], results: list[Value]) -> Behaviour:
    autograd = m.autograd
    left_over = sorted(
        (f.identity, f.gradient) for f in autograd.leaves if f.gradient and not f.is_owned
    )
    parameters = sorted(leaf.storage.read(leaf.path) for leaf in autograd.leaves if leaf.is_owned)
    first: dict[tuple[Line, ...], list[tuple[int, int]]] = {}
    trained: set[tuple[tuple[Line, ...], int]] = set()
    for backward in autograd.backwards:
        used = sorted((f.identity, g) for f, g in backward.gradients.items() if f in backward.used)
        lines = _lines(backward)
        first.setdefault(lines, used)
        trained.update((lines, identity) for identity, _ in used)
    whole = (*m.log.effects, *sorted(autograd.observed), *parameters, visible_term(m, results))
    return Behaviour(
        hash((whole, autograd.draws)),
        hash((*sorted(autograd.observed), *parameters, autograd.draws)),
        hash((*left_over, visible_term(m, exposed))),
        hash(tuple(sorted((lines, tuple(used)) for lines, used in first.items()))),
        frozenset(trained),
        frozenset(leaf.identity for leaf in autograd.leaves),
        frozenset(m.log.faults),
        autograd.ranks_drift,
    )
