"""Repairs for a graph that outlives its update, by cutting it at the boundary."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

from autofix.index.sites import nodes_in
from autofix.model.equivalence import Equivalence
from autofix.model.hazards import Retainer
from autofix.repair import lost_parameter, no_grad, recompute, reset
from autofix.repair.candidates import (
    Candidate,
    RepairContext,
    call_on,
    edits_of,
    listed_codes,
    quote,
)
from autofix.repair.detach import UNUSED
from autofix.repair.evidence import Expression, Form, Layer, Statement, Variable
from autofix.repair.idioms import cache_guard, called_name, mixes_cells, stored_by, unused_name
from autofix.rewrite import statements
from autofix.rewrite.edits import Edit

_TRUNCATES = "The values stay the same, but gradients no longer flow back into earlier iterations."
_MEMBER_NAMES = ("part", "item")
"""The variable that a comprehension gets at each level of containers."""


def outlived_graph(context: RepairContext) -> Iterator[Candidate]:
    """The cuts of a carried graph, first those that leave an update's own gradients alone."""
    if lost := context.evidence.lost_parameter():  # It was made to learn, which any cut would end.
        value = getattr(lost.node, "value", None) or lost.node
        yield from lost_parameter.repairs(context.project, lost.source, value)
        return
    blamed = context.locate(context.hazard.blame)
    guard = cache_guard(*blamed) if blamed else None
    cuts = [
        *reset.sum_of_losses(context),
        *reset.by_own_method(context),
        *_detach_what_is_averaged(context),
        *_detach_every_time(context),
        *_detach_on_the_way_in(context, nearby=True),
        *(no_grad.around_forward(context) if context.hazard.retainer is Retainer.ONCE else ()),
        *(reset.lazy_cache(context, guard) if guard else _detach_between_updates(context)),
        *_detach_on_the_way_in(context, nearby=False),
    ]
    # Every cut loses what flows between updates, so none is better than the first that works.
    yield from (replace(cut, is_likely_meant=True) for cut in cuts)
    yield from reset.refilled_lists(context)
    yield from recompute.where_used(context, only_from_constructor=True)
    change = "The stored values become constants: no gradient flows back into what computed them."
    yield from (replace(cut, tolerance=Equivalence.SAME_LOSSES, change=change) for cut in cuts)
    if context.hazard.retainer is Retainer.ONCE:
        # As an advantage is: what computed it has a loss of its own.
        tolerance = Equivalence.SAME_PARAMETERS
        yield from (replace(cut, tolerance=tolerance, change=change) for cut in cuts)
    yield from recompute.where_used(context, only_from_constructor=False)


def _cut(edits: tuple[Edit, ...], summary: str) -> Candidate:
    return Candidate(edits, summary, UNUSED, Equivalence.SAME_FIRST_UPDATE, _TRUNCATES)


def _detach_on_the_way_in(context: RepairContext, *, nearby: bool) -> Iterator[Candidate]:
    for cut in context.evidence.stored_values(nearby=nearby):
        twins = [twin for each in cut for twin in _stored_in_other_arms(each)]
        edits, codes = call_on("detach()", [*cut, *twins])
        yield _cut(edits, f"Add `.detach()` to {codes}.")


def _stored_in_other_arms(stored: Expression) -> Iterator[Expression]:
    """Where another arm of an `if` stores the same value, as a buffer does once it is full."""
    source, node = stored
    for inner, outer in pairwise(source.ancestors(node)):
        if not isinstance(outer, ast.If) or inner is outer.test:
            continue
        for statement in outer.orelse if inner in outer.body else outer.body:
            for value in (each for part in nodes_in(statement) for each in stored_by(part)):
                members = getattr(value, "elts", [value])
                yield from (Expression(source, e) for e in members if ast.dump(e) == ast.dump(node))


def _detach_what_is_averaged(context: RepairContext) -> Iterator[Candidate]:
    edits, codes = call_on("detach()", context.evidence.averaged_values())
    yield _cut(edits, f"Detach {codes} before the average takes it in.")


def _detach_every_time(context: RepairContext) -> Iterator[Candidate]:
    """A second detach would leave the author's own, which runs only now and then, as dead code."""
    for (source, anchor), _ in context.evidence.carried_values():
        for later in source.following(anchor):
            if isinstance(later, ast.If) and not later.orelse and all(map(_detaches, later.body)):
                summary = f"Detach after every update, not only if {quote(source, later.test)}."
                yield _cut(edits_of(statements.unwrap(source, later)), summary)


def _detaches(statement: ast.stmt) -> bool:
    return any(called_name(each) in ("detach", "detach_") for each in ast.walk(statement))


def _detached(code: str, form: Form, members: tuple[str, ...] = _MEMBER_NAMES) -> str | None:
    """An expression for a value of the same form, without its graph."""
    if form == (Layer.TENSOR,):
        return f"{code}.detach()"
    inner = _detached(members[0], form[1:], members[1:]) if form and members else None
    if inner is None:
        return None
    if form[0] is Layer.DICT:
        return f"{{key: {inner} for key, {members[0]} in {code}.items()}}"
    loop = f"{inner} for {members[0]} in {code}"
    if form[0] is Layer.NAMED_TUPLE:
        return f"type({code})(*({loop}))"
    return f"tuple({loop})" if form[0] is Layer.TUPLE else f"[{loop}]"


def _in_its_form(variable: Variable) -> str | None:
    return _detached(variable.code, variable.form)


def _in_either_form(variable: Variable) -> str | None:
    """Code that detaches a state which is a tensor for one cell and a tuple for another."""
    if not variable.may_be_tensor_or_tuple:
        return None
    code = variable.code
    each = _detached(code, (Layer.TUPLE, Layer.TENSOR))
    return f"{each} if isinstance({code}, tuple) else {code}.detach()"


def _detach_between_updates(context: RepairContext) -> Iterator[Candidate]:
    places = list(context.evidence.carried_values())
    spellings = [_in_its_form, _in_either_form]
    # An option that no run took may pick the other kind of cell.
    if places and any(map(mixes_cells, context.evidence.sources())):
        spellings.reverse()
    for after, variables in places:
        if any(each.members_of for each in variables):
            yield from _detach_in_members(after, variables)
            continue
        for spell in spellings:
            values = dict.fromkeys((each.code, spell(each)) for each in variables)
            if all(value for _, value in values):
                edits = tuple(statements.insert_after(*after, f"{c} = {v}") for c, v in values)
                named = listed_codes(code for code, _ in values)
                is_once = context.hazard.retainer is Retainer.ONCE
                when = "right after it is computed" if is_once else "between updates"
                yield _cut(edits, f"Detach {named} {when}.")


def _detach_in_members(after: Statement, variables: Sequence[Variable]) -> Iterator[Candidate]:
    """Detach inside each member, as a key-value cache needs, which has no `detach` of its own."""
    source, members = after.source, next(each.members_of for each in variables if each.members_of)
    name = unused_name(source, after.node, "layer", "member")
    own = [each._replace(code=name + each.code) for each in variables if each.members_of == members]
    if all(each.code != name and _in_its_form(each) for each in own):
        rows = [(1, f"{each.code} = {_in_its_form(each)}") for each in own]
        edit = statements.nested_after(*after, [(0, f"for {name} in {members}:"), *rows])
        yield _cut(edits_of(edit), f"Detach what each of `{members}` holds between updates.")
