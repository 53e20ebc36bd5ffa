"""Passes add up: the gradient of a sum of losses is the sum of their gradients.

    a.backward(); b.backward()      # exact as `(a + b).backward()`, and the other way round

That holds if every `backward` is linear in its gradient, and if nothing looks at the gradients
while they are incomplete.
"""

from __future__ import annotations

import ast
from collections.abc import Iterable

from autofix.dataflow import machinery
from autofix.dataflow.calls import entered
from autofix.dataflow.effects import effects_of
from autofix.dataflow.fields import DETACHED
from autofix.dataflow.graphs import sources, trainable
from autofix.dataflow.groups import may_overlap
from autofix.dataflow.instructions import Instruction, Opcode
from autofix.dataflow.pointees import PLAIN, Placed, Pointee, PointeeKind, may_be_same
from autofix.dataflow.program import Program
from autofix.dataflow.side_effects import Aspect, SideEffect
from autofix.dataflow.variables import inner_loads, inner_stores
from autofix.index.loss_sums import RunningSum, running_sum
from autofix.proof.changes import Difference
from autofix.proof.commuting_updates import crossing_doubts, read_statement
from autofix.proof.dead_gradient import distributor_doubts, watcher_doubts
from autofix.proof.doubts import Doubts, code_at, code_of, doubt, in_source_order, variable_named
from autofix.proof.gradient_feeds import StatementEffects, sources_of_pass
from autofix.proof.linear_backwards import nonlinear_backwards
from autofix.proof.read_only_copy import tensor_doubts
from autofix.proof.subject import ProofSubject, UnreadableError, instruction_of, instructions_of
from autofix.syntax.source import Source


def joined_passes(subject: ProofSubject, change: Difference) -> Doubts:
    """The doubts about moving the first pass, and its loss's expression, down to the second."""
    program, source = subject.program, change.before
    block = source.block(source.statement(change.old[0]))
    first, second = (block.index(source.statement(each)) for each in change.old)
    upper, *between, lower = (read_statement(program, source, e) for e in block[first : second + 1])
    below = _graph_of(program, upper)
    yield from _linearity_doubts(program, below | _graph_of(program, lower))
    for crossed in (*between, _without_pass(lower)):
        yield from _delay_doubts(program, source, upper, crossed, below)


def gathered_passes(subject: ProofSubject, change: Difference) -> Doubts:
    """Each loss is computed where it was, and its pass waits for the end of the loop."""
    program, source = subject.program, change.before
    loop, own = (read_statement(program, source, source.statement(each)) for each in change.old)
    below = _graph_of(program, own)
    yield from _linearity_doubts(program, below)
    backward = _pass_of(program, own)
    rest = loop._replace(effects=[e for e in loop.effects if e.where != backward.where])
    yield from _delay_doubts(program, source, _only_pass(program, own), rest, below)


def split_pass(subject: ProofSubject, change: Difference) -> Doubts:
    """The doubts about moving a pass up into its loop, with each `zero_grad` on its way."""
    program, source = subject.program, change.before
    statement = source.statement(change.old[0])
    block = source.block(statement)
    if (found := running_sum(block, statement)) is None:
        raise UnreadableError
    own = read_statement(program, source, statement)
    yield from _linearity_doubts(program, _graph_of(program, own))
    yield from _sum_doubts(program, source, found)
    yield from tensor_doubts(program, instruction_of(source, found.term))
    yield from _term_doubts(program, instruction_of(source, found.term), found.loop)
    moved = _only_pass(program, own)
    if found.scaling:
        factor = instruction_of(source, found.scaling.right)
        if any(each.kind not in PLAIN for each in program.points_to(factor, None)):
            yield doubt(
                "{} may be a tensor with a graph of its own, and not a number", code_of(factor)
            )
        parts = set(ast.walk(found.scaling.right))
        effects = effects_of(program, (e for e in factor.procedure.instructions if e.node in parts))
        if any(each.is_write for each in effects):
            yield doubt("{} would run once for each term", code_of(factor))
        moved.effects.extend(effects)
    crossed: list[StatementEffects] = []
    for node in block[block.index(found.loop) : block.index(statement)]:
        each = read_statement(program, source, node)
        if node not in found.zeroes:
            crossed.append(each)
            yield from _gradient_doubts(each)
            # The pass only gets earlier, so a write that torch does not notice spoils nothing new.
            yield from crossing_doubts(program, source, each, moved)
            if passes := [e for e in each.effects if _accumulates(e) and found.zeroes]:
                yield doubt(
                    "the gradients of {} would not be zeroed", code_of(passes[0].where.instruction)
                )
        else:
            for upper in crossed:
                yield from crossing_doubts(program, source, upper, each)
            if any(e.subject is not Aspect.ZERO and e.is_write for e in each.effects):
                yield doubt(
                    "{} does more than zero the gradients, and would run earlier",
                    code_at(source, node),
                )


def _term_doubts(program: Program, term: Instruction, loop: ast.AST) -> Doubts:
    """The doubts about a term that may have no graph, or one that an earlier pass has freed."""

    def has_graph(tensor: Pointee) -> bool:
        below = sources(program, tensor.site, tensor.context) if tensor.site else [tensor]
        return tensor.name != DETACHED and bool(trainable(program, below))

    if not all(map(has_graph, program.points_to(term, None))):
        yield doubt(
            "{} may have no graph, and could then not be backpropagated alone", code_of(term)
        )
    inside = set(ast.walk(loop))
    for each in in_source_order(sources(program, term, None)):
        if each.kind is PointeeKind.TENSOR and each.site and has_graph(each):
            calls = Placed(each.site, each.context).calls()
            if not any(call.node in inside for call in calls):
                yield doubt("the terms may share the graph of {}", code_of(each.site))


def _sum_doubts(program: Program, source: Source, found: RunningSum) -> Doubts:
    """The doubts about other uses of the variable, which must be just the sum of its terms."""
    block = source.block(found.backward)
    window = block[block.index(found.start) : block.index(found.backward) + 1]
    instructions = [each for node in window for each in instructions_of(source, node)]
    procedure = instructions[0].procedure
    own = (found.start, found.addition, found.scaled_by, found.backward)
    operands = {*ast.walk(found.term), *(ast.walk(found.scaling.right) if found.scaling else ())}
    others = [
        each
        for each in instructions
        if each.opcode in (Opcode.LOAD, Opcode.STORE) and each.name == found.name
        if each.statement not in own or each.node in operands
        if each.opcode is Opcode.STORE or any(user.name != "item" for user in each.users)
    ]
    others += (*inner_loads(procedure, found.name), *inner_stores(procedure, found.name))
    for each in others:
        yield doubt(
            "{} may change or use the sum before its backward pass", code_at(source, each.statement)
        )
    if not procedure.is_local(found.name):
        yield doubt("other code may change {} before its backward pass", variable_named(found.name))


def _pass_of(program: Program, statement: StatementEffects) -> SideEffect:
    """The effect of the statement's last call, which has to be torch's own `backward`."""
    call = statement.instructions[-1]
    found = [e for e in statement.effects if e.subject is Aspect.BACKWARD]
    if [each.where for each in found] != [Placed(call, None)] or any(entered(program, call, None)):
        raise UnreadableError
    return found[0]


def _only_pass(program: Program, statement: StatementEffects) -> StatementEffects:
    """The pass with what it reads, and without the expression for its loss."""
    where = _pass_of(program, statement).where
    return statement._replace(effects=[each for each in statement.effects if each.where == where])


def _graph_of(program: Program, statement: StatementEffects) -> frozenset[Pointee]:
    return sources_of_pass(program, _pass_of(program, statement))


def _without_pass(statement: StatementEffects) -> StatementEffects:
    return statement._replace(
        effects=[each for each in statement.effects if each.subject is not Aspect.BACKWARD]
    )


def _accumulates(effect: SideEffect) -> bool:
    is_pass = effect.subject is Aspect.BACKWARD
    return is_pass and (effect.group is None or bool(effect.group.owners))


def _linearity_doubts(program: Program, below: Iterable[Pointee]) -> Doubts:
    yield from distributor_doubts(program)
    yield from watcher_doubts(program, below)
    for each in machinery.checkpoints(program):
        yield doubt(
            "{} reruns its forward pass during backward, when the weights may have changed",
            code_at(*each),
        )
    for each in nonlinear_backwards(program):
        yield doubt(
            "a custom `backward` may treat a sum differently from its terms, in {}", code_at(*each)
        )


def _gradient_doubts(crossed: StatementEffects) -> Doubts:
    for effect in crossed.effects:
        if effect.subject in (Aspect.ZERO, Aspect.GRADIENTS):
            code = code_of(effect.where.instruction)
            yield doubt("{} would find different gradients", code)


def _delay_doubts(
    program: Program,
    source: Source,
    delayed: StatementEffects,
    crossed: StatementEffects,
    below: frozenset[Pointee],
) -> Doubts:
    yield from _gradient_doubts(crossed)
    yield from crossing_doubts(program, source, delayed, crossed)
    for effect in crossed.effects:
        is_write = effect.subject is Aspect.VALUE and effect.is_write
        # A graph also saves tensors that have none, which are not among its sources.
        if is_write and (
            not effect.is_checked
            or may_overlap(program, effect.owners, below)
            or any(may_be_same(one, other) for one in effect.owners for other in below)
        ):
            yield doubt(
                "{} may change a loss's graph before its backward pass",
                code_of(effect.where.instruction),
            )
