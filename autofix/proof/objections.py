"""What the witness's run may show of an edit besides its numbers, and which then rules it out."""

from __future__ import annotations

import ast
from collections import Counter

from autofix.analysis.runs import Run
from autofix.dataflow import machinery
from autofix.domain.graph import Node, addends
from autofix.domain.values import Function
from autofix.index.mentions import last_name
from autofix.index.scopes import parameters
from autofix.model.equivalence import Equivalence
from autofix.model.hazards import HazardKind, WriteKind
from autofix.model.locations import Line
from autofix.proof.changes import Difference, EditKind
from autofix.proof.refutation import Trial

_REORDERS_PASSES = (
    *(EditKind.MOVE, EditKind.RETAIN_GRAPH, EditKind.INPUTS, EditKind.DROPPED_PASS),
    *(EditKind.JOINED_PASSES, EditKind.GATHERED_PASSES, EditKind.SPLIT_PASS),
    EditKind.DEFERRED_STEPS,
)


def is_ruled_out(trial: Trial, equivalence: Equivalence) -> bool:
    """Whether the edit is never offered. A run is traced only where the source gives cause."""
    hazard, program = trial.witness.hazard, trial.subject.program
    kinds = {each.kind for each in trial.differences}
    if EditKind.RETAIN_GRAPH in kinds and hazard.kind is HazardKind.OUTLIVED:
        return True  # No graph may be kept from one update to the next.
    if trial.witness.record is None:
        return False
    # No fix may turn a crash into ranks that silently drift apart, even if the reference's do.
    if not kinds.isdisjoint(_REORDERS_PASSES) and trial.behaviour_after().ranks_drift:
        return True
    if EditKind.RETAIN_GRAPH in kinds and _cannot_repeat(trial):
        return True
    # What is computed once from a new Parameter was meant to learn, so no fix may cut it off.
    if hazard.kind is HazardKind.OUTLIVED and program.calls_of("Parameter"):
        reached = _reached_parameters(trial.run_before(), outside_forward=True)
        if reached and reached - _reached_parameters(trial.run_after()):
            return True
    is_own_write = hazard.write is not WriteKind.STEP and equivalence >= Equivalence.SAME_TRAINING
    moves = trial.subject.of_kind(EditKind.MOVE) if is_own_write else []
    return any(_idles_a_write(trial.run_after(), each) for each in moves)


def idle_loss_term(trial: Trial) -> Line | None:
    """Where a term of a loss is made that the edit's detach leaves with nothing to train."""
    if trial.witness.record is None or not trial.subject.of_kind(EditKind.DETACH):
        return None
    if trial.witness.hazard.kind is HazardKind.TO_NUMPY:
        return None
    return min(_loss_terms(trial.run_before()) - _loss_terms(trial.run_after()), default=None)


def _cannot_repeat(trial: Trial) -> bool:
    """Whether the run keeps a graph that torch would not let it, or that has lost a part."""
    program = trial.subject.program
    is_compiled = any(machinery.compilers(program))
    if not (is_compiled or any(machinery.impure_backwards(program))):
        return False
    machine = trial.run_after().machine
    passes = machine.autograd.backwards
    visits = Counter(node for each in passes for node in each.visited)
    if any(count > 1 and _uses_up_context(node) for node, count in visits.items()):
        return True
    # A compiled backward that has once run without the flag has donated its buffers for good.
    return is_compiled and bool(passes) and not passes[0].retains and bool(machine.globals.compiled)


def _uses_up_context(node: Node) -> bool:
    """Whether a custom Function's `backward` drops what it reads, as `del ctx.mask` does."""
    if not isinstance(method := node.backward_method, Function):
        return False
    context = [each.arg for each in parameters(method.node)[:1]]
    uses = [
        each
        for each in ast.walk(method.node)
        if isinstance(each, ast.Attribute) and getattr(each.value, "id", None) in context
    ]
    needed = {each.attr for each in uses if isinstance(each.ctx, ast.Load)}
    return any(each.attr in needed and not isinstance(each.ctx, ast.Load) for each in uses)


def _reached_parameters(one: Run, *, outside_forward: bool = False) -> set[tuple[Line, ...]]:
    """The calls of `Parameter` whose results a backward pass reaches, each by its stack."""
    found = set()
    for node in {node for each in one.machine.autograd.backwards for node in each.visited}:
        if outside_forward and any(frame.name == "forward" for frame, _ in node.point.stack()):
            continue
        for parent, _ in node.edges:
            made = parent.point.user_stack() if parent.leaf else []
            if made and last_name(made[-1][1]) == "Parameter":
                found.add(tuple((f.source.path, f.source.origin(n.lineno)) for f, n in made))
    return found


def _loss_terms(one: Run) -> set[Line]:
    """Where the scalars are made that a loss is the sum of."""
    roots = [root for each in one.machine.autograd.backwards for root in each.roots]
    return {
        (frame.source.path, frame.source.origin(node.lineno))
        for root in roots
        for term in addends(root)
        for frame, node in term.point.user_stack()[-1:]
    }


def _idles_a_write(one: Run, change: Difference) -> bool:
    """Whether a move leaves a write that no forward pass sees, though one was meant to."""
    moved = {node for statement in change.new for node in ast.walk(statement)}
    backwards = one.machine.autograd.backwards
    forwards = [node.point.time for each in backwards for node in each.visited if not node.leaf]
    for write, target in one.machine.log.trace.writes if one.machine.log.trace else ():
        route = [node for _, node in write.point.stack()]
        if moved.isdisjoint(route):
            continue
        later = [
            each
            for each in target.storage.writes
            if each.point.time > write.point.time and each.kind is not WriteKind.STEP
            if moved.isdisjoint(node for _, node in each.point.stack())
        ]
        if later and not any(write.point.time < t < later[0].point.time for t in forwards):
            return True
    return False
