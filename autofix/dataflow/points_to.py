"""The points-to analysis: which objects an instruction may evaluate to.

It works backwards from the question, and so reads only the code that the answer depends on. A
variable leads to the stores that reach it, a parameter to the arguments of the callers, a field to
the stores of that name, and a call to what the callee returns. For `self.opt.step()` that is the
line `self.opt = Adam(...)`, whose result is an OPTIMIZER made at that line.
"""

from __future__ import annotations

import ast
import builtins
from collections.abc import Iterable, Iterator

from autofix.dataflow.arguments import (
    APPLIED,
    arguments_for,
    calls_into,
    default_for,
    enter,
    is_starred,
    results,
)
from autofix.dataflow.calls import AUTOGRAD_CONTEXT, targets
from autofix.dataflow.classes import any_instance, class_of_method, subclasses
from autofix.dataflow.containers import elements, is_container, items, parts
from autofix.dataflow.fields import (
    MODULE_METHODS,
    attribute,
    imported,
    is_data,
    objects_of,
    of_global,
)
from autofix.dataflow.instructions import Instruction, Label, Opcode, Procedure
from autofix.dataflow.library_results import LibraryCall
from autofix.dataflow.memo import query
from autofix.dataflow.partials import bound_keywords
from autofix.dataflow.pointees import (
    ANYTHING,
    DATA,
    NONE,
    NUMBER,
    TENSORS,
    TEXT,
    UNSEEN,
    CallContext,
    Placed,
    Pointee,
    PointeeKind,
)
from autofix.dataflow.program import Program
from autofix.dataflow.variables import (
    decorators_of,
    definition_of,
    definitions,
    inner_stores,
    owner_of,
    self_name,
    stores_seen_from,
)
from autofix.index.bindings import bindings


@query
def points_to(
    program: Program, value: Instruction, context: CallContext | None
) -> Iterable[Pointee]:
    match value.opcode:
        case Opcode.LOAD:
            return _variable(program, value, context)
        case Opcode.CONSTANT:
            return [_constant(value)]
        case Opcode.PARAMETER:
            return _parameter(program, value, context)
        case Opcode.IMPORT:
            return imported(program, value)
        case Opcode.DEFINE if isinstance(value.node, ast.ClassDef):
            return [Pointee(PointeeKind.CLASS, value.name, value)]
        case Opcode.DEFINE:
            return [Pointee(PointeeKind.FUNCTION, "", value, context)]
        case Opcode.ATTRIBUTE:
            owners = program.points_to(value.operands[0], context)
            return (each for owner in owners for each in _attribute(program, owner, value.name))
        case Opcode.ITEM:
            return _item(program, value, context)
        case Opcode.ELEMENT:
            return elements(program, program.points_to(value.operands[0], context), value.key)
        case Opcode.BUILD if value.name != "slice":
            return [Pointee(PointeeKind.CONTAINER, value.name, value, context)]
        case Opcode.OPERATOR | Opcode.AUGMENT:
            return _operator(program, value, context)
        case Opcode.CALL:
            return _call(program, value, context)
        case Opcode.TEST | Opcode.BUILD:
            return [DATA]
        case Opcode.UNKNOWN if isinstance(value.node, ast.GeneratorExp):
            return [ANYTHING, Pointee(PointeeKind.CONTAINER, "generator", value)]
    return [ANYTHING]


def _attribute(program: Program, owner: Pointee, name: str) -> Iterable[Pointee]:
    """What an attribute may be, counting a named tuple's items and a Sequential's layers."""
    found = attribute(program, owner, name)
    is_named = owner.name == "tuple of fields" or (
        owner.kind is PointeeKind.LAYER and is_container(program, owner)
    )
    if is_named and found == (owner.member(name),) and name not in MODULE_METHODS:
        return items(program, [owner])
    return found


def _constant(value: Instruction) -> Pointee:
    if isinstance(value.node, ast.JoinedStr) or isinstance(value.literal, str | bytes):
        return TEXT
    return NUMBER if isinstance(value.literal, int | float | complex) else NONE


def stores_for(load: Instruction, context: CallContext | None) -> list[Placed]:
    """The stores whose value a load may read."""
    procedure = load.procedure
    owner = owner_of(procedure, load.name)
    own = definitions(owner).stores_of.get(load, []) if owner is procedure else None
    if not own and owner is procedure and isinstance(owner.node, ast.ClassDef):
        outer = definition_of(owner)
        owner, own = owner_of(outer.procedure, load.name) if outer else owner, None
    while context is not None and context.procedure is not owner:
        context = context.closure
    stores = stores_seen_from(procedure, owner, load.name) if own is None else own
    found = [Placed(each, context) for each in stores]
    return found + [Placed(each, None) for each in inner_stores(owner, load.name)]


def _variable(
    program: Program, load: Instruction, context: CallContext | None
) -> Iterator[Pointee]:
    stores = stores_for(load, context)
    yield from objects_of(program, (Placed(s.operands[0], c) for s, c in stores))
    source = load.procedure.source
    if stores or not isinstance(owner_of(load.procedure, load.name).node, ast.Module):
        return
    if found := of_global(program, source, load.name):
        yield from found
    elif hasattr(builtins, load.name):
        yield Pointee(PointeeKind.IMPORTED, f"builtins.{load.name}")
    elif load.name.startswith("__"):
        yield TEXT
    else:
        stars = (each for each in bindings(source).star_imports if not each.level)
        outside = [e for e in stars if program.project.resolve(source.path, e.module) is None]
        yield from (Pointee(PointeeKind.IMPORTED, f"{e.module}.{load.name}") for e in outside)


def receivers(program: Program, method: Procedure) -> list[Pointee]:
    """What a method's first parameter stands for, when the call is not known."""
    cls = class_of_method(method)
    classes = subclasses(program, cls) if cls and self_name(method.source, method.node) else ()
    is_of_class = "classmethod" in decorators_of(method.node)
    return [each if is_of_class else any_instance(each) for each in classes]


def _parameter(
    program: Program, value: Instruction, context: CallContext | None
) -> Iterator[Pointee]:
    procedure = value.procedure
    if is_starred(value):
        is_keywords = value.node is procedure.signature.kwarg
        yield Pointee(PointeeKind.CONTAINER, "dict" if is_keywords else "tuple", value, context)
        return
    if value is next(iter(procedure.parameters.values())):
        if context and context.receiver:
            yield context.receiver
            return
        if not (context and context.call) and (found := receivers(program, procedure)):
            yield from found
            return
    for each in calls_into(program, procedure, context):
        given = arguments_for(each.call, value, each.skipped) if each and each.call else []
        if each is None:
            yield Pointee(PointeeKind.GIVEN, site=value)
        elif each.call and each.skipped == APPLIED:
            modules = program.points_to(each.call.operands[0], None)
            yield from (part for module in modules for part in parts(program, module))
        placed = [(label, Placed(one, each.caller if each else None)) for label, one in given]
        if each and each.call and all(isinstance(label, Label) for label, _ in given):
            placed += bound_keywords(program, each.call, each.caller, value)
        for label, argument in placed:
            objects = program.points_to(*argument)
            if label is Label.SPREAD:
                yield from elements(program, objects)
            else:
                yield from (
                    items(program, objects, value.name) if label is Label.KEYWORDS else objects
                )
        if default := default_for(value, given):
            yield from program.points_to(default, None)


def _item(program: Program, value: Instruction, context: CallContext | None) -> Iterator[Pointee]:
    holder, index = value.operands
    for each in program.points_to(holder, context):
        if index.name == "slice" and each.kind is PointeeKind.WEIGHTS:
            yield each
        elif index.name != "slice" or not is_container(program, each):
            yield from items(program, [each], value.key)
        elif each.kind is PointeeKind.CONTAINER:
            yield Pointee(each.kind, "list", value, context)
        elif each.kind is PointeeKind.LAYER and not (each.parent and each.parent.parent):
            yield Pointee(each.kind, each.name, value, context, each)
        else:
            yield ANYTHING


def _operator(
    program: Program, value: Instruction, context: CallContext | None
) -> Iterator[Pointee]:
    tensor = Pointee(PointeeKind.TENSOR, "", value, context)
    if value.opcode is Opcode.AUGMENT:
        changed = program.points_to(value.operands[0], context)
        yield from (each for each in changed if each.kind in TENSORS or is_container(program, each))
        if changed and all(is_container(program, each) for each in changed):
            return
    operands = []
    for operand in value.operands:
        operands.append(objects := program.points_to(operand, context))
        if objects and all(each.kind in TENSORS for each in objects):
            yield tensor
            return
    if not all(operands):
        return  # An operand is still being worked out, or never has a value.
    for each in (each for objects in operands for each in objects):
        if each.kind in TENSORS:
            yield tensor
        elif each.kind is PointeeKind.WEIGHTS:
            yield each
        elif is_container(program, each):
            yield Pointee(PointeeKind.CONTAINER, "list", value, context)
        elif each.kind is PointeeKind.INSTANCE:
            yield ANYTHING
        elif not is_data(each) and (each.kind in UNSEEN or each.kind is PointeeKind.IMPORTED):
            yield Pointee(PointeeKind.OUTSIDE, "operator", value, context)
    data = [[each for each in objects if is_data(each)] for objects in operands]
    if all(data):
        kinds = {each.kind for objects in data for each in objects} - {PointeeKind.NONE}
        if PointeeKind.ARRAY in kinds:
            yield Pointee(PointeeKind.ARRAY, "", value, context)
        else:
            yield NUMBER if kinds == {PointeeKind.NUMBER} else DATA


def _call(program: Program, call: Instruction, context: CallContext | None) -> Iterator[Pointee]:
    for target in targets(program, call, context):
        if target.kind is PointeeKind.FUNCTION:
            yield from results(program, enter(program, target, call, context))
            if target.parent == AUTOGRAD_CONTEXT:
                yield Pointee(PointeeKind.TENSOR, "", call, context)
        elif target.kind is PointeeKind.CLASS:
            yield Pointee(PointeeKind.INSTANCE, "", call, context, target)
        elif target.name == "builtins.super" and (cls := class_of_method(call.procedure)):
            for first in list(call.procedure.parameters.values())[:1]:
                instances = (
                    e for e in program.points_to(first, context) if e.kind is PointeeKind.INSTANCE
                )
                yield from (Pointee(PointeeKind.SUPER, "", cls.site, parent=e) for e in instances)
        else:
            yield from LibraryCall(program, call, context).of(target)
