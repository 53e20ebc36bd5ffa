"""The repair for a tensor that numpy cannot take as it is."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from autofix import limits
from autofix.repair.candidates import Candidate, RepairContext, call_on
from autofix.repair.idioms import called_name
from autofix.syntax.source import FunctionNode, Source


def convert(context: RepairContext) -> Iterator[Candidate]:
    hazard = context.hazard
    located = hazard.written and context.locate(hazard.written[-1])
    is_method = bool(located and called_name(located[1]) == "numpy")
    is_norm = bool(hazard.saver)
    call = "item()" if is_norm else "detach()" if is_method else "detach().cpu()"
    holders = dict.fromkeys(context.evidence.held_before_conversion())
    # A shared logger is given plain numbers too, so its parameter must be left alone.
    chosen = [each for each in holders if is_method or not _is_parameter(*each)]
    for each in chosen[: limits.DETACH_PLACES]:
        if not (is_method and called_name(each.node) == "cpu"):
            edits, code = call_on(call, [each])
            yield Candidate(edits, f"Call `.{call}` on {code}.", "The values are the same.")


def _is_parameter(source: Source, node: ast.expr) -> bool:
    functions = (n for n in source.ancestors(node) if isinstance(n, FunctionNode | ast.Lambda))
    function = next(functions, None)
    parts = ast.walk(function.args) if function else ()
    return any(getattr(part, "arg", "") == getattr(node, "id", None) for part in parts)
