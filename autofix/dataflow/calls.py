"""Which code a call may run."""

from __future__ import annotations

from collections.abc import Iterator

from autofix.dataflow.arguments import enter
from autofix.dataflow.classes import (
    any_instance,
    class_members,
    class_of_method,
    is_module_class,
    own_ancestors,
)
from autofix.dataflow.containers import layer_name
from autofix.dataflow.fields import attribute, called_objects
from autofix.dataflow.instructions import Instruction, Opcode
from autofix.dataflow.memo import query
from autofix.dataflow.partials import unwrapped
from autofix.dataflow.pointees import UNSEEN, CallContext, Pointee, PointeeKind
from autofix.dataflow.program import Program

_MAKES_ANY_OBJECT = (
    "builtins.",
    "hydra.",
    "importlib.",
    "pickle.",
    "torch.load",
    "functools",
    "mm",
)
"""The outside functions whose result may be an instance of one of the project's classes."""
AUTOGRAD_CONTEXT = Pointee(PointeeKind.DATA, "ctx")
"""The first argument of a custom Function's `forward`."""
_OPERATOR_STEMS = {
    "Mult": ("mul",),
    "Div": ("truediv",),
    "MatMult": ("matmul",),
    "USub": ("neg",),
    "UAdd": ("pos",),
    "Compare": ("eq", "ne", "lt", "le", "gt", "ge"),
}
"""The operators whose special methods are not named after their class in `ast`."""
_PROTOCOLS = {
    Opcode.ITEM: ("__getitem__", "__missing__"),
    Opcode.SET_ITEM: ("__setitem__", "__delitem__"),
    Opcode.ELEMENT: ("__iter__", "__next__", "__getitem__"),
    Opcode.TEST: ("__bool__", "__len__", "__contains__"),
}


@query
def callees(program: Program, call: Instruction, context: CallContext | None) -> Iterator[Pointee]:
    """The objects that are called. A method from outside is a MEMBER of its receiver."""
    for each in called_objects(program, call, context):
        yield from unwrapped(program, each)


def functions_run(program: Program, callee: Pointee) -> Iterator[Pointee]:
    """What a call of the object runs: a module's `forward`, a Function's method, or the object."""
    if callee.kind is PointeeKind.INSTANCE and callee.parent:
        own = class_members(program, own_ancestors(program, callee.parent), "__call__")
        name = "forward" if own is None and is_module_class(program, callee.parent) else "__call__"
        for method in attribute(program, callee, name):
            is_inherited = method.kind is PointeeKind.MEMBER and layer_name(program, callee)
            yield callee if is_inherited else method
    elif callee.kind is PointeeKind.MEMBER and callee.name == "apply" and callee.parent:
        cls = callee.parent
        is_class = cls.kind is PointeeKind.CLASS
        found = class_members(program, own_ancestors(program, cls), "forward") if is_class else None
        has_context = is_class and not class_members(
            program, own_ancestors(program, cls), "setup_context"
        )
        if found and has_context:
            yield from (each._replace(parent=AUTOGRAD_CONTEXT) for each in found)
        else:
            yield callee
    elif callee.name in ("forward", "__call__") and callee.parent:
        yield callee.parent if callee.parent.kind is PointeeKind.LAYER else callee
    else:
        yield callee


@query
def targets(program: Program, call: Instruction, context: CallContext | None) -> Iterator[Pointee]:
    for callee in callees(program, call, context):
        yield from functions_run(program, callee)


@query
def entered(
    program: Program, call: Instruction, context: CallContext | None
) -> Iterator[CallContext]:
    """The project's functions that the call may run, constructors included."""
    for target in targets(program, call, context):
        if target.kind is PointeeKind.CLASS:
            instance = Pointee(PointeeKind.INSTANCE, "", call, context, target)
            methods = attribute(program, instance, "__init__")
            yield from (
                enter(program, m, call, context) for m in methods if m.kind is PointeeKind.FUNCTION
            )
        elif target.kind is PointeeKind.FUNCTION:
            yield enter(program, target, call, context)
        elif target.kind is PointeeKind.MEMBER and target.parent and target.parent.kind in UNSEEN:
            yield from (enter(program, m, call, context) for m in methods_by_name(program, target))


def special_names(each: Instruction) -> tuple[str, ...]:
    """The names of the special methods through which Python may run the instruction."""
    if each.opcode not in (Opcode.OPERATOR, Opcode.AUGMENT):
        return _PROTOCOLS.get(each.opcode, ())
    stems = _OPERATOR_STEMS.get(each.name, (each.name.removeprefix("Bit").lower(),))
    forms = ("", "r", "i") if each.opcode is Opcode.AUGMENT else ("", "r")
    return tuple(f"__{form}{stem}__" for stem in stems for form in forms)


def special_methods(
    program: Program, each: Instruction, context: CallContext | None
) -> Iterator[Pointee]:
    """The project's methods that an operator, an index, a loop or a test may run."""
    is_symmetric = each.opcode in (Opcode.OPERATOR, Opcode.AUGMENT, Opcode.TEST)
    for name in special_names(each):
        for operand in each.operands if is_symmetric else each.operands[:1]:
            for owner in program.points_to(operand, context):
                if owner.kind is PointeeKind.INSTANCE and owner.parent:
                    found = class_members(program, own_ancestors(program, owner.parent), name) or ()
                    methods = (one for one in found if one.kind is PointeeKind.FUNCTION)
                    yield from (method._replace(parent=owner) for method in methods)


def methods_by_name(program: Program, member: Pointee) -> Iterator[Pointee]:
    """The project's methods of this name, any of which a member of an unseen object may be."""
    from_outside = member.root.kind is PointeeKind.OUTSIDE and member.root.name
    if from_outside and not member.root.name.startswith(_MAKES_ANY_OBJECT):
        return
    if not member.name:
        return
    for method in program.functions_named(member.name):
        if cls := class_of_method(method):
            found = attribute(program, any_instance(cls), member.name)
            yield from (each for each in found if each.kind is PointeeKind.FUNCTION)
