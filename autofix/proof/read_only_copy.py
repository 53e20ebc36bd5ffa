"""Read-only copy: a clone changes nothing if the copy is read at once, and never written or kept.

    y = net(x.clone())        # exact, as `net` neither writes, keeps nor returns its input
    x += 1

Whatever is cloned must also be a tensor on every path, or `.clone()` would raise.
"""

from __future__ import annotations

import ast

from autofix.dataflow.calls import targets
from autofix.dataflow.containers import layer_name
from autofix.dataflow.escape import Escapes
from autofix.dataflow.fields import is_data
from autofix.dataflow.instructions import Instruction, Opcode
from autofix.dataflow.library import method_named, op_named
from autofix.dataflow.pointees import TENSORS, UNSEEN, PointeeKind
from autofix.dataflow.program import Program
from autofix.dataflow.region_analysis import indexes_a_tensor
from autofix.dataflow.variables import definitions
from autofix.index.mentions import last_name
from autofix.libraries import op_traits
from autofix.proof.doubts import Doubts, code_of


def is_only_read(program: Program, value: Instruction, *, may_write: bool = False) -> bool:
    """Whether the value and its views are gone by the end of their statement, and were only read.

    A call that writes to anything else may write to the original, which the copy would not show.
    """
    for user in value.users:
        is_passed_on = (
            user.opcode in (Opcode.ITEM, Opcode.ATTRIBUTE, Opcode.BUILD)
            and user.name not in op_traits.METADATA
        )
        if user.opcode is Opcode.CALL:
            for applied in Escapes.of(program).applications(user):
                summary = applied.summary
                if value in applied.operands_in(summary.kept) or (
                    summary.written and not may_write
                ):
                    return False
                if value in applied.passed_on() and any(
                    each.kind.name == "ARGUMENT" for each in summary.members
                ):
                    return False
                is_passed_on |= value in applied.passed_on()
        elif user.opcode in (Opcode.AUGMENT, Opcode.SET_ITEM):
            is_target = user.operands[0] is value
            is_stored = (
                user.opcode is Opcode.SET_ITEM
                and user.operands[1] is value
                and not _is_tensor_item(program, user)
            )
            if (is_target and not may_write) or is_stored:
                return False
        elif user.opcode is Opcode.SET_ATTRIBUTE and may_write and user.name == _field_read(value):
            continue
        elif user.opcode not in (
            Opcode.ITEM,
            Opcode.ATTRIBUTE,
            Opcode.BUILD,
            Opcode.OPERATOR,
            Opcode.TEST,
        ):
            return False
        if user.opcode is Opcode.ITEM and user.operands[0] is not value:
            continue
        if user.opcode is Opcode.OPERATOR and value.opcode is Opcode.BUILD:
            is_passed_on = True
        if is_passed_on and not is_only_read(program, user, may_write=may_write):
            return False
    return True


def _field_read(value: Instruction) -> str:
    while value.opcode is Opcode.CALL:
        value = value.operands[0]
    return value.name if value.opcode is Opcode.ATTRIBUTE else ""


def _is_tensor_item(program: Program, store: Instruction) -> bool:
    return indexes_a_tensor(program, store) or all(
        e.kind in TENSORS for e in program.points_to(store.operands[0], None)
    )


def tensor_doubts(program: Program, value: Instruction) -> Doubts:
    """Whether a tensor's method can be called on the value wherever the program gets to it."""
    if any(_needs_tensor(program, value, user) for user in value.users):
        return
    objects = program.points_to(value, None)
    is_written = any(_is_written(value, user) for user in value.users)
    known = (e for e in objects if e.kind not in TENSORS | UNSEEN or is_data(e))
    if (
        other := next(
            (
                e
                for e in known
                if e.kind is not PointeeKind.NONE or not (is_written or _is_guarded(value))
            ),
            None,
        )
    ) is not None:
        origin = f", if it comes from {code_of(other.site)}" if other.site else ""
        yield f"{code_of(value)} may be no tensor{origin}"
    unknown = {
        each.root.site for each in objects if each.kind in UNSEEN and each.name != "operator"
    }
    is_mixed = len(unknown) > 1 or (unknown and any(each.kind in TENSORS for each in objects))
    if is_mixed and not _is_used_as_tensor(program, value):
        yield f"{code_of(value)} may be no tensor"


def _is_written(value: Instruction, user: Instruction) -> bool:
    return (
        user.operands[0] is value
        and user.opcode
        in (Opcode.AUGMENT, Opcode.SET_ITEM, Opcode.ITEM, Opcode.OPERATOR, Opcode.ATTRIBUTE)
        or user.opcode is Opcode.OPERATOR
        or (user.opcode is Opcode.CALL and user.operands[0] is value)
    )


def _is_guarded(value: Instruction) -> bool:
    """Whether an `if` around the value asks whether it is None."""
    text = ast.unparse(value.node)
    tests = (
        each.test
        for each in value.procedure.source.ancestors(value.node)
        if isinstance(each, ast.If | ast.IfExp)
    )
    return any(f"{text} is " in ast.unparse(each) for each in tests)


def _needs_tensor(program: Program, value: Instruction, user: Instruction) -> bool:
    """Whether the user raises for anything but a tensor."""
    if user.opcode is not Opcode.CALL:
        return False
    if user.operands[0] is value:
        is_shared = user.name in op_traits.SHARED_WITH_NUMPY or user.name in (
            "add",
            "size",
            "to",
            "cuda",
            "cpu",
            "float",
            "type",
            "item",
            "tolist",
        )
        return not is_shared and bool(user.name) and method_named(user.name) is not None
    called = targets(program, user, None)
    specs = (
        layer_name(program, e)
        or (
            e.kind is PointeeKind.IMPORTED
            and (s := op_named(e.name))
            and s.saves
            and s.params[:1] == ["input"]
        )
        for e in called
    )
    return user.argument(0) is value and all(specs)


def _is_used_as_tensor(program: Program, value: Instruction) -> bool:
    """Whether the same variable is annotated as a tensor, or used as one on the way here."""
    chains = definitions(value.procedure).stores_of
    stores = chains.get(value)
    if not stores:
        return False
    if all(
        "Tensor" in last_name(getattr(each.node, "annotation", None) or each.node)
        for each in stores
        if isinstance(each.node, ast.arg)
    ) and all(isinstance(each.node, ast.arg) for each in stores):
        return True
    same = (
        e
        for e in value.procedure.loads[value.name]
        if chains.get(e) == stores and e.guards == value.guards[: len(e.guards)]
    )
    return any(_needs_tensor(program, each, user) for each in same for user in each.users)
