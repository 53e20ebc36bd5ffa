"""Repairs that let the backward pass run before the write."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from autofix import limits
from autofix.domain.autograd import Action
from autofix.model.equivalence import Equivalence
from autofix.repair import confine
from autofix.repair.blocks import Block, may_cross
from autofix.repair.candidates import Candidate, RepairContext, edits_of, quote
from autofix.repair.idioms import actions_in, stepped_by
from autofix.rewrite import statements

_SAME_FEED = (
    "Every step still gets the gradients of the same losses, computed with the same weights."
)


_NO_LEAK = (
    "Before the fix, the later loss also added to the other network's next step. "
    "After the fix, it does not."
)
_CLEARED = (
    "What the later loss leaves on the other networks' gradients is now cleared by their "
    "`zero_grad`. Check that nothing reads those gradients."
)


class _Move(NamedTuple):
    first: int
    last: int
    anchor: int
    """The statement that the moved ones go below, if it is further down, and else above."""

    @property
    def groups(self) -> tuple[range, range]:
        """The upper and the lower statements that trade places."""
        own = range(self.first, self.last + 1)
        if self.anchor > self.last:
            return own, range(self.last + 1, self.anchor + 1)
        return range(self.anchor, self.first), own


def _moved(block: Block, first: int, last: int, anchor: int, summary: str) -> Candidate:
    upper, lower = (block.statements[g.start : g.stop] for g in _Move(first, last, anchor).groups)
    edits = None
    if upper and lower and may_cross(upper, lower):
        moved = upper if anchor > last else lower
        edits = statements.move(block.source, moved, block.statements[anchor], after=anchor > last)
    return Candidate(edits_of(edits), summary, _SAME_FEED, Equivalence.SAME_TRAINING)


def _subject(block: Block, position: int, action: Action | None = None) -> str:
    """A statement or, of a compound one, the call that makes it a part of the update."""
    statement = block.statements[position]
    if isinstance(statement, ast.If | ast.For | ast.With):
        calls = [call for kind, call in actions_in(statement) if kind is action]
        inner = [each for each in ast.walk(statement) if isinstance(each, ast.Expr | ast.AugAssign)]
        return quote(block.source, next(iter([*calls, *inner[-1:], statement])))
    value = getattr(statement, "value", None)
    return quote(block.source, value.elt if isinstance(value, ast.ListComp) else statement)


def _later_pass(block: Block, position: int) -> str:
    """The call of a backward pass, or words for it if the code is too long to quote."""
    code = _subject(block, position, Action.BACKWARD)
    return code if code.startswith("`") and code[1] != "." else "the later backward call"


def _swaps(block: Block, write: int, backward: int) -> Iterator[_Move]:
    """Whole paragraphs first, and the later update alone before it with what lies between."""
    start, write_end = (
        block.start_of_update(write),
        min(block.ends_of_update(write)[0], backward - 1),
    )
    own_start = max(block.start_of_update(backward), write_end + 1)
    ends = block.ends_of_update(backward)
    top = block.paragraph(start, write_end)[0]
    for end in ends:
        first, last = block.paragraph(own_start, end)
        for anchor in (top, start):
            yield from (_Move(first, last, anchor), _Move(first, end, anchor))
    yield from (_Move(own_start, end, anchor) for anchor in (top, start) for end in ends)
    zeroes = [n for n in reversed(range(start)) if Action.ZERO in block.actions[n]]
    for end in ends:
        yield _Move(*block.paragraph(start, write_end), block.paragraph(own_start, end)[1])
        yield from (_Move(start, write_end, end), _Move(write_end + 1, end, start))
        for anchor in zeroes[: limits.MOVE_ANCHORS]:
            yield from (_Move(own_start, end, anchor), _Move(write_end + 1, end, anchor))


def swap_updates(context: RepairContext) -> Iterator[Candidate]:
    if (order := context.evidence.ordering()) is None:
        return
    block, write, backward = order.block, order.write, order.backward
    later = _subject(block, backward, Action.BACKWARD)
    step = _subject(block, write, Action.STEP)
    swap = f"Swap the two updates, so that {later} comes before {step}."
    moves = dict.fromkeys(_swaps(block, write, backward))
    for move in sorted(moves, key=lambda each: block.overtakes_target(*each.groups)):
        yield _moved(block, *move, swap)
    own_start = max(block.start_of_update(backward), block.ends_of_update(write)[0] + 1)
    start = block.start_of_update(write)
    yield _moved(block, min(own_start, backward), backward, start, f"Move {later} above {step}.")


def later_pass_first(context: RepairContext) -> Iterator[Candidate]:
    """Swap the updates, and wipe what the later loss leaves on the network that stepped first."""
    if (order := context.evidence.ordering()) is None:
        return
    block, write, backward = order.block, order.write, order.backward
    start, optimizer = block.start_of_update(write), stepped_by(block.statements[write])
    has_zero = any(Action.ZERO in block.actions[n] for n in range(start, write))
    if _steps_again(block, write, backward):
        return
    if has_zero or Action.ZERO in block.actions[write]:
        yield from _swaps_that_end_a_leak(context, block, backward)
    if optimizer is None or has_zero:
        return
    code = f"{block.source.segment(optimizer)}.zero_grad()"
    wipe = statements.insert_before(block.source, block.statements[start], code)
    own_start = min(
        max(block.start_of_update(backward), _trailing(block, write, backward) + 1), backward
    )
    summary = f"Run {_subject(block, backward, Action.BACKWARD)} first, and then call `{code}`."
    for end in (*block.ends_of_update(backward), backward):
        move = _moved(block, own_start, end, start, summary)
        if move.edits and not block.overtakes_target(*_Move(own_start, end, start).groups):
            edits = (*move.edits, wipe)
            yield replace(move, edits=edits, tolerance=Equivalence.SAME_PARAMETERS, change=_NO_LEAK)


def _swaps_that_end_a_leak(
    context: RepairContext, block: Block, backward: int
) -> Iterator[Candidate]:
    """Swap two updates, if the later has its own `zero_grad` and so wants no earlier gradient."""
    own = range(block.start_of_update(backward), backward + 1)
    if any(Action.ZERO in block.actions[n] for n in own):
        for swap in swap_updates(context):
            yield replace(
                swap, tolerance=Equivalence.SAME_PARAMETERS, change=_CLEARED, only_ends_leaks=True
            )


def is_perturbation(context: RepairContext) -> bool:
    """An offset that an earlier pass has found is one at which a gradient is meant to be taken."""
    order = context.evidence.ordering()
    if order is None or context.hazard.writer not in ("add_", "sub_"):
        return False
    block = order.block
    is_stepped = any(Action.STEP in each for each in block.actions[order.backward :])
    is_found = any(Action.BACKWARD in each for each in block.actions[: order.write])
    return order.steps_own_gradients and is_found and is_stepped


def write_after_backward(context: RepairContext) -> Iterator[Candidate]:
    """Move just the writing statement, or it with the step that it precedes."""
    if (order := context.evidence.ordering()) is None:
        return
    block, write, backward = order.block, order.write, order.backward
    last = write
    while last + 1 < backward and block.actions[last + 1] == {Action.WRITE_WEIGHTS}:
        last += 1
    summary = f"Move {_subject(block, write)} below {_later_pass(block, backward)}."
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
    step, later = _subject(block, write, Action.STEP), _later_pass(block, backward)
    return _moved(block, write, end, backward, f"Move {step} below {later}.")


def defer_step(context: RepairContext) -> Iterator[Candidate]:
    """Step after the later backward pass, which must then keep off the stepped weights."""
    order = context.evidence.ordering()
    if order is not None:
        block, write, backward = order.block, order.write, order.backward
        move = _deferred(block, write, backward)
        crossed = range(write + 1, backward + 1)
        # A second zero_grad of the same optimizer would wipe what the deferred step is for.
        is_wiped = any(
            Action.ZERO in block.actions[n] and block.parameters[n] & block.parameters[write]
            for n in crossed[_trailing(block, write, backward) - write :]
        )
        is_late = block.overtakes_target(range(write, write + 1), crossed)
        if move.edits and not (is_wiped or is_late) and not _steps_again(block, write, backward):
            yield move
            for confined in confine.with_inputs(context):
                summary = f"{move.summary} {confined.summary}"
                yield replace(
                    move,
                    edits=(*move.edits, *confined.edits),
                    summary=summary,
                    doubt=confined.doubt,
                    change=_NO_LEAK,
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
