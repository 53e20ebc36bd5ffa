"""Repairs that turn gradients off for a statement that needs none."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from autofix.index.sites import lists_weights
from autofix.model.hazards import HazardKind
from autofix.repair.candidates import Candidate, RepairContext, edits_of, quote
from autofix.repair.detach import UNUSED
from autofix.rewrite import statements


def around_write(context: RepairContext) -> Iterator[Candidate]:
    located = context.locate(context.hazard.blame)
    if located is None:
        return
    source, first = located[0], located[0].statement(located[1])
    refused = {
        each.blame.statement_line
        for each in context.evidence.other_hazards()
        if each.kind is HazardKind.LEAF_WRITE and each.blame.path == source.path
    }
    siblings = source.block(first)
    writes = [first]
    for statement in siblings[siblings.index(first) + 1 :]:
        if source.origin(statement.lineno) not in refused:
            break
        writes.append(statement)
    name, imports = statements.torch_name(source, "no_grad")
    reason = "The write changes the tensor's values, and was never part of a loss."
    loop = source.parents[first]
    choices: list[list[ast.stmt]] = [writes, writes[:1]]
    if isinstance(loop, ast.For) and loop.body == writes and lists_weights(loop.iter):
        choices.insert(0, [loop])
    for chosen in choices:
        edits = edits_of(statements.wrap_in(source, chosen, f"with {name}():"), imports)
        yield Candidate(edits, f"Put the write inside `with {name}():`.", reason)


def around_forward(context: RepairContext) -> Iterator[Candidate]:
    """Put an unused forward pass under `no_grad`, which works even if its result is no tensor."""
    if forward := context.evidence.unused_forward():
        source, statement = forward
        name, imports = statements.torch_name(source, "no_grad")
        edits = edits_of(statements.wrap_in(source, [statement], f"with {name}():"), imports)
        subject = quote(source, getattr(statement, "value", statement))
        yield Candidate(edits, f"Run {subject} under `{name}()`.", UNUSED)
