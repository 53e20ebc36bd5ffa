"""Where a value stands in a tuple as it is packed, spread, named and transposed.

    history.append(Step(*fields))
    batch = Step(*zip(*history))      # `batch.action` holds only what stood second in `fields`

Without these positions, each column of a replay buffer would seem to hold what any other does.
"""

from __future__ import annotations

import ast
from collections.abc import Iterator

from autofix.dataflow.calls import targets
from autofix.dataflow.classes import ancestors, body_of
from autofix.dataflow.fields import declared_fields
from autofix.dataflow.flows import ValueFlow
from autofix.dataflow.instructions import Instruction, Key, Label, Opcode
from autofix.dataflow.library import NAMED_TUPLE
from autofix.dataflow.pointees import PLAIN, TENSORS, Pointee, PointeeKind
from autofix.dataflow.program import Program


def is_record(callee: Pointee) -> bool:
    """Whether a call may only store its arguments, as that of a dataclass or named tuple does."""
    is_tuple = callee.kind is PointeeKind.OUTSIDE and callee.name == NAMED_TUPLE
    return is_tuple or callee.kind is PointeeKind.CLASS


def _fields_of(program: Program, maker: Pointee) -> list[str]:
    """The fields of a named tuple's class in order, or none if the source does not show them."""
    if maker.kind is PointeeKind.CLASS:
        bases = [each.name for each in ancestors(program, maker)[1:]]
        is_plain = bases == ["typing.NamedTuple"] and not any(body_of(maker).all(Opcode.DEFINE))
        return declared_fields([maker]) if is_plain else []
    if not is_record(maker) or maker.site is None or maker.site.labels != (0, 1):
        return []
    match maker.site.operands[2].node:
        case ast.Constant(str(text)):
            return text.replace(",", " ").split()
        case ast.Tuple(names) | ast.List(names) if all(isinstance(e, ast.Constant) for e in names):
            return [str(ast.literal_eval(each)) for each in names]
    return []


def field_position(program: Program, maker: Pointee, label: Key) -> Key:
    """Where a record keeps the argument or the field that has this label."""
    fields = _fields_of(program, maker)
    if isinstance(label, str) and label in fields:
        return fields.index(label)
    return label if fields and isinstance(label, int) else Label.ANY


def attribute_keys(program: Program, flow: ValueFlow, name: str) -> Iterator[Key]:
    """The keys that an attribute of the flow's value may stand for."""
    if not flow.keys or not isinstance(flow.keys[0], int):
        yield name
        return
    for each in program.points_to(flow.value, flow.context):
        if each.kind is PointeeKind.INSTANCE and each.parent:
            yield field_position(program, each.parent, name)
        elif each.kind is PointeeKind.CONTAINER and each.site:
            is_named = each.name == "tuple of fields"
            makers = targets(program, each.site, each.context) if is_named else ()
            yield from (field_position(program, maker, name) for maker in makers)
        elif each.kind not in PLAIN | TENSORS:
            yield Label.ANY


def spread_position(flow: ValueFlow, call: Instruction, index: int) -> Key:
    """Which argument the followed member is, if the call's argument at the index is spread."""
    is_first = all(isinstance(each, int) for each in call.labels[:index])
    key = flow.keys[0] if flow.keys and call.labels[index] is Label.SPREAD else Label.ANY
    return index + key if is_first and isinstance(key, int) else Label.ANY


def packed_key(parameter: Instruction, label: Key, skipped: int) -> Key:
    """Where an argument stands in `*args` or `**kwargs`."""
    if not isinstance(label, int):
        return label
    spec = parameter.procedure.signature
    named = len(spec.posonlyargs) + len(spec.args) - skipped
    return label - named if label >= named else Label.ANY


def row_of_zip(flow: ValueFlow) -> Key:
    """Which row of the flow's `zip` gets the member. One that is kept may lose its first rows."""
    call, key = flow.value, flow.keys[0] if flow.keys else Label.ANY
    is_used_up = all(_takes_all_rows(user, call) for user in call.users)
    return key if isinstance(key, int) and is_used_up else Label.ANY


def _takes_all_rows(user: Instruction, rows: Instruction) -> bool:
    if user.opcode is Opcode.CALL:
        return (Label.SPREAD, rows) in user.arguments
    return user.opcode is Opcode.ELEMENT
