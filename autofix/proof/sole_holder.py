"""Sole holder: a write may go to a new tensor if nothing else would have seen it in the old one.

    h = torch.relu(net(x))
    h += x                    # h = h + x is exact, as `h` alone holds that tensor

The same argument serves a clone before the write. `cleared_flags.py` applies it to `inplace` flags.
"""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator

from autofix.dataflow.calls import targets
from autofix.dataflow.fields import accesses, is_data, may_be, unseen_bases
from autofix.dataflow.holders import Hold, HolderSearch, OtherHolder
from autofix.dataflow.instructions import Instruction, Opcode
from autofix.dataflow.library import called_name, method_named
from autofix.dataflow.pointees import UNSEEN, Pointee, PointeeKind
from autofix.dataflow.program import Program
from autofix.dataflow.variables import definitions
from autofix.libraries import op_traits, tables
from autofix.model.hazards import HazardKind
from autofix.proof.changes import Difference
from autofix.proof.doubts import Doubt, Doubts, code_of, doubt, variable_named
from autofix.proof.read_only_copy import is_only_read
from autofix.proof.second_names import is_lent_weight, is_second_name_of_weight
from autofix.proof.subject import ProofSubject, instruction_of, instructions_of

_PERMUTES = ("t", "T", "mT", "transpose", "permute", "movedim", "moveaxis", "swapaxes", "swapdims")
_MAY_KEEP_LAYOUT = (Opcode.ITEM, Opcode.ELEMENT, Opcode.ATTRIBUTE, Opcode.AUGMENT, Opcode.OPERATOR)
_LEAVES_GAPS = ("diagonal", "expand", "expand_as", "narrow", "select", "unfold")
_COPIES_IF_STRIDED = ("contiguous", "reshape", "flatten", "ravel", "reshape_as")


def worded(holders: Iterable[OtherHolder]) -> Doubts:
    """A doubt for each of the tensor's other holders."""
    for hold, instruction, name in holders:
        code = code_of(instruction)
        match hold:
            case Hold.VARIABLE:
                variable = variable_named(name) if name else "another value"
                yield doubt(
                    "{} may be the overwritten tensor, and would have its old values when "
                    "it is read after {}",
                    variable,
                    code,
                )
            case Hold.OPERAND:
                yield doubt(
                    "{} may be the overwritten tensor, and would keep its old values after the fix",
                    code,
                )
            case Hold.KEPT:
                yield doubt(
                    "{} may hold the overwritten tensor, and after the fix would see old values",
                    code,
                )
            case Hold.LOADED:
                yield doubt(
                    "{} may give the overwritten tensor, and after the fix would see old values",
                    code,
                )
            case Hold.CALLER:
                yield doubt(
                    "a caller outside the project may rely on {} being changed in place",
                    variable_named(instruction.name),
                )


def written_operand(subject: ProofSubject, write: Instruction) -> Instruction:
    """The `h` of `h += y`, `h.mul_(2)` and `torch.relu_(h)`."""
    is_function = write.opcode is Opcode.CALL and any(
        each.kind is PointeeKind.IMPORTED for each in targets(subject.program, write, None)
    )
    return write.operands[1] if is_function else write.operands[0]


def out_of_place(subject: ProofSubject, change: Difference) -> Doubts:
    write = instruction_of(change.before, change.old[0])
    target = written_operand(subject, write)
    name = op_name(write)
    is_permuted = any(each.name in _PERMUTES for each in _view_chain(target))
    if is_permuted and name not in op_traits.KEEPS_STRIDES:
        yield doubt(
            "out of place, `{}` may give another memory layout, which a later `view` may refuse",
            name,
        )
    yield from replacement_doubts(subject, change, write, target)


def op_name(write: Instruction) -> str:
    """The out-of-place op of an augmented assignment or of an in-place call."""
    if write.opcode is Opcode.AUGMENT:
        return op_traits.OPERATORS.get(write.name, write.name)
    spec = tables.op(write.name or write.operands[0].name)
    return spec.family if spec else ""


def _rebound_by(change: Difference, target: Instruction) -> Instruction | None:
    """The variable, field or item that the edited statement gives the new tensor."""
    old, new = change.before.statement(change.old[0]), change.after.statement(change.new[0])
    if isinstance(old, ast.AugAssign):
        return target if old is change.old[0] else None
    if not (isinstance(old, ast.Expr) and isinstance(new, ast.Assign)):
        return None
    while target.opcode is Opcode.CALL:
        target = target.operands[0]
    return target


def replacement_doubts(
    subject: ProofSubject, change: Difference, point: Instruction, target: Instruction
) -> Doubts:
    """The doubts about giving `point` a new tensor in place of `target`."""
    search = HolderSearch(subject.program)
    rebound = _rebound_by(change, target)
    if rebound is None:
        yield from worded(search.after(point, target))
    elif rebound.opcode is Opcode.LOAD:
        yield from _gradient_doubts(subject, rebound)
        if not is_second_name_of_weight(subject, rebound):
            yield from worded(search.after(point, target, [rebound.name]))
    elif rebound.opcode is Opcode.ITEM and rebound.operands[0].opcode is Opcode.LOAD:
        if not is_lent_weight(subject, rebound):
            yield from worded(search.of_member(point, rebound))
    elif rebound.opcode is Opcode.ATTRIBUTE:
        yield from _field_doubts(subject, rebound)
    else:
        yield doubt("other code may share {}, and expect it to change in place", code_of(rebound))


def _field_doubts(subject: ProofSubject, load: Instruction) -> Doubts:
    """The doubts about a field, which must only get fresh tensors and be read on the spot."""
    program, search = subject.program, HolderSearch(subject.program)
    for owner in program.points_to(load.operands[0], None):
        if owner.kind is not PointeeKind.INSTANCE:
            yield doubt("other code may share {}, and expect it to change in place", code_of(load))
            continue
        stores = [access for access, _ in accesses(program, owner, load.name, are_stores=True)]
        if not stores:
            yield doubt("other code may share {}, and expect it to change in place", code_of(load))
        for store, _, _, value in stores:
            if value is not None and not _is_own_value(value, load.name):
                if any(each.kind is PointeeKind.LEAF for each in program.points_to(value, None)):
                    yield doubt(
                        "{} makes a parameter, which the fix would replace with a plain tensor",
                        code_of(store),
                    )
                yield from worded(search.before_store(store, value))
        for access, _ in accesses(program, owner, load.name, are_stores=False):
            read = access.instruction
            if read is not load and not is_only_read(program, read, may_write=True):
                code = code_of(read)
                yield doubt(
                    "{} may pass the tensor on to code that expects it to change in place", code
                )


def _is_own_value(value: Instruction, name: str) -> bool:
    """Whether the value comes from the field itself, as in `self.h = self.h.detach()`."""
    while value.opcode is Opcode.AUGMENT or (
        value.opcode is Opcode.CALL and method_named(value.name)
    ):
        value = value.operands[0]
    return value.opcode is Opcode.ATTRIBUTE and value.name == name


def _gradient_doubts(subject: ProofSubject, variable: Instruction) -> Doubts:
    """The doubts about rebinding a leaf's name, which then no longer leads to its `.grad`."""
    if subject.hazard.kind is HazardKind.LEAF_WRITE:
        for load in variable.procedure.loads[variable.name]:
            for user in load.users:
                if user.opcode is Opcode.ATTRIBUTE and user.name == "grad":
                    yield doubt(
                        "{} reads the gradient of a leaf that the fix would replace", code_of(user)
                    )


def _view_chain(value: Instruction) -> Iterator[Instruction]:
    """The instructions in its function through which the value may be a view of something."""
    seen, pending = {value}, [value]
    while pending:
        each = pending.pop()
        yield each
        spec = method_named(each.name) if each.opcode is Opcode.CALL and each.name else None
        stores = definitions(each.procedure).stores_of.get(each, ())
        bases = [store.operands[0] for store in stores]
        if each.opcode in _MAY_KEEP_LAYOUT:
            bases += each.operands[:1]
        elif spec and (spec.returns != "new" or spec.stem in op_traits.KEEPS_STRIDES):
            bases += each.operands[:2]
        pending += (base for base in bases if base not in seen)
        seen.update(bases)


def clone(subject: ProofSubject, change: Difference) -> Doubts:
    """The doubts about a copy in the original's place, in an expression or by a statement."""
    if not change.old:
        yield doubt("the code after the clone may still use the original")
        return
    value = instruction_of(change.before, change.old[0])
    search = HolderSearch(subject.program)
    if value.opcode is not Opcode.CALL:
        yield from _observer_doubts(subject, change, value)
    if change.inserted_before is None:
        if not is_second_name_of_weight(subject, value):
            yield from worded(search.after(value, value))
        yield from _view_hook_doubts(subject.program, value)
        if _may_have_gaps(value):
            yield from map(_now_a_view, _kept_reshapes(subject.program, value))
        return
    point = instructions_of(change.before, change.inserted_before)[0]
    if value.opcode is Opcode.ATTRIBUTE:
        yield from _field_doubts(subject, value)
    elif value.opcode not in (Opcode.LOAD, Opcode.STORE):
        yield doubt("other code may share {}, and expect it to change in place", code_of(value))
    elif not is_second_name_of_weight(subject, value):
        yield from _gradient_doubts(subject, value)
        yield from _stride_doubts(subject.program, point, value)
        yield from worded(search.of_variable(point, value))


def _stride_doubts(program: Program, point: Instruction, variable: Instruction) -> Doubts:
    """The doubts about ops that copied the strided original, and may view the dense clone."""
    if not _may_have_gaps(variable):
        return
    instructions = variable.procedure.instructions
    later = instructions[instructions.index(point) :]
    loads = [each for each in later if each.opcode is Opcode.LOAD and each.name == variable.name]
    for position, load in enumerate(loads):
        for user in load.users:
            is_unchanged = (is_only_read(program, each) for each in loads[position + 1 :])
            if user.name in _COPIES_IF_STRIDED and not all(is_unchanged):
                yield _now_a_view(user)


def _may_have_gaps(value: Instruction) -> bool:
    """Whether the tensor may be a part of another, and so skip some of its memory."""
    return any(
        each.opcode in (Opcode.ITEM, Opcode.ELEMENT) or each.name in _LEAVES_GAPS
        for each in _view_chain(value)
    )


def _kept_reshapes(program: Program, value: Instruction) -> Iterator[Instruction]:
    """The calls that reshape the value or an item of it, and whose result outlives them."""
    seen, pending = {value}, [value]
    while pending:
        for use, _ in program.uses(pending.pop(), None):
            for user in (each for each in use.users if each not in seen):
                seen.add(user)
                if user.name in _COPIES_IF_STRIDED and not is_only_read(program, user):
                    yield user
                elif user.opcode is Opcode.ITEM or user.name in _PERMUTES:
                    pending.append(user)


def _now_a_view(reshape: Instruction) -> Doubt:
    return doubt("{} may return a view of the copy, where it copied before", code_of(reshape))


def _view_hook_doubts(program: Program, value: Instruction) -> Doubts:
    """The doubts about a view's hooks, which a write to it drops and a write to a copy keeps."""
    spec = method_named(value.name) if value.opcode is Opcode.CALL and value.name else None
    is_view = spec is not None and spec.returns != "new"
    if is_view or value.opcode in (Opcode.ITEM, Opcode.ATTRIBUTE):
        for use, _ in program.uses(value, None):
            for user in use.users:
                if user.name in (*op_traits.TENSOR_HOOKS, "retain_grad"):
                    yield doubt(
                        "{} may see another gradient on a copy than on a view", code_of(user)
                    )


def _observer_doubts(subject: ProofSubject, change: Difference, value: Instruction) -> Doubts:
    """The doubts about reading the copy's gradient, which lacks the original's earlier uses."""
    source = change.before
    statement = change.inserted_before or source.statement(value.node)
    written = {(each.path, each.statement_line) for each in subject.hazard.written}
    if not hasattr(statement, "body") and (source.path, source.origin(statement.lineno)) in written:
        return
    program = subject.program
    objects = program.points_to(value, None)
    for call in program.calls_of("grad", *op_traits.TENSOR_HOOKS):
        watched = call.operands[2:3] if called_name(call) == "grad" else call.operands[:1]
        others = [each for operand in watched for each in program.points_to(operand, None)]
        if any(_may_be_one_of(program, each, objects) for each in others):
            yield doubt("{} may see the gradient of the copy, not of the original", code_of(call))


def _may_be_one_of(program: Program, value: Pointee, objects: Iterable[Pointee]) -> bool:
    """Whether a value may be one of the objects, as a container or unseen code hands back."""
    is_unseen = (value.kind in UNSEEN and not is_data(value)) or any(unseen_bases(program, value))
    is_open = is_unseen or value.kind is PointeeKind.CONTAINER
    return is_open or any(may_be(program, value, each) for each in objects)
