"""The repair for a tensor that numpy cannot take as it is."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from autofix import limits
from autofix.model.equivalence import Equivalence
from autofix.repair.candidates import Candidate, RepairContext, call_on, edits_of
from autofix.repair.evidence import Expression
from autofix.repair.idioms import called_name
from autofix.rewrite import statements
from autofix.rewrite.edits import replace
from autofix.syntax.source import FunctionNode, Source

_ON_A_TENSOR = {
    **{name: (name, ")") for name in ("exp", "log", "sqrt")},
    **{name: (name, ", {axis})") for name in ("sum", "mean")},
}
"""The torch function for each of numpy's, with what follows its first argument."""
_ON_A_LIST = {
    **dict.fromkeys(("array", "asarray"), ("stack", ")")),
    **{name: ("stack", f").{name}({{axis}})") for name in ("sum", "mean")},
    "stack": ("stack", ", {axis})"),
    "concatenate": ("cat", ", {axis})"),
}


def convert(context: RepairContext) -> Iterator[Candidate]:
    hazard = context.hazard
    located = hazard.written and context.locate(hazard.written[-1])
    is_method = bool(located and called_name(located[1]) == "numpy")
    is_norm = bool(hazard.saver)
    call = "item()" if is_norm else "detach()" if is_method else "detach().cpu()"
    # A mean of numbers is not known to equal the mean of the same values as tensors.
    tolerance = Equivalence.SAME_TRAINING if is_norm else Equivalence.SAME_IN_SIGHT
    holders = dict.fromkeys(context.evidence.held_before_conversion())
    # A shared logger is given plain numbers too, so its parameter must be left alone.
    chosen = [each for each in holders if is_method or not _is_parameter(*each)]
    places = dict.fromkeys(map(_before_move, chosen) if is_method else chosen)
    for each in list(places)[: limits.DETACH_PLACES]:
        edits, code = call_on(call, [each])
        yield Candidate(edits, f"Call `.{call}` on {code}.", "The values are the same.", tolerance)
    for cut in context.evidence.held_before_every_conversion():
        edits, code = call_on(call, map(_before_move, cut) if is_method else cut)
        yield Candidate(edits, f"Call `.{call}` on {code}.", "The values are the same.")
    if located and not is_norm and isinstance(located[1], ast.Call):
        yield from _in_torch(located[0], located[1], {each.node for each in holders})


def _before_move(holder: Expression) -> Expression:
    """The usual order is `.detach().cpu()`."""
    match holder.node:
        case ast.Call(ast.Attribute(tensor, "cpu"), []):
            return Expression(holder.source, tensor)
    return holder


def _in_torch(source: Source, call: ast.Call, tensors: set[ast.expr]) -> Iterator[Candidate]:
    """Where a loss is computed from the result, any detach would cut its gradient."""
    name = called_name(call)
    axis = [*call.args[1:], *(each.value for each in call.keywords)]
    if not call.args or len(axis) > 1 or any(each.arg != "axis" for each in call.keywords):
        return
    forms = _ON_A_TENSOR if call.args[0] in tensors else _ON_A_LIST
    if name not in forms or (axis and "{axis}" not in forms[name][1]):
        return
    function, imports = statements.torch_name(source, forms[name][0])
    dimension = "".join(map(source.segment, axis))
    rest = forms[name][1].format(axis=dimension).replace(", )", ")")
    code = f"{function}({source.segment(call.args[0])}{rest}"
    yield Candidate(
        edits_of(replace(source, call, code), imports),
        f"Use `{function}` instead of numpy's `{name}`.",
        "",
        Equivalence.SAME_LOSSES,
        "The result stays a tensor, and the loss trains what it was computed from.",
        needs_objection=True,
    )


def _is_parameter(source: Source, node: ast.expr) -> bool:
    functions = (n for n in source.ancestors(node) if isinstance(n, FunctionNode | ast.Lambda))
    function = next(functions, None)
    parts = ast.walk(function.args) if function else ()
    return any(getattr(part, "arg", "") == getattr(node, "id", None) for part in parts)
