"""The matrix products, which refuse factors of two dtypes and so tie each to the other.

degree = adjacency.sum(1)
mixed = torch.matmul(adjacency, hidden)     # `adjacency` has the dtype of `hidden`, or this raises
"""

from __future__ import annotations

from collections.abc import Iterator

from autofix.dataflow.calls import targets
from autofix.dataflow.instructions import Instruction, Opcode
from autofix.dataflow.pointees import TENSORS, CallContext, PointeeKind
from autofix.dataflow.program import Program
from autofix.dataflow.variables import definitions, shared_names

_PRODUCTS = ("bmm", "matmul", "mm", "spmm")


def factors(
    program: Program, product: Instruction, context: CallContext | None
) -> tuple[Instruction, ...]:
    """The two factors, if the instruction is a product of torch's. Those of numpy promote."""
    if product.opcode is Opcode.OPERATOR and product.name == "MatMult":
        objects = (each for one in product.operands for each in program.points_to(one, context))
        return product.operands if all(each.kind in TENSORS for each in objects) else ()
    if product.opcode is not Opcode.CALL or product.name not in _PRODUCTS:
        return ()
    called = list(targets(program, product, context))
    if all(each.kind is PointeeKind.IMPORTED and each.name.startswith("torch.") for each in called):
        return product.operands[1:] if product.labels == (0, 1) else ()
    is_method = all(e.kind is PointeeKind.MEMBER and e.root.kind in TENSORS for e in called)
    return product.operands if is_method and product.labels == (0,) else ()


def other_factors(
    program: Program, variable: Instruction, context: CallContext | None
) -> Iterator[Instruction]:
    """What the variable's value is multiplied with, in the same run of statements."""
    procedure = variable.procedure
    if variable.opcode is not Opcode.LOAD or variable.name in shared_names(procedure):
        return
    instructions = variable.block.instructions
    for load in procedure.loads[variable.name]:
        if load.block is not variable.block or load not in definitions(procedure).stores_of:
            continue
        for product in (each for each in load.users if each.block is load.block):
            pair = factors(program, product, context)
            if load in pair:
                start, end = sorted(map(instructions.index, (load, variable)))
                if not any(_may_retype(each, load.name) for each in instructions[start:end]):
                    yield from (each for each in pair if each is not load)


def _may_retype(each: Instruction, variable: str) -> bool:
    is_rebound = each.opcode is Opcode.STORE and each.name == variable
    return is_rebound or (each.opcode is Opcode.SET_ATTRIBUTE and each.name == "data")
