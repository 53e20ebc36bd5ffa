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
from autofix.dataflow.fields import attribute
from autofix.dataflow.instructions import Instruction
from autofix.dataflow.memo import query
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


@query
def callees(program: Program, call: Instruction, context: CallContext | None) -> Iterator[Pointee]:
    """The objects that are called. A method from outside is a MEMBER of its receiver."""
    for target in program.points_to(call.operands[0], context):
        if not call.name:
            yield target
        else:
            yield from attribute(program, target, call.name)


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
    else:
        yield callee


def targets(program: Program, call: Instruction, context: CallContext | None) -> Iterator[Pointee]:
    for callee in callees(program, call, context):
        yield from functions_run(program, callee)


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


def methods_by_name(program: Program, member: Pointee) -> Iterator[Pointee]:
    """A method of an object from out of sight may be any of the project's with that name."""
    from_outside = member.root.kind is PointeeKind.OUTSIDE and member.root.name
    if from_outside and not member.root.name.startswith(_MAKES_ANY_OBJECT):
        return
    if not member.name:
        return
    for method in program.functions_named(member.name):
        if cls := class_of_method(method):
            found = attribute(program, any_instance(cls), member.name)
            yield from (each for each in found if each.kind is PointeeKind.FUNCTION)
