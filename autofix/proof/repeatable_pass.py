"""Repeatable pass: a graph may be kept for a second pass if nothing spoils it in between.

    loss_a.backward(retain_graph=True)    # exact: freeing nothing is what the reference does
    loss_b.backward()

The reverse edit, which frees a graph again, is exact if no later pass runs through that graph.
"""

from __future__ import annotations

import ast

from autofix.dataflow.effects import effects_of
from autofix.dataflow.graphs import loss_of, passes_through, sources, trainable
from autofix.dataflow.groups import group_of, may_overlap
from autofix.dataflow.instructions import Instruction
from autofix.dataflow.library import BACKWARD_CALLS
from autofix.dataflow.pointees import TENSORS, Pointee, PointeeKind, may_be_same
from autofix.dataflow.program import Program
from autofix.dataflow.side_effects import Aspect
from autofix.proof.changes import Difference, EditKind
from autofix.proof.dead_gradient import machinery_doubts, unseen_graph_doubts
from autofix.proof.doubts import Doubts, code_of, doubt
from autofix.proof.subject import ProofSubject, instruction_of, instructions_of

_MODULES = (PointeeKind.LAYER, PointeeKind.INSTANCE)


def repeatable_pass(subject: ProofSubject, change: Difference) -> Doubts:
    program, call = subject.program, instruction_of(change.before, change.old[0])
    yield from machinery_doubts(program)
    losses = loss_of(program, call, None)
    if losses is None:
        yield doubt("{} may not pass `retain_graph` on to torch", code_of(call))
        return
    between = _between_passes(subject)
    if not between:
        yield doubt("the weights may change before the second backward pass")
        return
    effects = effects_of(program, between)
    passes = [n for n, each in enumerate(effects) if each.subject is Aspect.BACKWARD]
    # A single pass follows itself in a loop, and then all of the loop's effects count.
    if len(passes) > 1:
        effects = effects[passes[0] : passes[-1]]
    for effect in effects:
        where = effect.where.instruction
        if effect.subject is Aspect.UNKNOWN:
            yield doubt("{} may write to the weights between the two passes", code_of(where))
        elif effect.subject is Aspect.VALUE and effect.is_write:
            # A checked write that always runs was on the witness's path, and did no harm there.
            calls = list(effect.where.calls())
            is_certain = (
                all(not each.guards for each in calls[:-1])
                and calls[-1].guards == between[0].guards[: len(calls[-1].guards)]
            )
            below = [each for loss in losses for each in sources(program, loss, None)]
            # A graph also saves tensors that have none, which are not among its sources.
            is_any = not effect.is_checked and any(e.kind in TENSORS for e in effect.owners)
            is_harmless = effect.is_checked and is_certain
            if is_any or (not is_harmless and may_overlap(program, effect.owners, below)):
                yield doubt(
                    "{} may change what the graph has saved between the two passes", code_of(where)
                )


def _between_passes(subject: ProofSubject) -> list[Instruction]:
    """The instructions from the first pass to the second, in the function that leads to both."""
    first, second = subject.hazard.freed, subject.hazard.backward
    pairs = list(zip(first, second, strict=False))
    if not pairs:
        return []
    apart = next(((a, b) for a, b in pairs if a.statement_line != b.statement_line), pairs[-1])
    start, end = (subject.calls_at(each) for each in apart)
    if not start or not end or start[0].procedure is not end[0].procedure:
        return start + end
    procedure = start[0].procedure
    begin, stop = procedure.instructions.index(start[0]), procedure.instructions.index(end[-1])
    if start != end and begin < stop:
        return procedure.instructions[begin : stop + 1]
    levels = first[: len(pairs)] if start == end else apart[:1]
    for level in reversed(levels):
        if calls := subject.calls_at(level):
            source = calls[0].procedure.source
            for outer in source.ancestors(calls[0].node):
                if isinstance(outer, ast.For | ast.While):
                    return instructions_of(source, outer)
    return start


def released_graph(subject: ProofSubject, change: Difference) -> Doubts:
    program, call = subject.program, instruction_of(change.before, change.old[0])
    if subject.of_kind(EditKind.DROPPED_PASS):
        return  # This pass stands for the dropped one, which freed the same graph.
    own = [
        each for loss in loss_of(program, call, None) or () for each in sources(program, loss, None)
    ]
    yield from unseen_graph_doubts(own, call)
    graph: dict[Instruction, list[Pointee]] = {}
    for each in own:
        if each.kind is PointeeKind.TENSOR and each.site:
            graph.setdefault(each.site, []).append(each)
    loops = (e for e in change.before.ancestors(call.node) if isinstance(e, ast.For | ast.While))
    loop = next(loops, None)
    for site in (each for each in call.procedure.instructions if each in graph):
        if any(_needs_gradient(subject, each) for each in graph[site]):
            if loop and loop not in change.before.ancestors(site.node):
                yield doubt(
                    "the loop's next iteration may need the graph of {} again", code_of(site)
                )
            for where, is_pass in passes_through(program, site):
                if not is_pass:
                    yield doubt(
                        "{} goes to code that may need the graph again", code_of(where.instruction)
                    )
    order = call.procedure.instructions
    for other in program.calls_of(*BACKWARD_CALLS, "grad"):
        if other.procedure is call.procedure and order.index(other) <= order.index(call):
            continue
        for loss in loss_of(program, other, None) or ():
            below = (each for each in sources(program, loss, None) if each.site in graph)
            shared = {b for a in below if a.site for b in graph[a.site] if may_be_same(a, b)}
            if any(
                _may_run_through(program, other, e) and _needs_gradient(subject, e) for e in shared
            ):
                yield doubt("{} may need the graph again", code_of(other))


def _may_run_through(program: Program, backward: Instruction, tensor: Pointee) -> bool:
    """Whether a pass may walk the tensor's node. With `inputs=` it skips those that miss them."""
    inputs = backward.argument(-1, "inputs")
    owners = group_of(program, inputs, None).owners if inputs else frozenset()
    if not owners or tensor.site is None or any(each.kind not in _MODULES for each in owners):
        return True
    return may_overlap(program, owners, sources(program, tensor.site, tensor.context))


def _needs_gradient(subject: ProofSubject, tensor: Pointee) -> bool:
    below = sources(subject.program, tensor.site, tensor.context) if tensor.site else ()
    return bool(trainable(subject.program, below))
