"""Which networks the program may freeze as a whole.

    net.requires_grad_(epoch < 6)         # freezes `net`
    for p in net.stem.parameters():
        p.requires_grad = False           # freezes `net.stem`, and leaves the rest of `net`

A freeze that its own block undoes holds only for the statements in between.
"""

from __future__ import annotations

import ast
from collections.abc import Collection, Iterator
from typing import NamedTuple

from autofix.dataflow.groups import holders_of_weights, owners_of
from autofix.dataflow.instructions import Instruction, Opcode
from autofix.dataflow.pointees import Pointee, PointeeKind, may_be_same
from autofix.dataflow.program import Program


class _Switch(NamedTuple):
    instruction: Instruction
    owners: frozenset[Pointee]
    is_thaw: bool


def freezes_of_all(
    program: Program, owners: Collection[Pointee], backward: Instruction
) -> Iterator[Instruction]:
    """The freezes that together may leave these networks no weight to train in the pass."""
    switches = program.remembered("switches", lambda: list(_switches(program)))
    freezes = [
        each for each in switches if not each.is_thaw and not _is_undone(each, switches, backward)
    ]
    needed = holders_of_weights(program, owners) if freezes else []
    frozen = {each: holders_of_weights(program, each.owners) for each in freezes}
    causes = [
        next((each for each in freezes if any(may_be_same(part, e) for e in frozen[each])), None)
        for part in needed
    ]
    if all(causes):
        yield from (each.instruction for each in filter(None, causes))


def _switches(program: Program) -> Iterator[_Switch]:
    stores = program.named("requires_grad", Opcode.SET_ATTRIBUTE)
    for each in (*stores, *program.calls_of("requires_grad_")):
        target = each.operands[0]
        # The owner of `layer.weight` is the whole layer, though only that one weight is switched.
        is_one_weight = target.opcode is Opcode.ATTRIBUTE and target.name in ("weight", "bias")
        if is_one_weight or _picks_weights(each):
            continue
        objects = program.points_to(target, None)
        whole = (e for e in objects if e.kind not in (PointeeKind.TENSOR, PointeeKind.LEAF))
        is_thaw = all(flag.literal is True for flag in each.operands[1:])
        yield _Switch(each, owners_of(program, whole), is_thaw)


def _picks_weights(switch: Instruction) -> bool:
    """Whether a test inside the loop over the parameters lets only some of them through."""
    outer = switch.procedure.source.parents[switch.statement]
    loop = switch.procedure.source.parents.get(outer)
    if not (isinstance(outer, ast.If) and isinstance(loop, ast.For)):
        return False
    members = {each.id for each in ast.walk(loop.target) if isinstance(each, ast.Name)}
    is_tested = any(getattr(each, "id", None) in members for each in ast.walk(outer.test))
    return is_tested and "parameters" in ast.unparse(loop.iter)


def _is_undone(freeze: _Switch, switches: list[_Switch], backward: Instruction) -> bool:
    """Whether the same function always thaws it again, with no way to the pass in between."""
    order = freeze.instruction.procedure.instructions
    start = order.index(freeze.instruction)
    for thaw in switches:
        own = thaw.instruction
        is_match = thaw.is_thaw and thaw.owners == freeze.owners and own in order[start:]
        if is_match and len(own.guards) <= len(freeze.instruction.guards):
            is_same_function = own.procedure is backward.procedure
            return is_same_function and backward not in order[start : order.index(own)]
    return False
