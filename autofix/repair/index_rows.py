"""The repair for a loop that writes to the rows of the tensor that it runs over."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from autofix.repair.candidates import Candidate, RepairContext
from autofix.repair.idioms import loop_bindings, unused_name
from autofix.rewrite import statements
from autofix.rewrite.edits import replace


def index_instead_of_iterating(context: RepairContext) -> Iterator[Candidate]:
    """Iteration gives views that may not be written; indexing gives the same ones, writable."""
    source, loop = context.evidence.iterating_loop() or (None, None)
    if source is None or not isinstance(loop, ast.For):
        return
    index = unused_name(source, loop, "i", "index", "position", "row_index")
    for row, rows in loop_bindings(loop.target, loop.iter):
        name = source.segment(rows)
        edits = (
            replace(source, row, index),
            replace(source, rows, f"range(len({name}))"),
            statements.insert_before(source, loop.body[0], f"{row.id} = {name}[{index}]"),
        )
        reason = "The same parts are written, through views that autograd can follow."
        yield Candidate(edits, f"Index `{name}` instead of iterating over it.", reason)
