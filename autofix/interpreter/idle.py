"""Passing over a long statement that did nothing to autograd when it last ran.

Evaluation, logging and data loading are half of what a training script runs, and mostly run
again in each round. In

    for epoch in range(epochs):
        train(model)
        accuracy = evaluate(model)

the second round keeps the `accuracy` of the first. That is a guess, so a run which has passed
over something and then meets a fault is made again in full.
"""

from __future__ import annotations

import ast

from autofix.domain.values import Frame
from autofix.index.sites import nodes_in
from autofix.interpreter.machine import Flow, Machine
from autofix.interpreter.state import IdleRun
from autofix.syntax.source import Source, per_source


def note_if_idle(
    m: Machine, statement: ast.stmt, flow: Flow | None, began: int, steps: int
) -> None:
    """Remember a long statement that did nothing to autograd since the time `began`."""
    autograd, frame = m.autograd, m.frame
    if flow not in (None, Flow.RETURN) or _latest_activity(m) > began:
        return
    has_trained = autograd.backwards and autograd.backwards[0].point.time <= began
    if autograd.grad_enabled and not (has_trained or m.chooser.is_screening):
        return  # Before the first update, a statement may only be waiting for its turn.
    names = _bound_names(frame.source, statement) & frame.variables.keys()
    has_written = bool(m.log.writes) and m.log.writes[-1].point.time > began
    m.idle.statements.setdefault(statement, {})[_context(m)] = IdleRun(
        {name: frame.variables[name] for name in names},
        frame.result if flow else None,
        m.budget.steps - steps,
        has_written,
    )


def pass_over(m: Machine, statement: ast.stmt) -> IdleRun | None:
    """Reuse what the statement left when it was idle, or give None if it has to run.

    Its steps are still charged, so that every budget ends where it would with them.
    """
    earlier = m.idle.statements[statement].get(_context(m))
    if earlier is None or (earlier.has_written and _is_graph_waiting(m)):
        return None
    m.frame.variables.update(earlier.variables)
    m.frame.result = earlier.result or m.frame.result
    m.budget.steps += earlier.steps
    m.idle.spared += earlier.steps
    return earlier


def _context(m: Machine) -> tuple[ast.AST | None, ...]:
    """The calls that led here, if gradients are on, as another caller may bring a graph."""
    calls: list[ast.AST | None] = []
    frame: Frame | None = m.frame if m.autograd.grad_enabled else None
    while frame is not None:
        calls.append(frame.call)
        frame = frame.caller
    return tuple(calls)


def _latest_activity(m: Machine) -> int:
    autograd = m.autograd
    latest = (autograd.events, autograd.violations, m.journal.kept)
    times = [each[-1].point.time for each in latest if each]
    times += [leaf.node.point.time for leaf in autograd.leaves[-1:] if leaf.node]
    return max(autograd.latest_save, m.idle.latest_store, *times)


def _is_graph_waiting(m: Machine) -> bool:
    """Whether a backward pass may yet need what has been saved."""
    passes = m.autograd.backwards
    if not passes:
        return m.autograd.saves > 0
    return passes[-1].retains or m.autograd.latest_save > passes[-1].point.time


@per_source
def _bound_names(source: Source, statement: ast.stmt) -> frozenset[str]:
    nodes = nodes_in(statement)
    return frozenset(e.id for e in nodes if type(e) is ast.Name and type(e.ctx) is ast.Store)
