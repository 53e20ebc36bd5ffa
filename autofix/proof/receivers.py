"""Whether what an edit calls `.clone()` or `.detach()` on is a tensor on every branch."""

from __future__ import annotations

import ast

from autofix.domain.tensors import Tensor
from autofix.domain.values import NONE
from autofix.index.mentions import last_name
from autofix.index.scopes import local_names, parameters, scope_of
from autofix.proof.callees import Callees
from autofix.proof.doubts import Doubts, code_at
from autofix.proof.holdings import Trait
from autofix.proof.ownership import CopyReport
from autofix.proof.sight import Sight
from autofix.proof.stores import assignments, is_from_torch
from autofix.syntax.source import Source


def receiver_doubts(callees: Callees, source: Source, call: ast.Call, report: CopyReport) -> Doubts:
    assert isinstance(call.func, ast.Attribute)
    sight = callees.sight
    receiver, user = call.func.value, source.parents[call]
    code, scope = code_at(source, receiver), scope_of(source, call)
    is_first = isinstance(user, ast.Call) and user.args[:1] == [call]
    is_optional = isinstance(user, (ast.Call, ast.keyword, ast.Tuple, ast.List)) and not is_first
    if isinstance(user, ast.Attribute) and user.attr not in ("real", "imag"):
        return  # the program calls a tensor's method on it already
    if Trait.NUMBER in report.traits and not _is_sliced(receiver):
        yield f"{code} may be a plain number"
    if is_optional and Trait.MISSING in report.traits:
        yield f"{code} may be None"
    if is_first and not report.users:
        return  # the first operand of a layer or an op is a tensor
    seen = sight.coverage.values.get(receiver, ())
    if not all(isinstance(each, Tensor) for each in seen):
        yield f"{code} is not always a tensor"
    is_sure = callees.trusts_runs or Trait.UNSURE not in report.traits
    if not (is_sure or _is_declared(sight, source, receiver, is_optional)):
        yield f"{code} may be no tensor"
    for origin in _origins(sight, source, receiver):
        for home, statement, value in assignments(sight, source, origin):
            seen = sight.coverage.values.get(value, ()) if value else ()
            is_tensor = all(getattr(v, "is_tensor", v is NONE and not is_optional) for v in seen)
            is_evident = value is not None and (_is_tensor(home, value, is_optional))
            has_run = value in sight.coverage.values if value else sight.coverage.has_run(statement)
            if not (is_tensor if has_run else is_evident):
                yield f"{code} may be no tensor after {code_at(home, statement)}"
    given = {each.arg: each for each in parameters(scope)}.get(getattr(receiver, "id", ""))
    if given is not None and "Tensor" not in last_name(given.annotation or given):
        for home, node in sight.unrun_callers(scope):
            yield f"{code_at(home, node)} may be given no tensor for `{given.arg}`"


def _is_declared(sight: Sight, source: Source, receiver: ast.expr, is_optional: bool) -> bool:
    """A parameter that is annotated as a tensor, or an attribute that is only ever given one."""
    found = list(assignments(sight, source, receiver))
    given = {each.arg: each for each in parameters(scope_of(source, receiver))}
    parameter = given.get(getattr(receiver, "id", ""))
    if parameter is not None and last_name(parameter.annotation or parameter) != "Tensor":
        return False
    is_layers = last_name(receiver) == "weight" and isinstance(receiver, ast.Attribute)
    is_known = bool(found or parameter or is_layers)
    return is_known and all(
        value and _is_tensor(home, value, is_optional) for home, _, value in found
    )


def _is_sliced(node: ast.expr) -> bool:
    return isinstance(node, ast.Subscript) and isinstance(node.slice, (ast.Tuple, ast.Slice))


def _origins(sight: Sight, source: Source, receiver: ast.expr) -> list[ast.expr]:
    """The attributes and tables that it is read from, directly or by way of a variable."""
    if isinstance(receiver, ast.Subscript) and not sight.is_always_tensor(receiver.value):
        return [receiver.value]
    if not isinstance(receiver, ast.Name):
        return [receiver]
    values = [each.value for each in assignments(sight, source, receiver)]
    is_local = receiver.id in local_names(source, scope_of(source, receiver))
    return [*([] if is_local else [receiver]), *(v for v in values if isinstance(v, ast.Attribute))]


def _is_tensor(source: Source, value: ast.expr, is_optional: bool) -> bool:
    if isinstance(value, ast.Constant):
        return value.value is None and not is_optional
    is_copy = isinstance(value, ast.Call) and last_name(value) in ("clone", "detach", "to", "cuda")
    return is_copy or is_from_torch(source, value)
