"""Repairs that let the backward pass run before the write."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from dataclasses import replace

from autofix.analysis.locations import stack_entries
from autofix.domain.autograd import Action, Violation
from autofix.model.equivalence import Equivalence
from autofix.repair.candidates import Candidate, RepairContext, edits_of, quote
from autofix.repair.isolation import isolated
from autofix.repair.updates import Block, calls_within, common_block, may_cross
from autofix.rewrite import statements
from autofix.rewrite.edits import Edit
from autofix.syntax.source import Source

_SAME_FEED = (
    "Every step still gets the gradients of the same losses, computed with the same weights."
)


def _layout(context: RepairContext) -> tuple[Violation, Block, int, int] | None:
    """The block in which the write stands above the backward pass, and where each is."""
    if context.diagnosis is None or context.replay is None:
        return None
    violation = context.diagnosis.violations[0]
    if violation.write is None or violation.backward is None:
        return None
    found = common_block(context.replay.machine, violation.write.point, violation.backward.point)
    return (violation, *found) if found and found[1] < found[2] else None


def _moved(block: Block, first: int, last: int, anchor: int, summary: str) -> Candidate:
    is_down = anchor > last
    crossed = range(last + 1, anchor + 1) if is_down else range(anchor, first)
    moved, edits = block.statements[first : last + 1], None
    if crossed and may_cross(moved, block.statements[crossed.start : crossed.stop]):
        edits = statements.move(block.source, moved, block.statements[anchor], after=is_down)
    return Candidate(edits_of(edits), summary, _SAME_FEED, must_run=calls_within(block, crossed))


def _subject(block: Block, position: int) -> str:
    statement = block.statements[position]
    if isinstance(statement, ast.If) and len(statement.body) == 1 and not statement.orelse:
        statement = statement.body[0]
    if isinstance(statement, ast.If | ast.For | ast.With):
        return f"the `{type(statement).__name__.lower()}` block"
    return quote(block.source, statement)


def swap_updates(context: RepairContext) -> Iterator[Candidate]:
    if (layout := _layout(context)) is None:
        return
    _, block, write, backward = layout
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
        for anchor in zeroes[:2]:
            yield _moved(block, own_start, end, anchor, first)
            yield _moved(block, write_end + 1, end, anchor, first)
    yield _moved(block, own_start, backward, write_start, f"Run {_subject(block, backward)} first.")


def write_after_backward(context: RepairContext) -> Iterator[Candidate]:
    """Move just the writing statement, or it with the step that it precedes."""
    if (layout := _layout(context)) is None:
        return
    _, block, write, backward = layout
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
        Action.STEP in block.actions[n] and block.leaves[n] & block.leaves[write] for n in later
    )


def _trailing(block: Block, write: int, backward: int) -> int:
    """The last of the statements after a step that belong to it: its scheduler, its zero_grad."""
    end = write
    while end + 1 < backward and block.actions[end + 1] <= {Action.ZERO, Action.SCHEDULE}:
        if not block.leaves[end + 1] & block.leaves[write]:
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
    layout = _layout(context)
    change = (
        "The later loss no longer adds to the gradients of the network that steps first, "
        "as it did through that network's next step."
    )
    if layout is not None:
        _, block, write, backward = layout
        move = _deferred(block, write, backward)
        crossed = range(write + 1, backward + 1)
        # A second zero_grad of the same optimizer would wipe what the deferred step is for.
        is_wiped = any(
            Action.ZERO in block.actions[n] and block.leaves[n] & block.leaves[write]
            for n in crossed[_trailing(block, write, backward) - write :]
        )
        if move.edits and not is_wiped and not _steps_again(block, write, backward):
            yield move
            for edit, doubt in isolated(context):
                summary = f"{move.summary[:-1]}, and confine that pass with `inputs=`."
                yield replace(
                    move,
                    edits=(*move.edits, edit),
                    summary=summary,
                    doubt=doubt,
                    change=change,
                    tolerance=Equivalence.SAME_PARAMETERS,
                )
    for edit, doubt in isolated(context):
        summary = "Confine the backward pass to its own parameters with `inputs=`."
        reason = "The gradients that it no longer computes were never used."
        yield Candidate((edit,), summary, reason, doubt=doubt)


def step_after_own_backward(context: RepairContext) -> Iterator[Candidate]:
    """`step; zero_grad; backward` applies each gradient one batch late, which nobody means."""
    if (layout := _layout(context)) is None:
        return
    violation, block, write, backward = layout
    assert violation.backward is not None
    if Action.BACKWARD in block.actions[write] or not block.leaves[write] & violation.backward.used:
        return
    earlier = (n for n in range(write) if Action.BACKWARD in block.actions[n])
    if next(earlier, None) is None:
        change = "Each step uses the gradient of its own batch, not that of the batch before."
        move = _moved(
            block, write, write, backward, f"Move {_subject(block, write)} below its backward pass."
        )
        yield replace(move, tolerance=Equivalence.SAME_PARAMETERS, change=change)


def hook_after_backward(context: RepairContext) -> Iterator[Candidate]:
    """Lightning runs two hooks between the forward and the backward pass."""
    write = context.diagnosis and context.diagnosis.violations[0].write
    for frame, _ in stack_entries(write.point if write else None)[-4:]:
        hook = frame.definition
        owner = frame.function.owner if frame.function else None
        if not isinstance(hook, ast.FunctionDef) or hook.name not in _EARLY_HOOKS or owner is None:
            continue
        unused = hook.args.args[-1]
        is_read = any(getattr(node, "id", None) == unused.arg for node in ast.walk(hook))
        if (
            is_read
            or len(hook.args.args) < 2
            or "on_after_backward" in {**owner.members, **owner.pending}
        ):
            continue
        source = frame.source
        name_at = source.text.index(hook.name, source.offsets(hook)[0])
        kept_end, unused_end = (_end_of(source, each) for each in hook.args.args[-2:])
        edits = (
            Edit(source.path, name_at, name_at + len(hook.name), "on_after_backward"),
            Edit(source.path, kept_end, unused_end, ""),
        )
        reason = "That hook runs after the backward pass and still before the step."
        yield Candidate(edits, f"Do the work of `{hook.name}` in `on_after_backward`.", reason)


def _end_of(source: Source, parameter: ast.arg) -> int:
    line = parameter.end_lineno or parameter.lineno
    return source.line_starts[line - 1] + source.column(line, parameter.end_col_offset or 0)


_EARLY_HOOKS = ("on_before_zero_grad", "on_before_backward")
