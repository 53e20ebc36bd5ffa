"""Repairs that let the backward pass run before the write."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from dataclasses import replace

from autofix import limits
from autofix.domain.autograd import Action
from autofix.model.equivalence import Equivalence
from autofix.repair import confine
from autofix.repair.blocks import Block, may_cross
from autofix.repair.candidates import Candidate, RepairContext, edits_of, quote
from autofix.rewrite import statements

_SAME_FEED = (
    "Every step still gets the gradients of the same losses, computed with the same weights."
)


def _moved(block: Block, first: int, last: int, anchor: int, summary: str) -> Candidate:
    is_down = anchor > last
    crossed = range(last + 1, anchor + 1) if is_down else range(anchor, first)
    moved, edits = block.statements[first : last + 1], None
    if crossed and may_cross(moved, block.statements[crossed.start : crossed.stop]):
        edits = statements.move(block.source, moved, block.statements[anchor], after=is_down)
    return Candidate(edits_of(edits), summary, _SAME_FEED)


def _subject(block: Block, position: int) -> str:
    statement = block.statements[position]
    if isinstance(statement, ast.If) and len(statement.body) == 1 and not statement.orelse:
        statement = statement.body[0]
    if isinstance(statement, ast.If | ast.For | ast.With):
        return f"the `{type(statement).__name__.lower()}` block"
    return quote(block.source, statement)


def swap_updates(context: RepairContext) -> Iterator[Candidate]:
    if (order := context.evidence.ordering()) is None:
        return
    block, write, backward = order.block, order.write, order.backward
    write_start, write_ends = block.start_of_update(write), block.ends_of_update(write)
    write_end = min(write_ends[0], backward - 1)
    own_start = max(block.start_of_update(backward), write_end + 1)
    zeroes = [n for n in reversed(range(write_start)) if Action.ZERO in block.actions[n]]
    first = f"Run the update with {_subject(block, backward)} first."
    later = f"Move the update with {_subject(block, write)} below the other."
    for end in block.ends_of_update(backward):
        yield _moved(block, own_start, end, write_start, first)
    for end in block.ends_of_update(backward):
        yield _moved(block, write_start, write_end, end, later)
        yield _moved(block, write_end + 1, end, write_start, first)
        for anchor in zeroes[: limits.MOVE_ANCHORS]:
            yield _moved(block, own_start, end, anchor, first)
            yield _moved(block, write_end + 1, end, anchor, first)
    yield _moved(block, own_start, backward, write_start, f"Run {_subject(block, backward)} first.")


def write_after_backward(context: RepairContext) -> Iterator[Candidate]:
    """Move just the writing statement, or it with the step that it precedes."""
    if (order := context.evidence.ordering()) is None:
        return
    block, write, backward = order.block, order.write, order.backward
    last = write
    while last + 1 < backward and block.actions[last + 1] == {Action.WRITE_WEIGHTS}:
        last += 1
    summary = f"Move {_subject(block, write)} below the backward pass."
    reason = "Nothing between the two places reads what it writes."
    for end in dict.fromkeys((last, write)):
        yield replace(_moved(block, write, end, backward, summary), reason=reason)


def _steps_again(block: Block, write: int, backward: int) -> bool:
    """Whether the later update steps the same parameters."""
    later = range(backward, block.ends_of_update(backward)[0] + 1)
    return any(
        Action.STEP in block.actions[n] and block.parameters[n] & block.parameters[write]
        for n in later
    )


def _trailing(block: Block, write: int, backward: int) -> int:
    """The last of the statements after a step that belong to it: its scheduler, its zero_grad."""
    end = write
    while end + 1 < backward and block.actions[end + 1] <= {Action.ZERO, Action.SCHEDULE}:
        if not block.parameters[end + 1] & block.parameters[write]:
            break
        end += 1
    return end


def _deferred(block: Block, write: int, backward: int) -> Candidate:
    end = _trailing(block, write, backward)
    return _moved(
        block, write, end, backward, f"Move {_subject(block, write)} below the backward pass."
    )


def defer_step(context: RepairContext) -> Iterator[Candidate]:
    """Step after the later backward pass, which must then keep off the stepped weights."""
    order = context.evidence.ordering()
    change = (
        "The later loss no longer adds to the gradients of the network that steps first, "
        "as it did through that network's next step."
    )
    if order is not None:
        block, write, backward = order.block, order.write, order.backward
        move = _deferred(block, write, backward)
        crossed = range(write + 1, backward + 1)
        # A second zero_grad of the same optimizer would wipe what the deferred step is for.
        is_wiped = any(
            Action.ZERO in block.actions[n] and block.parameters[n] & block.parameters[write]
            for n in crossed[_trailing(block, write, backward) - write :]
        )
        if move.edits and not is_wiped and not _steps_again(block, write, backward):
            yield move
            for confined in confine.with_inputs(context):
                summary = f"{move.summary[:-1]}, and confine that pass with `inputs=`."
                yield replace(
                    move,
                    edits=(*move.edits, *confined.edits),
                    summary=summary,
                    doubt=confined.doubt,
                    change=change,
                    tolerance=Equivalence.SAME_PARAMETERS,
                )
    yield from confine.with_inputs(context)


def step_after_own_backward(context: RepairContext) -> Iterator[Candidate]:
    """`step; zero_grad; backward` applies each gradient one batch late, which nobody means."""
    if (order := context.evidence.ordering()) is None:
        return
    block, write, backward = order.block, order.write, order.backward
    if Action.BACKWARD in block.actions[write] or not order.steps_own_gradients:
        return
    earlier = (n for n in range(write) if Action.BACKWARD in block.actions[n])
    if next(earlier, None) is None:
        change = "Each step uses the gradient of its own batch, not that of the batch before."
        move = _moved(
            block, write, write, backward, f"Move {_subject(block, write)} below its backward pass."
        )
        yield replace(move, tolerance=Equivalence.SAME_PARAMETERS, change=change)
