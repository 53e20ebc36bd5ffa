"""Repairs that run a piece of the forward pass again, so that its graph is fresh."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator

from autofix import limits
from autofix.model.equivalence import Equivalence
from autofix.repair.blocks import Block, names
from autofix.repair.candidates import Candidate, RepairContext, edits_of, quote
from autofix.rewrite import statements

_UNCHANGED = "The weights do not change in between, so neither do the values."


def _repeatable(block: Block, builders: Iterable[int], end: int) -> list[int] | None:
    """The builders above `end`, if running them again gives their names new values."""
    positions = sorted(position for position in builders if position < end)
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


def after_update(context: RepairContext) -> Iterator[Candidate]:
    if (order := context.evidence.ordering()) is None:
        return
    block, write, backward = order.block, order.write, order.backward
    positions = _repeatable(block, order.builders, write)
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


def where_used(context: RepairContext, *, only_from_constructor: bool) -> Iterator[Candidate]:
    """Move a value that is computed once to where each update reads it.

    What a constructor computes from parameters, with no batch behind it, is there to be learnt.
    """
    if (early := context.evidence.early_value()) is None:
        return
    (source, target), block = early.target, early.block
    statement = source.statement(target)
    is_in_constructor = getattr(source.function(target), "name", "") == "__init__"
    if not isinstance(statement, ast.Assign) or (only_from_constructor and not is_in_constructor):
        return
    end = block.statements.index(statement) + 1
    chosen = [block.statements[n] for n in _repeatable(block, early.builders, end) or ()]
    bound = names(chosen, ast.Store)
    needed = names(chosen, ast.Load) - bound
    for use in early.uses if chosen else ():
        if needed & use.hidden:
            continue
        is_read = not use.is_same_call and bool(bound & names(block.statements[end:], ast.Load))
        edits = statements.copy_to(source, chosen, use.statement, after=False, remove=not is_read)
        yield Candidate(
            edits_of(edits),
            f"Compute {quote(source, target)} where it is used.",
            _UNCHANGED,
            Equivalence.SAME_LOSSES,
            "The value then follows the weights as they learn, where it was fixed at the start.",
            is_all_or_nothing=True,
        )
