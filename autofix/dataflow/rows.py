"""Which loop gives a tensor as a row that it never gives again.

    for row in torch.stack(parts):
        row *= 2                      # no later round sees this write

The loop's iterator holds all of the rows, but is no holder of the one that it has given.
"""

from __future__ import annotations

from autofix.dataflow.calls import targets
from autofix.dataflow.containers import layer_name
from autofix.dataflow.escape import Escapes
from autofix.dataflow.instructions import Instruction, Label, Opcode
from autofix.dataflow.library import method_named, op_named
from autofix.dataflow.pointees import Pointee, PointeeKind
from autofix.dataflow.program import Program
from autofix.dataflow.region_analysis import RegionAnalysis
from autofix.dataflow.regions import FRESH
from autofix.dataflow.variables import definitions
from autofix.libraries import tables

_REARRANGES = (
    *("contiguous", "flatten", "movedim", "permute", "reshape", "squeeze", "t", "transpose"),
    *("unsqueeze", "view"),
)
"""The methods whose result has no element twice if their receiver has none. `expand` is not one."""


def passed_iterators(program: Program, variable: Instruction) -> set[Instruction]:
    """The iterable of the loop that has given the variable its value and moved past it, if any."""
    stores = definitions(variable.procedure).stores_of.get(variable, ())
    if len(stores) != 1 or (member := stores[0].operands[0]).opcode is not Opcode.ELEMENT:
        return set()
    if _is_round(member):
        iterable = rows = member.operands[0]
    elif _is_round(member.operands[0]):
        iterable = member.operands[0].operands[0]
        if (column := _column(program, iterable, member)) is None:
            return set()
        rows = column
    else:
        return set()
    return {iterable} if _has_rows_apart(program, rows, frozenset()) else set()


def _is_round(each: Instruction) -> bool:
    """Whether the instruction takes a loop's next item, and is no part of an unpacking."""
    return each.opcode is Opcode.ELEMENT and not each.labels


def _column(program: Program, call: Instruction, member: Instruction) -> Instruction | None:
    """The argument of `enumerate` or `zip` that the member comes from, if no other shares it."""
    if call.opcode is not Opcode.CALL or Label.SPREAD in call.labels:
        return None
    called = {each.name for each in targets(program, call, None)}
    if called == {"builtins.enumerate"} and member.key == 1:
        return call.argument(0)
    rows = call.argument(member.key) if isinstance(member.key, int) else None
    if called != {"builtins.zip"} or rows is None:
        return None
    state = RegionAnalysis(Escapes.of(program), call.procedure, call.operands[1:]).before(call)
    if state is None or any(each.kind not in FRESH for each in state.of(rows)):
        return None  # A caller may give the same tensor for two parameters.
    others = state.reachable(r for e in call.operands[1:] if e is not rows for r in state.of(e))
    return None if any(a.overlaps(b) for a in state.of(rows) for b in others) else rows


def _has_rows_apart(program: Program, value: Instruction, seen: frozenset[Instruction]) -> bool:
    """Whether the value is a tensor in which no two elements share their memory."""
    objects = program.points_to(value, None)
    return value in seen or (
        bool(objects) and all(_is_laid_out(program, each, seen | {value}) for each in objects)
    )


def _is_laid_out(program: Program, tensor: Pointee, seen: frozenset[Instruction]) -> bool:
    site = tensor.site
    if tensor.kind is not PointeeKind.TENSOR or site is None:
        return False
    if site.opcode is not Opcode.CALL:
        return site.opcode is Opcode.OPERATOR and site.name != "UAdd"
    called = list(targets(program, site, None))
    if site.name in _REARRANGES and all(each.kind is PointeeKind.MEMBER for each in called):
        return _has_rows_apart(program, site.operands[0], seen)
    results = (r for each in Escapes.of(program).applications(site) for r in each.summary.result)
    return all(_allocates(program, e) for e in called) and all(r.kind in FRESH for r in results)


def _allocates(program: Program, callee: Pointee) -> bool:
    """Whether the callee is a layer or an op of torch that chooses its result's strides."""
    if layer := layer_name(program, callee):
        return tables.layer(layer) is not None
    is_method = callee.kind is PointeeKind.MEMBER
    spec = method_named(callee.name) if is_method else op_named(callee.name)
    return spec is not None and "strided" not in spec.name
