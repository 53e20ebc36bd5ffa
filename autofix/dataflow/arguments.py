"""Which values a function is given, and which it gives back."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from autofix.dataflow.classes import class_members, class_of_method, is_self, own_ancestors
from autofix.dataflow.instructions import Instruction, Key, Label, Opcode, Procedure
from autofix.dataflow.lowering import lower
from autofix.dataflow.pointees import (
    NONE,
    CallContext,
    Pointee,
    PointeeKind,
    may_be_same,
)
from autofix.dataflow.program import Program
from autofix.dataflow.variables import definition_of
from autofix.syntax.source import FunctionNode

APPLIED = 1_000
"""The `skipped` of a context in which `Module.apply` calls the function with each submodule."""
_UNPLACED = (Label.ANY, Label.SPREAD)


def procedure_of(function: Pointee) -> Procedure:
    assert function.site is not None and isinstance(function.site.node, FunctionNode | ast.Lambda)
    return lower(function.site.procedure.source, function.site.node)


def enter(
    program: Program, function: Pointee, call: Instruction | None, caller: CallContext | None
) -> CallContext:
    """The context in which a call runs a function of the project."""
    receiver, skipped = function.parent, int(function.parent is not None)
    return program.context(
        procedure_of(function), receiver, call, caller, function.context, skipped
    )


def arguments_for(
    call: Instruction, parameter: Instruction, skipped: int
) -> list[tuple[Key, Instruction]]:
    """The call's arguments that may go to the parameter, each with its label."""
    spec = parameter.procedure.signature
    positional = [*spec.posonlyargs, *spec.args][skipped:]
    if parameter.node is spec.vararg:
        return [
            (label, value)
            for label, value in call.arguments
            if label in _UNPLACED or (isinstance(label, int) and label >= len(positional))
        ]
    if parameter.node is spec.kwarg:
        names = parameter.procedure.parameters
        return [
            (label, value)
            for label, value in call.arguments
            if label is Label.KEYWORDS or (isinstance(label, str) and label not in names)
        ]
    position = positional.index(parameter.node) if parameter.node in positional else None
    exact = [pair for pair in call.arguments if pair[0] in (position, parameter.name)]
    if exact or position is None:
        return exact or [pair for pair in call.arguments if pair[0] is Label.KEYWORDS]
    # In `f(*rows, net)`, no member of `rows` is the last argument, as `net` needs a place too.
    room = len(call.labels) if spec.vararg else len(positional) - position - 1
    return [
        (label, value)
        for index, (label, value) in enumerate(call.arguments)
        if label is Label.KEYWORDS
        or (label in _UNPLACED and call.labels[index + 1 :].count(Label.ANY) <= room)
    ]


def parameters_given(
    program: Program, call: Instruction, argument: Instruction, inner: CallContext
) -> list[Instruction]:
    """The parameters that one of the call's arguments may go to."""

    def derive() -> list[Instruction]:
        return [
            parameter
            for parameter in inner.procedure.parameters.values()
            if any(each is argument for _, each in arguments_for(call, parameter, inner.skipped))
        ]

    return program.remembered((call, argument, inner.procedure, inner.skipped), derive)


def default_for(parameter: Instruction, given: list[tuple[Key, Instruction]]) -> Instruction | None:
    """The parameter's default, if a call with these arguments for it may fall back on that."""
    made = definition_of(parameter.procedure)
    is_given = any(not isinstance(label, Label) for label, _ in given)
    if is_given or made is None or parameter.name not in made.labels:
        return None
    return made.operands[made.labels.index(parameter.name)]


def is_starred(parameter: Instruction) -> bool:
    spec = parameter.procedure.signature
    return parameter.node in (spec.vararg, spec.kwarg)


def calls_into(
    program: Program, procedure: Procedure, context: CallContext | None
) -> Iterator[CallContext | None]:
    """The calls that a context stands for. None is a call from out of sight."""
    receiver = context.receiver if context else None
    if context is not None and context.call is not None:
        yield context
    elif receiver is None or receiver.kind is not PointeeKind.INSTANCE:
        yield from program.callers(procedure)
    elif receiver.site is not None and _is_constructor(program, procedure, receiver):
        yield program.context(procedure, receiver, receiver.site, receiver.context, None, 1)
    else:
        for each in program.callers(procedure):
            if each is None or each.call is None:
                yield each
            elif _is_call_on_self(each.call):
                outer, cls = each.call.procedure, class_of_method(each.call.procedure)
                if receiver.parent and cls in own_ancestors(program, receiver.parent):
                    caller = program.context(outer, receiver)
                    yield program.context(
                        procedure, receiver, each.call, caller, None, each.skipped
                    )
            elif may_be_same(each.receiver, receiver._replace(copied_by=None)):
                yield each


def _is_constructor(program: Program, procedure: Procedure, instance: Pointee) -> bool:
    assert instance.parent is not None
    found = class_members(program, own_ancestors(program, instance.parent), "__init__") or ()
    return any(each.site and each.site.node is procedure.node for each in found)


def _is_call_on_self(call: Instruction) -> bool:
    receiver = call.operands[0]
    is_super = receiver.opcode is Opcode.CALL and receiver.operands[0].name == "super"
    is_explicit = call.name == "__init__" and any(map(is_self, call.operands[1:2]))
    return bool(call.name) and (is_super or is_explicit or is_self(receiver))


def results(program: Program, context: CallContext) -> Iterator[Pointee]:
    procedure = context.procedure
    if isinstance(procedure.node, ast.AsyncFunctionDef):
        yield Pointee(PointeeKind.ANYTHING)
    elif first := next(procedure.all(Opcode.YIELD), None):
        yield Pointee(PointeeKind.CONTAINER, "generator", first, context)
    else:
        for each in procedure.all(Opcode.RETURN):
            yield from program.points_to(each.operands[0], context)
        ends = (block for block in procedure.blocks[-1].predecessors if block.predecessors)
        if any(all(i.opcode is not Opcode.RETURN for i in end.instructions) for end in ends):
            yield NONE
