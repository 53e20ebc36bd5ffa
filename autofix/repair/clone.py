"""Repairs that give the write, or the save, a copy of its own."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from itertools import islice

from autofix import limits
from autofix.repair.candidates import Candidate, RepairContext, call_on
from autofix.repair.evidence import Alias
from autofix.repair.idioms import is_operand, is_repeatable, is_write_syntax, written_by
from autofix.rewrite import statements

_WRITES_COPY = "The write goes to a copy, and everything after it reads that copy."
_SAVES_COPY = "The backward pass gets a copy, which the later write leaves alone."
_KEEPS_ORIGINAL = "The backward pass keeps the original, and the program goes on with the copy."


def before_write(context: RepairContext, *, attributes: bool = False) -> Iterator[Candidate]:
    """Rebinding an attribute is seen by all who hold its object, so that is asked for apart."""
    found = {
        candidate.edits: candidate
        for alias in context.evidence.held_before_write()
        for candidate in _clones(context, alias, attributes)
    }
    yield from islice(found.values(), limits.CLONE_PLACES)


def _clones(context: RepairContext, alias: Alias, attributes: bool) -> Iterator[Candidate]:
    source, node = alias.expression
    is_attribute = isinstance(node, ast.Attribute) and node.attr != "data" and is_repeatable(node)
    if is_attribute if attributes else alias.is_local:
        name, anchor = source.segment(node), source.statement(node)
        if isinstance(outer := source.parents[anchor], ast.Try) and outer.body[0] is anchor:
            anchor = outer  # a handler may well repeat the write
        edit = statements.insert_before(source, anchor, f"{name} = {name}.clone()")
        summary = f"Clone `{name}` before it is written."
        yield Candidate((edit,), summary, _WRITES_COPY)
    elif not attributes and is_operand(source, node) and not _would_lose_write(context, node):
        edits, code = call_on("clone()", [alias.expression])
        yield Candidate(edits, f"Clone {code} before it is written.", _WRITES_COPY)


def _would_lose_write(context: RepairContext, node: ast.expr) -> bool:
    """As in `self.x.clone()[0].add_(1)`, where nothing holds the copy."""
    located = context.hazard.written and context.locate(context.hazard.written[-1])
    if not located:
        return False
    source, write = located
    is_value_used = isinstance(write, ast.Call) and is_operand(source, write)
    return not is_value_used and is_write_syntax(write) and written_by(write) is node


def at_save(context: RepairContext) -> Iterator[Candidate]:
    if context.hazard.saved_result:
        return
    for operand in islice(dict.fromkeys(context.evidence.held_at_save()), limits.CLONE_PLACES):
        edits, code = call_on("clone()", [operand])
        yield Candidate(edits, f"Clone {code} where it is saved.", _SAVES_COPY)
    edits, _ = call_on("clone()", context.evidence.held_at_every_save())
    yield Candidate(edits, "Clone the tensor wherever it is saved.", _SAVES_COPY)


def result(context: RepairContext) -> Iterator[Candidate]:
    """Clone a saved result where it is made, which keeps every alias that the program has."""
    if not context.hazard.saved_result:
        return
    for made in context.evidence.made_result():
        if is_operand(*made):
            edits, code = call_on("clone()", [made])
            yield Candidate(edits, f"Clone the result of {code}.", _KEEPS_ORIGINAL)
