"""What a `functools.partial` that binds only keywords calls, and what it adds to the call.

    block = partial(ResBlock, act=nn.ReLU)
    block(64)                                # makes a ResBlock, whose `act` is nn.ReLU

The partial itself stays an object from outside. Only a call of it is seen through.
"""

from __future__ import annotations

from collections.abc import Iterator

from autofix.dataflow.arguments import arguments_for, default_for, is_starred, procedure_of
from autofix.dataflow.classes import class_members, own_ancestors
from autofix.dataflow.fields import called_objects
from autofix.dataflow.flows import Arrival, ValueFlow
from autofix.dataflow.instructions import Instruction, Key, Label, Procedure
from autofix.dataflow.library import PARTIAL, may_set_option
from autofix.dataflow.pointees import PLAIN, CallContext, Placed, Pointee, PointeeKind
from autofix.dataflow.program import Program
from autofix.libraries import tables
from autofix.libraries.tables import Spec


def _binds_only_keywords(made: Instruction) -> bool:
    keywords = (isinstance(each, str) or each is Label.KEYWORDS for each in made.labels[1:])
    return made.labels[:1] == (0,) and all(keywords)


def _is_followed(program: Program, callee: Pointee) -> bool:
    """Whether the analyses look for the bound keywords when this is called."""
    if callee.kind is PointeeKind.CLASS:
        return bool(_functions_of(program, callee))
    if callee.kind is PointeeKind.IMPORTED and callee.name.startswith("torch.nn."):
        return tables.layer(callee.name.rpartition(".")[2]) is not None
    return callee.kind is PointeeKind.FUNCTION


def _made_by(callee: Pointee) -> Placed | None:
    is_partial = callee.kind is PointeeKind.OUTSIDE and callee.name == PARTIAL
    return Placed(callee.site, callee.context) if is_partial and callee.site else None


def unwrapped(program: Program, callee: Pointee) -> Iterator[Pointee]:
    """What a call of the object calls, which is the object itself unless it is such a partial."""
    made = _made_by(callee)
    if made is None or not _binds_only_keywords(made.instruction):
        yield callee
        return
    for each in program.points_to(made.instruction.operands[1], made.context):
        yield each if _is_followed(program, each) else callee


def partials_called(
    program: Program, call: Instruction, context: CallContext | None
) -> Iterator[Placed]:
    """The calls of `partial` whose keywords may be added to this call."""
    return filter(None, map(_made_by, called_objects(program, call, context)))


def bound_keywords(
    program: Program, call: Instruction, context: CallContext | None, parameter: Instruction
) -> Iterator[tuple[str | Label, Placed]]:
    """The values that a partial may add to the call for this parameter, each with its label."""
    for made, outer in partials_called(program, call, context):
        for label, value in _keywords_for(made, parameter):
            yield label, Placed(value, outer)


def _keywords_for(
    made: Instruction, parameter: Instruction
) -> list[tuple[str | Label, Instruction]]:
    """The keywords of a call of `partial` that may go to the parameter."""
    given = arguments_for(made, parameter, len(parameter.procedure.parameters))
    return [(label, value) for label, value in given if not isinstance(label, int)]


def partial_flows(
    program: Program, flow: ValueFlow, made: Instruction, label: Key
) -> Iterator[ValueFlow]:
    """Where an argument of `partial` goes: a callee to the result, a keyword to its parameter."""
    is_plain = _binds_only_keywords(made)
    wrapped = program.points_to(made.operands[1], flow.context) if is_plain else ()
    own = [e for e in wrapped if _is_followed(program, e) and e.kind is not PointeeKind.IMPORTED]
    if not is_plain or len(own) < len(wrapped):
        yield flow.to(made, Arrival.HANDED)
    if label == 0:
        yield flow.to(made)
    for function in (each for callee in own for each in _functions_of(program, callee)):
        for parameter in function.parameters.values():
            if any(each is flow.value for _, each in _keywords_for(made, parameter)):
                given = ValueFlow(parameter, None, flow.keys)
                yield given.wrapped(label) if is_starred(parameter) else given


def _functions_of(program: Program, callee: Pointee) -> list[Procedure]:
    """The function itself, or the class's constructor."""
    found = [callee]
    if callee.kind is PointeeKind.CLASS:
        found = class_members(program, own_ancestors(program, callee), "__init__") or []
    return [procedure_of(each) for each in found if each.kind is PointeeKind.FUNCTION]


def may_have_option(program: Program, layer: Pointee, spec: Spec, option: str) -> bool:
    """Whether the call that made one of torch's layers, or a partial, may turn the option on."""
    if layer.site is None or option not in spec.init:
        return False
    partials = (made for made, _ in partials_called(program, layer.site, layer.context))
    return may_set_option(layer.site, spec.init, option) or any(
        option in made.labels or Label.KEYWORDS in made.labels for made in partials
    )


def takes_shared_value(
    program: Program, call: Instruction, parameter: Instruction, skipped: int
) -> bool:
    """Whether the parameter may get a default or a bound value that can change.

    All such calls share that value.
    """
    default = default_for(parameter, arguments_for(call, parameter, skipped))
    values = [placed for _, placed in bound_keywords(program, call, None, parameter)]
    values += [Placed(default, None)] if default else []
    return any(each.kind not in PLAIN for value in values for each in program.points_to(*value))
