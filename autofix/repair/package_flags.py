"""Repairs for an in-place layer that an installed package has built, made where it is built."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from autofix.repair.candidates import Candidate, RepairContext, edits_of, quote
from autofix.repair.idioms import is_repeatable, unused_name
from autofix.rewrite import statements
from autofix.rewrite.edits import replace

_SAME_LAYERS = "The layers compute the same values, in new tensors."


def clear_option(context: RepairContext) -> Iterator[Candidate]:
    """A package may take the flag under a name of its own, or in a dictionary."""
    source, call = context.locate(context.hazard.blame) or (None, None)
    for node in ast.walk(call) if call and context.hazard.written_in else ():
        options = [(node.arg, node.value)] if isinstance(node, ast.keyword) else []
        if isinstance(node, ast.Dict):
            options = [
                (getattr(k, "value", ""), v) for k, v in zip(node.keys, node.values, strict=True)
            ]
        for name, value in options:
            is_flag = "inplace" in str(name).replace("_", "")
            if source and is_flag and isinstance(value, ast.Constant) and value.value is True:
                edits = (replace(source, value, "False"),)
                yield Candidate(edits, f"Turn off the option `{name}`.", _SAME_LAYERS)


def clear_after_building(context: RepairContext) -> Iterator[Candidate]:
    hazard = context.hazard
    source, call = context.locate(hazard.blame) or (None, None)
    if not (source and call and hazard.written_in) or hazard.blame in (
        *hazard.written,
        *hazard.saved,
    ):
        return
    match statement := source.statement(call):
        case ast.Assign([network]) if is_repeatable(network):
            name = unused_name(source, statement, "layer", "module")
            lines = (
                f"for {name} in {source.segment(network)}.modules():",
                f'if hasattr({name}, "inplace"):',
                f"{name}.inplace = False",
            )
            summary = f"Make the layers of {quote(source, network)} compute out of place."
            edits = edits_of(statements.nested_after(source, statement, list(enumerate(lines))))
            yield Candidate(edits, summary, _SAME_LAYERS)
