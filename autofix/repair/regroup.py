"""Repairs that backpropagate the same losses in fewer passes, or in more."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from itertools import count

from autofix.index.loss_sums import Loop, is_free, plain_loss, running_sum, statements_in
from autofix.repair.candidates import Candidate, RepairContext, edits_of, quote
from autofix.rewrite import expressions, statements
from autofix.rewrite.edits import Edit, replace
from autofix.syntax.source import Source

_ADDS_UP = "The gradient of a sum is the sum of the gradients, and nothing reads them in between."


def single_pass(context: RepairContext) -> Iterator[Candidate]:
    """Make one pass for all the losses on a graph, which serves where that cannot be kept."""
    hazard = context.hazard
    freeing = hazard.freed and context.locate(hazard.freed[-1])
    failing = hazard.backward and context.locate(hazard.backward[-1])
    if not (freeing and failing) or freeing[0] is not failing[0]:
        return
    source = freeing[0]
    first, second = source.statement(freeing[1]), source.statement(failing[1])
    upper, lower = plain_loss(first), plain_loss(second)
    if upper is None or lower is None:
        return
    if first is second:
        yield from _after_loop(source, first, upper)
    elif second in source.following(first):
        total = expressions.sum_of(source, upper, lower)
        edits = edits_of(
            statements.remove(source, first), replace(source, second, f"({total}).backward()")
        )
        summary = f"Backpropagate {quote(source, upper)} and {quote(source, lower)} in one pass."
        yield Candidate(edits, summary, _ADDS_UP)


def _after_loop(source: Source, backward: ast.stmt, loss: ast.expr) -> Iterator[Candidate]:
    """The losses go into a list, which unlike a sum that starts at 0 may also stay empty."""
    name = _free_name(source, "losses")
    function, imports = statements.torch_name(source, "autograd")
    for loop in source.ancestors(backward):
        if isinstance(loop, Loop) and backward in statements_in(loop):
            edits = edits_of(
                statements.insert_before(source, loop, f"{name} = []"),
                replace(source, backward, f"{name}.append({source.segment(loss)})"),
                statements.insert_after(source, loop, f"{function}.backward({name})"),
                imports,
            )
            summary = f"Backpropagate every {quote(source, loss)} in one pass, after the loop."
            yield Candidate(edits, summary, _ADDS_UP)


def pass_for_each_term(context: RepairContext) -> Iterator[Candidate]:
    """Give each term of a sum its own pass, for a loop that changes the weights meanwhile."""
    if (order := context.evidence.ordering()) is None:
        return
    source, block = order.block.source, order.block.statements
    found = running_sum(block, block[order.backward])
    if found is None or found.loop is not block[order.write]:
        return
    term = share = source.segment(found.term)
    named: list[Edit] = []
    if not isinstance(found.term, ast.Name):
        share = _free_name(source, "term")
        code = f"({term})" if "\n" in term and not isinstance(found.term, ast.Call) else term
        sign = "+=" if isinstance(found.addition, ast.AugAssign) else f"= {found.name} +"
        named = [
            statements.insert_before(source, found.addition, f"{share} = {code}"),
            replace(source, found.addition, f"{found.name} {sign} {share}"),
        ]
    if found.scaling:
        symbol = "/" if isinstance(found.scaling.op, ast.Div) else "*"
        factor = found.scaling.right
        is_number = isinstance(factor, ast.Constant)
        code = source.segment(factor) if is_number else expressions.operand(source, factor)
        share = f"({share} {symbol} {code})"
    summary = f"Backpropagate each term of `{found.name}` in the loop, before the weights change."
    zeroes: statements.Edits = []
    if found.zeroes:
        zeroes = statements.copy_to(source, found.zeroes, found.loop, after=False, remove=True)
        summary += f" Move {quote(source, found.zeroes[0])} above the loop."
    edits = edits_of(
        zeroes,
        named,
        statements.insert_after(source, found.addition, f"{share}.backward()"),
        statements.remove(source, found.backward),
    )
    yield Candidate(edits, summary, _ADDS_UP)


def _free_name(source: Source, stem: str) -> str:
    names = (stem if number == 1 else f"{stem}_{number}" for number in count(1))
    return next(each for each in names if is_free(source, each))
