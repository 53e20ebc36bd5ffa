"""Updates commute: statements may trade places if each step still gets the same gradients.

    opt_c.zero_grad(); loss_c.backward(); opt_c.step()
    opt_a.zero_grad(); loss_a.backward(); opt_a.step()     # may go first

Two statements that cross must not touch the same thing, unless through gradients, which
`gradient_feeds.py` compares in both orders. A pass that gains `inputs=`, or is dropped, is judged
in the same way. No knowledge of the graph is needed for the weights: a pass that now follows a step
raises if it needs the old ones.
"""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence
from itertools import combinations, product

from autofix.dataflow import machinery
from autofix.dataflow.effects import effects_of
from autofix.dataflow.fields import may_be
from autofix.dataflow.gradients import (
    zeroed_by_loop,
)
from autofix.dataflow.groups import ParameterGroup, group_of, may_overlap
from autofix.dataflow.instructions import Instruction, Opcode
from autofix.dataflow.lowering import synthetic
from autofix.dataflow.pointees import Placed, may_be_same
from autofix.dataflow.program import Program
from autofix.dataflow.side_effects import Aspect, SideEffect
from autofix.dataflow.ties import lent_weights, shared_memory
from autofix.proof.added_zeroes import added_zero
from autofix.proof.changes import Difference, EditKind
from autofix.proof.dead_gradient import frozen_doubts, observer_doubts, unseen_graph_doubts
from autofix.proof.doubts import Doubts, code_at, code_of, doubt
from autofix.proof.gradient_feeds import (
    GRADIENT_ASPECTS,
    StatementEffects,
    gradient_doubts,
    sources_of_pass,
)
from autofix.proof.handlers import block_that_goes_on
from autofix.proof.subject import ProofSubject, UnreadableError, instruction_of, instructions_of
from autofix.proof.zero_gradients import is_zero_before
from autofix.syntax.source import Source

_CLASHES = {
    Aspect.RANDOM: "both draw random numbers",
    Aspect.SETTINGS: "both use the same optimizer's state",
    Aspect.VARIABLE: "both use the same variable",
    Aspect.VALUE: "may use the same weights or tensor",
    Aspect.BACKWARD: "may use the same weights, which torch would not notice",
}
_JUMPS = (ast.Return, ast.Yield, ast.YieldFrom, ast.Break, ast.Continue)


def updates_commute(subject: ProofSubject, changes: Sequence[Difference]) -> Doubts:
    """The doubts about one block's moves, its new `zero_grad` and its changed passes."""
    program, source = subject.program, changes[0].before
    old_order, new_order = _orders(source, changes)
    statements = {node: read_statement(program, source, node) for node in old_order}
    old, new = ([statements[node] for node in order] for order in (old_order, new_order))
    confined = {}
    for change in changes:
        if change.kind is EditKind.INPUTS:
            call = instruction_of(source, change.old[0])
            confined[call] = _inputs(program, call, change)
    for upper, lower in combinations(old, 2):
        if upper in new and lower in new and new.index(lower) < new.index(upper):
            yield from crossing_doubts(program, source, upper, lower)
    zeroed = []
    for change in (each for each in changes if each.kind is EditKind.ADDED_ZERO):
        zero = added_zero(subject, change, new)
        position = [each.node for each in new].index(source.statement(change.old[0]))
        for statement in new[position : new.index(zero.step)]:
            yield from crossing_doubts(program, source, statement, zero.statement)
        new.insert(position, zero.statement)
        if is_zero_before(program, old[0].instructions[0], zero.optimizer):
            zeroed.append(zero.statement)
    stepped = (e.owners for each in old for e in each.effects if e.subject is Aspect.GRADIENTS)
    yield from observer_doubts(program, frozenset().union(*stepped))
    for each in machinery.checkpoints(program):
        yield doubt(
            "{} reruns its forward pass during backward, when the weights may have changed",
            code_at(*each),
        )
    for tie in (*shared_memory(program), *lent_weights(program, source)):
        yield doubt("after {}, two networks may share the memory of a weight", code_of(tie))
    for call, group in confined.items():
        yield from frozen_doubts(program, group.owners, call)
        for effect in (e for each in old for e in each.effects if e.where.instruction is call):
            yield from unseen_graph_doubts(sources_of_pass(program, effect), call.operands[0])
    yield from gradient_doubts(program, old, new, confined, zeroed)


def logs_change_order(subject: ProofSubject, move: Difference) -> bool:
    """Whether two statements that print or log trade places."""
    old, new = _orders(move.before, [move])
    effects = {node: read_statement(subject.program, move.before, node).effects for node in old}
    logs = [node for node in old if any(e.subject is Aspect.OUTPUT for e in effects[node])]
    return logs != [each for each in new if each in logs]


def _orders(source: Source, changes: Sequence[Difference]) -> tuple[list[ast.stmt], list[ast.stmt]]:
    """The statements from the first that is changed to the last, before and after the edit."""
    touched = [source.statement(node) for each in changes for node in each.old]
    block = min(map(source.block, touched), key=lambda each: each[0].col_offset)
    positions = [
        n for n, each in enumerate(block) if any(each in source.ancestors(t) for t in touched)
    ]
    if not all(any(each in source.ancestors(t) for each in block) for t in touched):
        raise UnreadableError
    old = block[positions[0] : positions[-1] + 1]
    new = list(old)
    for each in changes:
        if each.kind is EditKind.MOVE:
            if not set(each.old) <= set(old):
                raise UnreadableError
            moved = iter(each.new_order)
            new = [next(moved) if node in each.old else node for node in new]
    dropped = [each.old[0] for each in changes if each.kind is EditKind.DROPPED_PASS]
    return old, [node for node in new if node not in dropped]


def read_statement(program: Program, source: Source, node: ast.stmt) -> StatementEffects:
    def derive() -> StatementEffects:
        instructions = instructions_of(source, node)
        loops = [
            (each, group) for each in instructions for group in zeroed_by_loop(program, each, None)
        ]
        if loops and loops[0][0].statement is node:
            zeroes = [
                SideEffect(Aspect.ZERO, True, Placed(e, None), g.owners, group=g) for e, g in loops
            ]
            return StatementEffects(node, instructions, zeroes)
        return StatementEffects(node, instructions, effects_of(program, instructions))

    return program.remembered(("statement", node), derive)


def _inputs(program: Program, call: Instruction, change: Difference) -> ParameterGroup:
    """The group that the new `inputs=` lists, found through the same names in the old function."""
    listed = next(
        each.value for each in getattr(change.new[0], "keywords", ()) if each.arg == "inputs"
    )
    groups = []
    for holder in _holders_in(listed):
        text = ast.unparse(holder)
        twins = [
            e
            for node, e in call.procedure.at.items()
            if type(node) is type(holder)
            and e.node is node
            and e.opcode not in (Opcode.STORE, Opcode.SET_ATTRIBUTE, Opcode.SET_ITEM)
            and ast.unparse(node) == text
        ]
        found = [group_of(program, each, None) for each in twins] or _unmentioned(
            program, call, holder
        )
        if not found or any(each.owners != found[0].owners for each in found):
            raise UnreadableError
        groups.append(found[-1])
    if len(groups) == 1:
        return groups[0]
    owners = frozenset().union(*(group.owners for group in groups))
    return ParameterGroup(owners, tuple(whole for group in groups for whole in group.wholes))


def _unmentioned(program: Program, call: Instruction, holder: ast.expr) -> list[ParameterGroup]:
    """The group of a field or a global that the old function does not mention."""
    value = synthetic(call, holder)
    return [group_of(program, value, None)] if value else []


def _holders_in(listed: ast.expr) -> Iterator[ast.expr]:
    """The modules, optimizers and lists whose parameters the expression lists in full."""
    match listed:
        case ast.BinOp(left, ast.Add(), right):
            yield from (*_holders_in(left), *_holders_in(right))
        case ast.Call(ast.Name("list"), [inner]) | ast.Call(ast.Attribute(inner, "parameters"), []):
            yield from _holders_in(inner)
        case ast.ListComp(_, [ast.comprehension(iter=ast.Attribute(optimizer, "param_groups")), _]):
            yield optimizer
        case ast.ListComp(_, [clause]):
            yield from _holders_in(clause.iter)
        case ast.List(members):
            yield from members
        case _:
            yield listed


def crossing_doubts(
    program: Program, source: Source, upper: StatementEffects, lower: StatementEffects
) -> Doubts:
    for statement in (upper, lower):
        for node in (each for each in ast.walk(statement.node) if isinstance(each, _JUMPS)):
            if _leaves(source, node, statement.node):
                yield doubt("{} may skip a statement that the fix moves", code_at(source, node))
        for effect in (each for each in statement.effects if each.subject is Aspect.UNKNOWN):
            yield doubt(
                "{} may use or change the networks, and would run in another order",
                code_of(effect.where.instruction),
            )
        raised = [each for each in statement.effects if each.subject is Aspect.RAISE]
        if raised and (block := block_that_goes_on(program, statement.instructions[0])):
            code = code_of(raised[0].where.instruction)
            yield doubt(
                "{} may raise an error that the block at {} catches, and other "
                "statements would have run by then",
                code,
                block,
            )
    for first, second in product(upper.effects, lower.effects):
        if (first.is_write or second.is_write) and _conflict(program, first, second):
            one, other = (code_of(list(each.where.calls())[-1]) for each in (first, second))
            clash = _CLASHES.get(first.subject, "may use the same data")
            yield doubt("{} and {} would run in the opposite order, and {}", one, other, clash)


def _leaves(source: Source, jump: ast.AST, statement: ast.stmt) -> bool:
    """Whether the loop or function that the jump ends lies outside the statement."""
    around = list(source.ancestors(jump))
    for outer in around:
        is_in_loop = isinstance(outer, ast.For | ast.While) and any(e in around for e in outer.body)
        ends_loop = is_in_loop and isinstance(jump, ast.Break | ast.Continue)
        if ends_loop or isinstance(outer, ast.FunctionDef | ast.Lambda):
            return statement not in source.ancestors(outer)
    return True


def _conflict(program: Program, first: SideEffect, second: SideEffect) -> bool:
    if Aspect.BACKWARD in (first.subject, second.subject):
        one, other = (first, second) if first.subject is Aspect.BACKWARD else (second, first)
        is_unnoticed = other.subject is Aspect.VALUE and not other.is_checked and other is second
        if other.is_write and (other.subject is Aspect.TRAINABLE or is_unnoticed):
            return may_overlap(program, other.owners, sources_of_pass(program, one))
        return False
    if first.subject is not second.subject or first.subject in (*GRADIENT_ASPECTS, Aspect.OUTPUT):
        return False
    if first.name != second.name and "" not in (first.name, second.name):
        return False
    if first.subject is Aspect.FIELD:
        return any(
            may_be(program, a, b) or may_be(program, b, a)
            for a, b in product(first.owners, second.owners)
        )
    return (
        first.subject in (Aspect.VARIABLE, Aspect.RANDOM)
        or may_overlap(program, first.owners, second.owners)
        or any(may_be_same(a, b) for a, b in product(first.owners, second.owners))
    )
