"""Repairs for a value that was meant to start anew in each update."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from autofix.domain.autograd import Action
from autofix.index.mentions import last_name
from autofix.index.scopes import own_nodes
from autofix.libraries.pytorch.extents import is_loss
from autofix.model.equivalence import Equivalence
from autofix.repair.candidates import Candidate, RepairContext, edits_of, listed_codes
from autofix.repair.detach import UNUSED
from autofix.repair.idioms import actions_in, called_name
from autofix.rewrite import statements
from autofix.rewrite.edits import Edit
from autofix.syntax.source import Source


def _reset(edits: tuple[Edit, ...], summary: str, change: str) -> Candidate:
    return Candidate(edits, summary, "", Equivalence.SAME_FIRST_UPDATE, change, doubt=change)


def sum_of_losses(context: RepairContext) -> Iterator[Candidate]:
    """Reset a running sum of losses. Detached, it would train alike but show a growing loss."""
    for (source, anchor), (variable, *others) in context.evidence.carried_values():
        if others or (start := _start_of_sum(source, anchor, variable.code)) is None:
            continue
        loop, block = source.parents[anchor], source.block(anchor)
        is_each_round = isinstance(loop, ast.For | ast.While) and start not in block
        # At the top of the loop or at the end of the update, so that a log still sees the sum.
        place = block[0] if is_each_round else block[-1]
        edits = statements.copy_to(
            source, [start], place, after=not is_each_round, remove=is_each_round
        )
        change = "Each update then has only its own losses, in the gradient and in the value."
        yield _reset(edits_of(edits), f"Start `{variable.code}` from zero in each update.", change)


def _start_of_sum(source: Source, anchor: ast.stmt, name: str) -> ast.Assign | None:
    """The `total = 0`, if losses or penalties are all that is ever added to it."""
    scope = source.function(anchor) or source.tree
    stores = [
        source.parents[each]
        for each in own_nodes(scope)
        if isinstance(each, ast.Name) and each.id == name and isinstance(each.ctx, ast.Store)
    ]
    passes = (call for action, call in actions_in(scope) if action is Action.BACKWARD)
    is_sum = any(last_name(part) == name for call in passes for part in ast.walk(call))
    is_sum |= all(_has_reduction(each) for each in stores if _adds_to(each, name))
    match [each for each in stores if not _adds_to(each, name)]:
        case [ast.Assign([_], ast.Constant(0)) as start] if is_sum:
            return start
    return None


def _adds_to(statement: ast.AST, name: str) -> bool:
    match statement:
        case ast.AugAssign(_, ast.Add()):
            return True
        case ast.Assign([_], ast.BinOp(ast.Name(left), ast.Add())):
            return left == name
    return False


def _has_reduction(statement: ast.AST) -> bool:
    """A penalty has, unlike a position or a potential."""
    names = map(called_name, ast.walk(statement))
    return any(each in ("sum", "mean", "norm") or is_loss(each) for each in names)


def by_own_method(context: RepairContext) -> Iterator[Candidate]:
    """The author has written a method for it, and never calls it on this object between updates."""
    for after, variables in context.evidence.carried_values():
        calls = {each.reset_call for each in variables}
        if len(calls) == 1 and (call := calls.pop()):
            edits = (statements.insert_after(*after, call),)
            change = "Each update then starts from the state that this method leaves."
            yield _reset(edits, f"Call `{call}` after each update.", change)


def lazy_cache(context: RepairContext, guard: ast.expr) -> Iterator[Candidate]:
    """Empty a cache of what the weights give. Detached, it would keep them from learning."""
    if isinstance(guard, ast.Compare):
        emptying, summary = "{} = None", "Set {} to None after each update."
    elif isinstance(guard, ast.Call):
        emptying, summary = "del {}", "Delete {} after each update."
    else:
        return  # Only the author knows which value of a flag asks for a new computation.
    for after, variables in context.evidence.carried_values():
        codes = [each.code for each in variables]
        edits = tuple(statements.insert_after(*after, emptying.format(code)) for code in codes)
        change = "Each update then computes the cached value anew, from the current weights."
        yield _reset(edits, summary.format(listed_codes(codes)), change)


def refilled_lists(context: RepairContext) -> Iterator[Candidate]:
    """A list that is consumed whole by each update, and refilled, was meant to start empty."""
    for after, codes in context.evidence.refilled_lists():
        edits = tuple(statements.insert_after(*after, f"{code}.clear()") for code in codes)
        summary = f"Empty {listed_codes(codes)} after each update."
        change = "Each update then uses only what was stored since the one before."
        yield Candidate(edits, summary, UNUSED, Equivalence.SAME_FIRST_UPDATE, change)
