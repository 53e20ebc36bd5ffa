"""Repairs that take all the gradients first, and then all the steps."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from dataclasses import replace

from autofix.domain.autograd import Action
from autofix.index.loops import member_variable
from autofix.model.equivalence import Equivalence
from autofix.repair import confine
from autofix.repair.candidates import Candidate, RepairContext, edits_of, quote
from autofix.repair.evidence import OwnedParameters, ParameterHolder
from autofix.repair.idioms import loop_bindings, stepped_by
from autofix.rewrite import expressions, statements
from autofix.rewrite.edits import replace as rewrite

_SAME_GRADIENTS = "Each step gets the gradients that it got before."


def one_pass(context: RepairContext) -> Iterator[Candidate]:
    """A loss that is backpropagated once for each optimizer needs it only once for all."""
    if (order := context.evidence.ordering()) is None:
        return
    block, source = order.block, order.block.source
    passes = [n for n in range(order.write) if block.actions[n] == {Action.BACKWARD}]
    second = block.statements[order.backward]
    first = block.statements[passes[-1]] if passes else second
    between = range(order.write + 1, order.backward)
    if first is second or not (loss := _loss_of(first)) or loss != _loss_of(second):
        return
    zeroes = [block.statements[n] for n in between if block.actions[n] == {Action.ZERO}]
    if any(not block.actions[n] for n in between) or len(zeroes) > 1:
        return
    edits = edits_of(
        statements.copy_to(source, zeroes, first, after=False, remove=True) if zeroes else (),
        rewrite(source, first, source.segment(second)),
        statements.remove(source, second),
        statements.close_gap(source, *block.statements[order.write : order.write + 2]),
    )
    yield Candidate(edits, f"Backpropagate `{loss}` once, for both steps.", _SAME_GRADIENTS)


def _loss_of(statement: ast.stmt) -> str:
    match statement:
        case ast.Expr(
            ast.Call(ast.Attribute(ast.Name() | ast.Attribute() as loss, "backward"), [], named)
        ):
            return ast.unparse(loss) if all(each.arg == "retain_graph" for each in named) else ""
    return ""


def steps_after_loop(context: RepairContext) -> Iterator[Candidate]:
    """Defer the steps of a loop over optimizers and losses, in which a round spoils the next."""
    hazard = context.hazard
    written = hazard.written and context.locate(hazard.written[-1])
    backward = hazard.backward and context.locate(hazard.backward[-1])
    if not (written and backward and isinstance(call := backward[1], ast.Call)):
        return
    source, step = written[0], written[0].statement(written[1])
    loop, optimizer = source.parents[step], stepped_by(step)
    if not isinstance(loop, ast.For) or loop.body[-1] is not step or loop.orelse:
        return
    if not isinstance(optimizer, ast.Name) or loop not in backward[0].ancestors(call):
        return
    every = (rows for row, rows in loop_bindings(loop.target, loop.iter) if row.id == optimizer.id)
    member = member_variable(loop.target, loop.iter)
    if member and member.name == optimizer.id:
        optimizers, members = member.collection, member.members
    elif zipped := next(every, None):
        optimizers, members = zipped, source.segment(zipped)
    else:
        return
    header = f"for {optimizer.id} in {members}:"
    moved = edits_of(
        statements.remove(source, step), statements.block_after(source, loop, header, step)
    )
    summary = f"Step {quote(source, optimizers)} only after every backward pass."
    plain = Candidate(moved, summary, _SAME_GRADIENTS)
    yield plain
    if not confine.is_available(context):
        return
    owned = OwnedParameters(optimizer.id, ParameterHolder.OPTIMIZER)
    code = confine.listed(source, owned, confine.may_have_frozen(context, source))
    confined = expressions.set_keyword(source, call, "inputs", code)
    yield replace(
        plain,
        edits=edits_of(moved or None, confined),
        summary=f"{summary[:-1]}, and use `inputs=` to limit each pass to its own weights.",
        tolerance=Equivalence.SAME_PARAMETERS,
        change="Each loss then trains only the parameters of its own optimizer.",
    )
