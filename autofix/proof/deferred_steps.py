"""Deferred steps: a loop's optimizers may all step after it, if each has its own parameters.

    for name, opt in optimizers.items():
        opt.zero_grad()
        losses[name].backward()     # exact with `inputs=`, and with the steps in a second loop
        opt.step()

Each step is then fed by its own round's pass alone, as it was by way of its `zero_grad`.
"""

from __future__ import annotations

import ast

from autofix.dataflow import machinery
from autofix.dataflow.gradients import readers
from autofix.dataflow.groups import may_overlap
from autofix.dataflow.side_effects import Aspect, SideEffect
from autofix.index.loops import member_variable
from autofix.proof.changes import Difference
from autofix.proof.commuting_updates import crossing_doubts, read_statement
from autofix.proof.dead_gradient import frozen_doubts, observer_doubts, unseen_graph_doubts
from autofix.proof.doubts import Doubts, code_at, code_of, doubt, in_source_order
from autofix.proof.gradient_feeds import GRADIENT_ASPECTS, sources_of_pass
from autofix.proof.separate_optimizers import sharing_doubts
from autofix.proof.subject import ProofSubject, UnreadableError, instruction_of


def deferred_steps(subject: ProofSubject, change: Difference) -> Doubts:
    program, source, loop = subject.program, change.before, change.old[0]
    assert isinstance(loop, ast.For)
    if (member := member_variable(loop.target, loop.iter)) is None:
        raise UnreadableError
    *above, step = (read_statement(program, source, each) for each in loop.body)
    events = [(each, e) for each in above for e in each.effects if e.subject in GRADIENT_ASPECTS]
    is_plain = [e.subject for _, e in events] == [Aspect.ZERO, Aspect.BACKWARD] and (
        ast.unparse(events[0][0].node) == f"{member.name}.zero_grad()"
        and events[1][0].node is change.old[1]
    )
    if not is_plain:
        yield doubt(
            "the loop at {} does more than zero, backpropagate and step, and may need "
            "each step at once",
            code_at(source, loop.iter),
        )
        return
    collection = instruction_of(source, member.collection)
    yield from sharing_doubts(program, collection)
    # The second loop reads the collection again, and each step waits for all the later rounds.
    header = [e for e in read_statement(program, source, loop).effects if _is_in(e, loop.iter)]
    waiting = step._replace(effects=[*step.effects, *header])
    for each in above:
        yield from crossing_doubts(program, source, waiting, each)
    below = sources_of_pass(program, events[1][1])
    yield from unseen_graph_doubts(below, events[1][1].where.instruction.operands[0])
    stepped = [each.owners for each in step.effects if each.subject is Aspect.GRADIENTS]
    for owner in in_source_order(frozenset().union(*stepped)):
        yield from frozen_doubts(program, [owner], events[1][1].where.instruction)
    owners = below.union(*stepped)
    yield from observer_doubts(program, owners)
    for mention in machinery.checkpoints(program):
        yield doubt(
            "{} reruns its forward pass during backward, when the weights may have changed",
            code_at(*mention),
        )
    for reader in readers(program):
        call = reader.where.instruction
        if call.statement is not step.node and may_overlap(program, reader.group.owners, owners):
            yield doubt("{} may read leftover gradients, which the fix changes", code_of(call))


def _is_in(effect: SideEffect, expression: ast.expr) -> bool:
    return list(effect.where.calls())[-1].node in set(ast.walk(expression))
