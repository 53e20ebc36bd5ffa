"""Repairs that run a piece of the forward pass again, so that its graph is fresh."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from autofix import limits
from autofix.analysis.lifetimes import Lifetime
from autofix.analysis.locations import stack_entries
from autofix.domain.graph import Node
from autofix.model.equivalence import Equivalence
from autofix.model.hazards import Retainer
from autofix.repair.candidates import Candidate, RepairContext, edits_of, quote
from autofix.repair.updates import Block, block_around, common_block, names
from autofix.rewrite import statements

_UNCHANGED = "The weights do not change in between, so neither do the values."


def _makers(block: Block, nodes: set[Node], end: int) -> list[int] | None:
    """The statements that built these nodes, if running them again gives their names new values."""
    positions = sorted(
        {n for node in nodes if (n := block.position_of(node.point)) is not None and n < end}
    )
    chosen = [block.statements[n] for n in positions]
    if not 0 < len(chosen) <= limits.REPEATED_STATEMENTS or any(
        block.actions[n] for n in positions
    ):
        return None
    rebound = names(block.statements[positions[0] : end], ast.Store)
    bound: set[str] = set()
    for position, statement in zip(positions, chosen, strict=True):
        parts = [each for each in ast.walk(statement) if isinstance(each, ast.stmt)]
        if not all(
            isinstance(part, ast.Assign | ast.AugAssign | ast.If | ast.With) for part in parts
        ):
            return None
        for part in parts:
            if isinstance(part, ast.Assign | ast.AugAssign):
                stale = names(block.statements[position:end], ast.Store) & rebound
                if names([part], ast.Load) & (stale - bound):
                    return None
                bound |= names([part], ast.Store)
    return positions


def recompute_after_write(context: RepairContext) -> Iterator[Candidate]:
    if context.diagnosis is None or context.replay is None:
        return
    violation = context.diagnosis.violations[0]
    cause = violation.freed_by.point if violation.freed_by else violation.point
    layout = violation.backward and common_block(
        context.replay.machine, cause, violation.backward.point
    )
    if not layout or layout[1] > layout[2]:
        return
    block, write, backward = layout
    positions = _makers(block, context.tainted, write)
    if positions is None:
        return
    chosen = [block.statements[n] for n in positions]
    others = [
        s
        for n, s in enumerate(block.statements[:backward])
        if n > positions[0] and n not in positions
    ]
    for end in dict.fromkeys(
        (min(block.ends_of_update(write)[0], backward - 1), _before(block, backward))
    ):
        between = [each for each in others if block.statements.index(each) <= end]
        is_shared = bool(names(chosen, ast.Store) & names(between, ast.Load))
        edits = statements.copy_to(
            block.source, chosen, block.statements[end], after=True, remove=not is_shared
        )
        result = " and ".join(f"`{name}`" for name in sorted(names(chosen[-1:], ast.Store)))
        summary = f"Compute {result} {'again ' * is_shared}after the update."
        change = "That loss then sees the updated weights, where it saw those from before the step."
        yield Candidate(edits_of(edits), summary, _UNCHANGED, Equivalence.SAME_PARAMETERS, change)


def _before(block: Block, backward: int) -> int:
    return max(block.start_of_update(backward) - 1, 0)


def compute_where_used(
    context: RepairContext, life: Lifetime, *, if_only_path: bool
) -> Iterator[Candidate]:
    """Move a value that is computed once to where each update reads it."""
    if context.replay is None or len(life.retainers) != 1 or life.kind is Retainer.STATE:
        return
    store = life.retainers[0]
    home, statement = store.point.frame.host, store.point.frame.source.statement(store.point.node)
    reads = [
        r
        for r in context.trace.reads
        if r.node in life.crossing and r.point.time > life.boundary.time
    ]
    if not reads or not isinstance(statement, ast.Assign) or not _is_learnt(context, if_only_path):
        return
    block = block_around(context.replay.machine, home, statement)
    end = block.statements.index(statement) + 1
    positions = _makers(block, context.tainted, end) or []
    chosen = [block.statements[n] for n in positions]
    for frame, node in reversed(stack_entries(reads[0].point)):
        if not chosen or frame.source is not home.source:
            continue
        needed = {
            name
            for name in names(chosen, ast.Load) - names(chosen, ast.Store)
            if name.isidentifier()
        }
        is_visible = all(
            frame.variables.get(name) is home.variables.get(name)
            for name in needed
            if name in home.variables
        )
        if frame is home or is_visible:
            rest = block.statements[end:] if frame is not home else []
            is_read = bool(names(chosen, ast.Store) & names(rest, ast.Load))
            anchor = frame.source.statement(node)
            edits = statements.copy_to(home.source, chosen, anchor, after=False, remove=not is_read)
            summary = f"Compute {quote(home.source, store.point.node)} where it is used."
            change = (
                "The value then follows the weights as they learn, where it was fixed at the start."
            )
            yield Candidate(
                edits_of(edits),
                summary,
                _UNCHANGED,
                Equivalence.SAME_LOSSES,
                change,
                is_all_or_nothing=True,
            )


def _is_learnt(context: RepairContext, if_only_path: bool) -> bool:
    """Parameters used straight, with no batch behind them, are there to be learnt."""
    store = (
        context.diagnosis.lifetime.retainers[0]
        if context.diagnosis and context.diagnosis.lifetime
        else None
    )
    function = store and store.point.frame.function
    return not if_only_path or getattr(function and function.node, "name", "") == "__init__"
