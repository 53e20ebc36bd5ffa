"""What one instruction shows of its result's dtype: the op or layer, and its arguments."""

from __future__ import annotations

from autofix.dataflow.calls import targets
from autofix.dataflow.casts import (
    REDUCTIONS,
    SMALL_INTEGERS,
)
from autofix.dataflow.containers import items, layer_name
from autofix.dataflow.instructions import Instruction, Opcode
from autofix.dataflow.library import op_named, tensor_method
from autofix.dataflow.pointees import (
    TENSORS,
    CallContext,
    Placed,
    Pointee,
    PointeeKind,
)
from autofix.dataflow.program import Program
from autofix.libraries.tables import Spec

_TAKES_OTHERS_DTYPE = ("type_as", "to", "type")


def op_called(program: Program, call: Instruction, context: CallContext | None) -> Spec | None:
    """The table's entry for the torch function or tensor method that the call runs."""
    for target in targets(program, call, context):
        if target.kind is PointeeKind.IMPORTED:
            return op_named(target.name)
        owner = target.parent if target.kind is PointeeKind.MEMBER else None
        if owner and (spec := tensor_method(call, owner)):
            return spec
    return None


def layers_called(program: Program, call: Instruction, context: CallContext | None) -> list[str]:
    """The names of the layers that the call may run, if it can run nothing else."""
    names = [layer_name(program, each) for each in targets(program, call, context)]
    return names if all(names) else []


def op_operands(
    program: Program, call: Instruction, context: CallContext | None
) -> tuple[Instruction, ...]:
    """An op's inputs, which include a method's tensor but not a function itself."""
    called = targets(program, call, context)
    is_function = any(each.kind is PointeeKind.IMPORTED for each in called)
    return call.operands[1:] if is_function else call.operands


def dtype_argument(program: Program, call: Instruction) -> Instruction | None:
    """The argument that sets the result's dtype, as in `dtype=d` or `.to(other)`."""
    if found := call.argument(-1, "dtype"):
        return found
    if call.name not in _TAKES_OTHERS_DTYPE:
        return None
    others = (value for label, value in call.arguments if label not in ("device", "non_blocking"))
    return next(
        (each for each in others if call.name != "to" or not _is_device(program, each)), None
    )


def _is_device(program: Program, value: Instruction) -> bool:
    objects = program.points_to(value, None)
    is_dtype = any(each.kind is PointeeKind.IMPORTED or each.kind in TENSORS for each in objects)
    return value.name == "device" or not (is_dtype or value.name == "dtype")


def makes_small_integers(program: Program, call: Instruction) -> bool:
    dtype = dtype_argument(program, call)
    named = program.points_to(dtype, None) if dtype else ()
    names = [call.name, *(each.name.rpartition(".")[2] for each in named)]
    return any(name in SMALL_INTEGERS for name in names)


def drops_dimensions(program: Program, value: Instruction) -> bool:
    if value.opcode is Opcode.ITEM:
        return isinstance(value.key, int) and is_tensor_like(program, value.operands[0])
    spec = op_called(program, value, None) if value.opcode is Opcode.CALL else None
    return spec is not None and (spec.stem in REDUCTIONS or "reduction" in spec.params)


def is_tensor_like(program: Program, value: Instruction) -> bool:
    objects = program.points_to(value, None)
    return not any(each.kind is PointeeKind.CONTAINER for each in objects) and (
        all(each.kind in TENSORS for each in objects) or value.users[0].opcode is Opcode.AUGMENT
    )


def data_in(program: Program, value: Placed) -> list[Pointee]:
    """The objects that a value may be, with nested lists replaced by their members."""
    found = list(program.points_to(*value))
    for _ in range(3):
        lists = [each for each in found if each.kind is PointeeKind.CONTAINER]
        found = [each for each in found if each not in lists]
        found += items(program, lists)
    return found
