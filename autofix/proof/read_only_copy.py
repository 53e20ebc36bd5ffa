"""Read-only copy: a clone changes nothing if the copy is read at once, and never written or kept.

    y = net(x.clone())        # exact, as `net` neither writes, keeps nor returns its input
    x += 1

Whatever is cloned must also be a tensor on every path, or `.clone()` would raise.
"""

from __future__ import annotations

import ast

from autofix.dataflow.calls import targets
from autofix.dataflow.containers import layer_name
from autofix.dataflow.effects import effects_of
from autofix.dataflow.escape import Escapes
from autofix.dataflow.fields import is_data
from autofix.dataflow.instructions import Instruction, Opcode
from autofix.dataflow.library import method_named, op_named
from autofix.dataflow.pointees import TENSORS, UNSEEN, Pointee, PointeeKind
from autofix.dataflow.program import Program
from autofix.dataflow.region_analysis import indexes_a_tensor
from autofix.dataflow.regions import RegionKind
from autofix.dataflow.side_effects import Aspect
from autofix.dataflow.variables import definitions, shared_names
from autofix.index.mentions import last_name
from autofix.libraries import op_traits
from autofix.proof.doubts import Doubts, code_of, doubt
from autofix.proof.subject import instructions_of

_NEED_A_RECEIVER = (Opcode.AUGMENT, Opcode.SET_ITEM, Opcode.ITEM, Opcode.ATTRIBUTE, Opcode.CALL)
_COMMON_METHODS = ("add", "size", "to", "cuda", "cpu", "float", "type", "item", "tolist")
"""Other objects than tensors often have methods of these names."""


def is_only_read(program: Program, value: Instruction, *, may_write: bool = False) -> bool:
    """Whether the value and its views are gone by the end of their statement, and were only read.

    A call that writes to anything else may write to the original, which the copy would not show.
    """
    return all(_only_reads(program, user, value, may_write=may_write) for user in value.users)


def is_read_before_any_write(program: Program, value: Instruction) -> bool:
    """Whether a part of a tensor gets a variable that is only read, while nothing is written.

    In `now = path[:, t]; path[:, t + 1] = f(now)` the store comes after the last read.
    """
    procedure, source = value.procedure, value.procedure.source
    if len(value.users) != 1 or not indexes_a_tensor(program, value):
        return False
    store = value.users[0]
    if store.opcode is not Opcode.STORE or isinstance(procedure.node, ast.Module):
        return False
    if not procedure.is_local(store.name) or store.name in shared_names(procedure):
        return False
    loads = definitions(procedure).loads_of.get(store, ())
    later = source.following(source.statement(value.node))
    using = [each for each in later if any(each in source.ancestors(e.node) for e in loads)]
    reading = {e for each in using for e in ast.walk(each)}
    if not using or not all(e.node in reading and is_only_read(program, e) for e in loads):
        return False
    window = [
        e for each in later[: later.index(using[-1]) + 1] for e in instructions_of(source, each)
    ]
    if isinstance(using[-1], ast.Assign) and window[-1].opcode is Opcode.SET_ITEM:
        window.pop()
    return not any(
        each.subject is Aspect.UNKNOWN or (each.subject is Aspect.VALUE and each.is_write)
        for each in effects_of(program, window)
    )


def _only_reads(
    program: Program, user: Instruction, value: Instruction, *, may_write: bool
) -> bool:
    is_passed_on = False
    match user.opcode:
        case Opcode.CALL:
            for applied in Escapes.of(program).applications(user):
                summary = applied.summary
                if value in applied.operands_in(summary.kept) or (
                    summary.written and not may_write
                ):
                    return False
                if value in applied.passed_on():
                    if any(each.kind is RegionKind.ARGUMENT for each in summary.members):
                        return False
                    is_passed_on = True
        case Opcode.AUGMENT | Opcode.SET_ITEM:
            if user.operands[0] is value and not may_write:
                return False
            is_stored = user.opcode is Opcode.SET_ITEM and user.operands[1] is value
            return not is_stored or _is_tensor_item(program, user)
        case Opcode.SET_ATTRIBUTE:
            return may_write and user.name == _field_read(value)
        case Opcode.ITEM | Opcode.ATTRIBUTE | Opcode.BUILD:
            is_index = user.opcode is Opcode.ITEM and user.operands[0] is not value
            is_passed_on = not is_index and user.name not in op_traits.METADATA
        case Opcode.OPERATOR:
            is_passed_on = value.opcode is Opcode.BUILD  # A sum of lists holds their members.
        case _:
            return user.opcode is Opcode.TEST
    return not is_passed_on or is_only_read(program, user, may_write=may_write)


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
    others = [each for each in objects if each.kind not in TENSORS | UNSEEN or is_data(each)]
    if others and (any(_refuses_none(user, value) for user in value.users) or _is_guarded(value)):
        others = [each for each in others if each.kind is not PointeeKind.NONE]
    if others:
        site = others[0].site
        origin = doubt(", if it comes from {}", code_of(site)) if site and site is not value else ""
        yield doubt("the fix needs a tensor, and {} may not be one{}", code_of(value), origin)
    unknown = {
        each.root.site for each in objects if each.kind in UNSEEN and each.name != "operator"
    }
    is_mixed = len(unknown) > 1 or (unknown and any(each.kind in TENSORS for each in objects))
    if is_mixed and not _is_used_as_tensor(program, value):
        yield doubt("the fix needs a tensor, and {} may not be one", code_of(value))


def _refuses_none(user: Instruction, value: Instruction) -> bool:
    """Whether the user already raises if the value is None."""
    if user.opcode is Opcode.OPERATOR:
        return True
    return user.operands[0] is value and user.opcode in _NEED_A_RECEIVER


def _is_guarded(value: Instruction) -> bool:
    """Whether the value stands in the arm of an `if` in which it is not None."""
    text, inner = ast.unparse(value.node), value.node
    for outer in value.procedure.source.ancestors(value.node):
        if isinstance(outer, ast.If | ast.IfExp) and inner is not outer.test:
            body = outer.body if isinstance(outer, ast.If) else [outer.body]
            joins, wanted = (ast.And, "is not") if inner in body else (ast.Or, "is")
            test = outer.test
            is_joined = isinstance(test, ast.BoolOp) and isinstance(test.op, joins)
            parts = getattr(test, "values", ()) if is_joined else [test]
            if f"{text} {wanted} None" in map(ast.unparse, parts):
                return True
        inner = outer
    return False


def _needs_tensor(program: Program, value: Instruction, user: Instruction) -> bool:
    """Whether the user raises for anything but a tensor."""
    if user.opcode is not Opcode.CALL:
        return False
    if user.operands[0] is value:
        is_shared = user.name in op_traits.SHARED_WITH_NUMPY or user.name in _COMMON_METHODS
        return not is_shared and bool(user.name) and method_named(user.name) is not None
    called = targets(program, user, None)
    return user.argument(0) is value and all(_takes_a_tensor(program, each) for each in called)


def _takes_a_tensor(program: Program, callee: Pointee) -> bool:
    if layer_name(program, callee):
        return True
    spec = op_named(callee.name) if callee.kind is PointeeKind.IMPORTED else None
    return bool(spec and spec.saves and spec.params[:1] == ["input"])


def _is_annotated_tensor(node: ast.AST) -> bool:
    return isinstance(node, ast.arg) and "Tensor" in last_name(node.annotation or node)


def _is_used_as_tensor(program: Program, value: Instruction) -> bool:
    """Whether the same variable is annotated as a tensor, or used as one on the way here."""
    chains = definitions(value.procedure).stores_of
    stores = chains.get(value)
    if not stores:
        return False
    if all(_is_annotated_tensor(each.node) for each in stores):
        return True
    same = (
        e
        for e in value.procedure.loads[value.name]
        if chains.get(e) == stores and e.guards == value.guards[: len(e.guards)]
    )
    return any(_needs_tensor(program, each, user) for each in same for user in each.users)
