"""Repairs for a graph that outlives its update: cut it at the boundary, or drop it."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from operator import is_

from autofix import limits
from autofix.analysis.lifetimes import Lifetime
from autofix.analysis.locations import StackEntry, stack_entries
from autofix.domain.tensors import Tensor, Unknown
from autofix.domain.trace import Read, Store
from autofix.domain.values import Dict, Frame, Instance, Seq, Value
from autofix.interpreter.machine import Machine
from autofix.model.equivalence import Equivalence
from autofix.model.hazards import Retainer
from autofix.repair.candidates import Candidate, RepairContext
from autofix.repair.detaching import UNUSED, can_detach, detach_all
from autofix.repair.naming import expression_for
from autofix.repair.recomputing import compute_where_used
from autofix.repair.updates import block_around
from autofix.rewrite import statements
from autofix.rewrite.edits import Edit

_TRUNCATES = "The values are kept, but gradients stop at the boundary between updates."


def repairs_for_outlived(context: RepairContext) -> Iterator[Candidate]:
    """First whatever leaves an update's own gradients alone, and only then what does not."""
    life, replay = context.diagnosis and context.diagnosis.lifetime, context.replay
    if not life or replay is None:
        return
    cuts = [
        *_detach_on_the_way_in(context, life, nearby=True),
        *_detach_between_updates(replay.machine, life),
        *_detach_on_the_way_in(context, life, nearby=False),
    ]
    yield from cuts
    yield from _empty_list(context, replay.machine, life)
    yield from compute_where_used(context, life, if_only_path=True)
    change = "The stored values become constants: no gradient flows back into what computed them."
    yield from (replace(cut, tolerance=Equivalence.SAME_LOSSES, change=change) for cut in cuts)
    yield from compute_where_used(context, life, if_only_path=False)


def _cut(edits: tuple[Edit, ...], summary: str) -> Candidate:
    return Candidate(edits, summary, UNUSED, Equivalence.SAME_FIRST_UPDATE, _TRUNCATES)


def _detach_on_the_way_in(
    context: RepairContext, life: Lifetime, *, nearby: bool
) -> Iterator[Candidate]:
    tainted = context.tainted
    reads = [r for r in reversed(context.trace.reads) if r.node in tainted and can_detach(r)]
    ways: list[list[Read]] = []
    for store in life.retainers:
        statements_ = {(f, f.source.statement(node)) for f, node in stack_entries(store.point)}
        before = [read for read in reads if read.point.time < store.point.time]
        held = [read for read in before if read.node in store.nodes]
        inside = [
            read
            for read in before[: limits.READS_IN_A_STORE]
            if (read.point.frame.host, read.point.frame.source.statement(read.point.node))
            in statements_
        ]
        if nearby:
            # A tuple is stored whole, and each of its members needs a detach of its own.
            members = {
                r.node: r
                for r in reversed(inside)
                if r.node in store.nodes and r.node in life.crossing
            }
            if len(members) > 1:
                ways += [[read] for read in members.values()]
                continue
        chosen = inside if nearby and isinstance(store.value, Tensor) else held
        chosen = [read for read in chosen if read in inside] if nearby else chosen or before
        ways.append(list({read.point.node: read for read in chosen}.values()))
    for choice in range(
        min(limits.DETACH_PLACES, max(map(len, ways), default=0)) if all(ways) else 0
    ):
        edits, codes = detach_all([each[min(choice, len(each) - 1)] for each in ways])
        yield _cut(edits, f"Detach {codes} on the way in.")


def _detached(code: str, value: Value, names: tuple[str, ...] = ("part", "item")) -> str | None:
    """An expression for a copy of the value, of the same shape, without its graph."""
    if isinstance(value, Tensor):
        return f"{code}.detach()" if value.is_tensor else None
    if isinstance(value, Instance):
        has_method = any("detach" in {**cls.members, **cls.pending} for cls in value.cls.mro)
        return f"{code}.detach()" if has_method else None
    members = (
        value.items
        if isinstance(value, Seq)
        else value.members()
        if isinstance(value, Dict)
        else []
    )
    forms = {_detached(names[0], member, names[1:]) for member in members} if names else set()
    inner = forms.pop() if len(forms) == 1 else None
    if inner is None:
        return None
    if isinstance(value, Dict):
        return f"{{key: {inner} for key, {names[0]} in {code}.items()}}"
    assert isinstance(value, Seq)
    loop = f"{inner} for {names[0]} in {code}"
    if value.fields:
        return f"type({code})(*({loop}))"
    return f"tuple({loop})" if value.kind == "tuple" else f"[{loop}]"


def _either_form(code: str, value: Value) -> str | None:
    """For a state that is a tensor for one kind of cell and a tuple for another."""
    is_flat = isinstance(value, Seq) and value.kind == "tuple" and _detached(code, value, ("part",))
    if not (is_flat or isinstance(value, Tensor)) or (
        isinstance(value, Unknown) and value.attributes
    ):
        return None
    each = f"tuple(part.detach() for part in {code})"
    return f"{each} if isinstance({code}, tuple) else {code}.detach()"


def _spelling(store: Store, frame: Frame) -> str | None:
    """How a function can refer to the place that the store fills."""
    target, home = store.point.node, store.point.frame.host
    if frame is home:
        return home.source.segment(target)
    owner = expression_for(frame, lambda value: value is store.owner) if store.owner else None
    if owner and isinstance(target, ast.Attribute):
        return f"{owner}.{target.attr}"
    if owner and isinstance(target, ast.Subscript) and isinstance(target.slice, ast.Constant):
        return f"{owner}[{home.source.segment(target.slice)}]"
    return None


def _after_update(m: Machine, life: Lifetime) -> Iterator[tuple[Frame, ast.stmt]]:
    for frame, node in reversed(stack_entries(life.boundary.previous.point)):
        statement = frame.source.statement(node)
        block = block_around(m, frame, statement)
        ending = block.statements[block.ends_of_update(block.statements.index(statement))[0]]
        if not isinstance(ending, ast.Return):
            yield frame, ending


def _after_store(life: Lifetime) -> Iterator[tuple[Frame, ast.stmt]]:
    stack: list[StackEntry] = stack_entries(life.retainers[0].point)
    for frame, node in reversed(stack):
        for statement in frame.source.ancestors(node):
            if isinstance(statement, ast.Assign | ast.Expr | ast.AugAssign | ast.For | ast.If):
                yield frame, statement
            if isinstance(statement, ast.For | ast.FunctionDef):
                break


def _detach_between_updates(m: Machine, life: Lifetime) -> Iterator[Candidate]:
    if not life.retainers or life.kind is not Retainer.STATE:
        return
    texts = [source.text for source in set(m.log.functions.values()) if not source.is_model]
    # An option that no run took may pick the other kind of cell, whose state has another shape.
    has_both = any("nn.LSTM" in text and ("nn.GRU" in text or "nn.RNN" in text) for text in texts)
    for frame, anchor in [
        *_after_update(m, life),
        *list(_after_store(life))[: limits.DETACH_PLACES],
    ]:
        codes = [_spelling(store, frame) for store in life.retainers]
        for form in (_either_form, _detached) if has_both else (_detached, _either_form):
            values = [
                code and form(code, s.value) for code, s in zip(codes, life.retainers, strict=True)
            ]
            if all(values):
                lines = dict.fromkeys(
                    f"{code} = {v}" for code, v in zip(codes, values, strict=True)
                )
                edits = tuple(statements.insert_after(frame.source, anchor, line) for line in lines)
                named = " and ".join(f"`{code}`" for code in dict.fromkeys(codes))
                yield _cut(edits, f"Detach {named} between updates.")


def _empty_list(context: RepairContext, m: Machine, life: Lifetime) -> Iterator[Candidate]:
    """A list that is consumed whole by each update, and refilled, was meant to start empty."""
    lists = {store.owner for store in life.retainers}
    refilled = {
        store.owner for store in context.trace.stores if store.point.time > life.boundary.time
    }
    if not lists or not all(
        isinstance(each, Seq) and not each.sampled and each in refilled for each in lists
    ):
        return
    for frame, anchor in _after_update(m, life):
        codes = [expression_for(frame, partial(is_, each)) for each in _with_siblings(frame, lists)]
        if all(codes):
            edits = tuple(
                statements.insert_after(frame.source, anchor, f"{code}.clear()") for code in codes
            )
            summary = f"Empty {' and '.join(f'`{code}`' for code in codes)} after each update."
            change = "Each update then uses only what was stored since the one before."
            yield Candidate(edits, summary, UNUSED, Equivalence.SAME_FIRST_UPDATE, change)


def _with_siblings(frame: Frame, lists: set[Value | None]) -> list[Value]:
    """Lists on one object that grow in step, such as log-probabilities and rewards."""
    found: dict[Value, None] = {}

    def note(value: Value) -> bool:
        own = [each for each in getattr(value, "attributes", {}).values() if isinstance(each, Seq)]
        lengths = {len(each.items) for each in own if each in lists}
        if isinstance(value, Instance):
            found.update(
                (each, None) for each in own if len(each.items) in lengths and not each.exact
            )
        return False

    expression_for(frame, note)
    return list({**dict.fromkeys(each for each in lists if each), **found})
