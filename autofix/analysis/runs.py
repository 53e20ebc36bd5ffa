"""One run of an entry along one path, and the plain record that it leaves."""

from __future__ import annotations

import contextlib
from collections import Counter
from dataclasses import dataclass, replace

from autofix.analysis.autograd.engine import Action
from autofix.analysis.autograd.graph import Backward
from autofix.analysis.diagnosis import Case, TraceNeededError, diagnose
from autofix.analysis.entries import Entry, Mode
from autofix.analysis.hazards import Hazard, HazardKind
from autofix.analysis.launching import launch
from autofix.analysis.machine import Machine, RunEndedError
from autofix.analysis.observation import visible_term
from autofix.analysis.paths import Plan
from autofix.analysis.project import Project
from autofix.analysis.python.interpreter import Interpreter
from autofix.analysis.pytorch.library import Torch
from autofix.analysis.trace import Trace
from autofix.analysis.values import Value

Line = tuple[str, int]
_TORCH = Torch()


@dataclass(frozen=True, slots=True)
class Behaviour:
    """What a run did under the reference semantics, in terms that survive an edit."""

    whole: int
    """Every effect, every gradient that was used, and every result."""
    for_callers: int
    """What only a caller could see: its arguments, and gradients left on unowned parameters."""
    first_update: int
    """The gradients used from the first execution of each backward pass."""
    trained: frozenset[tuple[tuple[Line, ...], int]]
    """Which backward pass trains which parameter."""
    faults: frozenset[tuple[str, int, str]]


@dataclass(frozen=True, slots=True)
class Record:
    entry: Entry
    plan: Plan
    hazards: tuple[Hazard, ...]
    behaviour: Behaviour
    executed: frozenset[Line]
    """The statements that ran, by their lines in the user's files."""
    executed_with_grad: frozenset[Line]
    called: frozenset[Line]
    """Where each function that ran begins, besides the entry."""
    start: Line | None
    """Where the entry's own function begins."""
    backward_passes: int
    sees_updates: bool
    """Whether it followed some loss all the way to the parameters of a known optimizer."""
    steps: int
    spent: Counter[str]
    is_stale: bool = False
    """Its code has been edited since, so it only shows what calls what."""


@dataclass(slots=True, eq=False)
class Run:
    machine: Machine
    cases: list[Case]
    record: Record


def run(project: Project, entry: Entry, plan: Plan, *, traced: bool = False) -> Run:
    source = project.source(entry.path)
    assert source is not None
    m = Interpreter(project, _TORCH, source, plan)
    m.trace = Trace() if traced else None
    exposed: list[Value] = []
    results: list[Value] = []
    with contextlib.suppress(RunEndedError, RecursionError):
        launch(m, entry, exposed, results)
    behaviour = _behaviour(m, exposed, results)
    try:
        cases = [] if entry.mode is Mode.PROBE else diagnose(m)
    except TraceNeededError:
        return run(project, entry, plan, traced=True)
    if entry.mode is Mode.FORWARD:
        # Only a caller can tell whether a conversion to numpy runs with gradients on.
        cases = [case for case in cases if case.hazard.kind is not HazardKind.TO_NUMPY]
        for case in cases:
            case.hazard = replace(case.hazard, is_assumed=True)
    lines = {s: (f.path, f.origin(s.lineno)) for s, f in m.executed.items() if not f.is_model}
    called = {(f.path, f.origin(node.lineno)) for node, f in m.touched.items()}
    own = m.entry_function
    start = own and (own.scope.source.path, own.scope.source.origin(own.node.lineno))
    record = Record(
        entry,
        plan,
        tuple(case.hazard for case in cases),
        behaviour,
        frozenset(lines.values()),
        frozenset(line for s, line in lines.items() if s in m.executed_with_grad),
        frozenset(called - {start}),
        start,
        sum(bool(each.roots) and not each.is_assumed for each in m.autograd.backwards),
        any(leaf.is_owned for each in m.autograd.backwards for leaf in each.used),
        m.steps,
        m.spent,
    )
    return Run(m, cases, record)


def _lines(backward: Backward) -> tuple[Line, ...]:
    stack = backward.site.user_stack()
    return tuple((frame.source.path, frame.source.origin(node.lineno)) for frame, node in stack)


def _behaviour(m: Machine, exposed: list[Value], results: list[Value]) -> Behaviour:
    autograd = m.autograd
    sees_no_step = not any(event.action is Action.STEP for event in autograd.events)
    is_read = bool(autograd.observed)
    is_assumed = any(each.is_assumed for each in autograd.backwards)
    for leaf in autograd.leaves:
        is_unseen = not leaf.is_owned and leaf.is_foreign and not leaf.is_assumed
        if is_assumed or is_unseen or (sees_no_step and not is_read):
            autograd.use_gradient(leaf)
    left_over = sorted(
        (f.identity, f.gradient) for f in autograd.leaves if f.gradient and not f.is_owned
    )
    parameters = sorted(leaf.tensor.term() for leaf in autograd.leaves if leaf.is_owned)
    first: dict[tuple[Line, ...], list[tuple[int, int]]] = {}
    trained: set[tuple[tuple[Line, ...], int]] = set()
    for backward in autograd.backwards:
        used = sorted((f.identity, g) for f, g in backward.gradients.items() if f in backward.used)
        lines = _lines(backward)
        first.setdefault(lines, used)
        trained.update((lines, identity) for identity, _ in used)
    whole = (*m.effects, *sorted(autograd.observed), *parameters, visible_term(m, results))
    return Behaviour(
        hash((whole, autograd.draws)),
        hash((*left_over, visible_term(m, exposed))),
        hash(tuple(sorted((lines, tuple(used)) for lines, used in first.items()))),
        frozenset(trained),
        frozenset(m.faults),
    )
