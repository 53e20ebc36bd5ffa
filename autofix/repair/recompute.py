"""Repairs that run a piece of the forward pass again, so that its graph is fresh."""

from __future__ import annotations

import ast
import re
from collections.abc import Collection, Iterable, Iterator
from functools import partial

from autofix import limits
from autofix.model.equivalence import Equivalence
from autofix.model.hazards import WriteKind
from autofix.repair.blocks import Block, names
from autofix.repair.candidates import Candidate, RepairContext, edits_of, quote
from autofix.repair.evidence import Ordering
from autofix.rewrite import statements
from autofix.rewrite.edits import Edit, replace
from autofix.syntax.source import Source

_UNCHANGED = "The weights do not change in between, so neither do the values."
_NEW_WEIGHTS = "The loss then uses the updated weights instead of the old ones."
_RUN_TWICE = " The lines that lead up to it run twice too, with any random draws in them."
_REPEATABLE = (ast.Assign, ast.AugAssign, ast.If, ast.With)


def _parts(statement: ast.stmt, without: Collection[ast.stmt] = ()) -> Iterator[ast.stmt]:
    """The statement and those inside it, in the order of the text."""
    if statement not in without:
        yield statement
        for inner in ast.iter_child_nodes(statement):
            yield from _parts(inner, without) if isinstance(inner, ast.stmt) else ()


def _unwanted(statement: ast.stmt, wanted: set[str]) -> list[ast.stmt]:
    """The inner statements that bind none of these names, and can go without emptying an arm."""
    found: list[ast.stmt] = []
    for arm in (getattr(statement, name, []) for name in ("body", "orelse")):
        kept = [each for each in arm if wanted & names([each], ast.Store)] or arm
        found += [each for each in arm if each not in kept]
        found += [each for inner in kept for each in _unwanted(inner, wanted)]
    return found


def _repeatable(
    block: Block, builders: Iterable[int], end: int, without: Collection[ast.stmt] = ()
) -> list[int] | None:
    """The builders above `end`, if running them again gives their names new values."""
    positions = sorted(position for position in builders if position < end)
    if not 0 < len(positions) <= limits.REPEATED_STATEMENTS:
        return None
    parts = [part for n in positions for part in _parts(block.statements[n], without)]
    if any(block.actions[n] for n in positions) or not all(
        isinstance(p, _REPEATABLE) for p in parts
    ):
        return None
    since = [part for each in block.statements[positions[0] : end] for part in _parts(each)]
    bound: set[str] = set()
    for part in parts:
        if isinstance(part, ast.Assign | ast.AugAssign):
            stale = names(since[since.index(part) :], ast.Store)
            if names([part], ast.Load) & (stale - bound):
                return None
            bound |= names([part], ast.Store)
    return positions


def _again(edits: tuple[Edit, ...], summary: str, change: str = _NEW_WEIGHTS) -> Candidate:
    return Candidate(
        edits, summary, _UNCHANGED, Equivalence.SAME_PARAMETERS, change, recomputes=True
    )


def after_update(context: RepairContext) -> Iterator[Candidate]:
    order = context.evidence.ordering()
    if order is None or context.evidence.stale_attributes():  # then it is computed again already
        return
    is_step = context.hazard.write in (None, WriteKind.STEP)
    when = "after the optimizer step" if is_step else "after the weights have changed"
    for each in (order, *order.inner):
        yield from _repeated(each, when)
    if order.forward_call:
        block = order.block
        last = block.statements[max(_before(block, order.backward), order.write)]
        edit = statements.insert_after(block.source, last, order.forward_call)
        yield _again((edit,), f"Call `{order.forward_call}` again {when}.")


def _repeated(order: Ordering, when: str) -> Iterator[Candidate]:
    block, write, backward = order.block, order.write, order.backward
    wanted = names(list(order.building), ast.Store)
    without = [
        e for n in order.builders if n < write for e in _unwanted(block.statements[n], wanted)
    ]
    positions = _repeatable(block, order.builders, write, without)
    if positions is None:
        return
    chosen = [block.statements[n] for n in positions]
    last = [each for each in _parts(chosen[-1], without) if not hasattr(each, "body")][-1:]
    result = " and ".join(f"`{name}`" for name in sorted(names(last, ast.Store)))
    places = [(min(block.ends_of_update(write)[0], backward - 1), True)]
    places += [(_before(block, backward), True)] * (backward < len(block.statements))
    user = next(iter(block.statements[backward:]), None)
    if isinstance(user, ast.If) and not user.orelse and order.builders <= {*positions, backward}:
        places.insert(0, (backward - 1, False))  # it need not run where the update does not
    for end, is_outside in dict.fromkeys(places):
        others = [block.statements[n] for n in range(positions[0], end + 1) if n not in positions]
        is_shared = bool(without or names(chosen, ast.Store) & names(others, ast.Load))
        is_shared |= not is_outside and bool(
            names(chosen, ast.Store) & names(block.statements[backward + 1 :], ast.Load)
        )
        anchor = block.statements[end] if is_outside else getattr(user, "body", [])[0]
        edits = statements.copy_to(
            block.source, chosen, anchor, after=is_outside, remove=not is_shared, without=without
        )
        summary = f"Compute {result} {'again ' * is_shared}{when}."
        twice = _RUN_TWICE if is_shared and len(chosen) > 1 else ""
        yield _again(edits_of(edits), summary, _NEW_WEIGHTS + twice)


def _before(block: Block, backward: int) -> int:
    return max(block.start_of_update(backward) - 1, 0)


def from_fresh_variable(context: RepairContext) -> Iterator[Candidate]:
    """The function has computed the value again, and reads the old one by a slip."""
    stale = [
        (source, n)
        for source, n in context.evidence.stale_attributes()
        if isinstance(n, ast.Attribute)
    ]
    edits = tuple(replace(source, node, node.attr) for source, node in stale)
    for name in [node.attr for _, node in stale[:1]]:
        change = f"The loss then uses the new `{name}`, and trains whatever that depends on."
        yield _again(edits, f"Use the local `{name}` in place of `self.{name}`.", change)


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
        hidden = sorted(needed & use.hidden)
        if hidden and not (is_in_constructor and _can_keep(source, hidden)):
            continue
        is_read = not use.is_same_call and bool(bound & names(block.statements[end:], ast.Load))
        # The constructor's own variables are kept on the object.
        kept = [statements.insert_before(source, chosen[0], f"self.{n} = {n}") for n in hidden]
        copied = statements.copy_to(
            source,
            chosen,
            use.statement,
            after=False,
            remove=not is_read,
            reword=partial(_as_attributes, hidden),
        )
        yield Candidate(
            edits_of(kept, copied),
            f"Compute {quote(source, target)} anew at each use.",
            _UNCHANGED,
            Equivalence.SAME_LOSSES,
            "The value then follows the current weights.",
            is_all_or_nothing=True,
            recomputes=True,
        )


def _can_keep(source: Source, variables: list[str]) -> bool:
    is_taken = any(re.search(rf"self\.{each}\b", source.text) for each in variables)
    return "self" not in variables and not is_taken


def _as_attributes(variables: list[str], line: str) -> str:
    for name in variables:
        line = re.sub(rf"""(?<![\w.'"]){name}\b(?!\s*=[^=])""", f"self.{name}", line)
    return line
