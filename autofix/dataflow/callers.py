"""Who calls a function of the project.

A function is followed from its definition to the calls that it reaches. A constructor is called
through its class, and a module's `forward` through its instances, so those are followed too.
"""

from __future__ import annotations

from collections.abc import Iterator

from autofix.dataflow.arguments import APPLIED
from autofix.dataflow.calls import entered, targets
from autofix.dataflow.classes import class_of_method, methods_of, outside_bases, subclasses
from autofix.dataflow.containers import layer_name
from autofix.dataflow.flows import Arrival, Following, ValueFlow
from autofix.dataflow.instructions import Instruction, Opcode, Procedure
from autofix.dataflow.memo import query
from autofix.dataflow.pointees import CallContext, Pointee
from autofix.dataflow.program import Program
from autofix.dataflow.uses import flows
from autofix.dataflow.variables import definition_of, self_name

CALLED_THROUGH_INSTANCES = ("forward", "__call__")
_PASSIVE_BASES = ("torch.nn.", "torch.optim.", "torch.jit.ScriptModule")
"""The outside classes that call no method of a subclass under an ordinary name."""


@query
def callers(program: Program, procedure: Procedure) -> Iterator[CallContext | None]:
    yield from known_callers(program, procedure)
    if any(in_sequential(program, each) for each in _arrivals(program, procedure)):
        yield None


def known_callers(program: Program, procedure: Procedure) -> Iterator[CallContext | None]:
    """The callers, leaving out the Sequentials that hold an instance of the method's class."""
    arrivals = _arrivals(program, procedure)
    calls = dict.fromkeys(each.value for each in arrivals if each.arrival is Arrival.CALLEE)
    for call in calls:
        yield from (each for each in entered(program, call, None) if each.procedure is procedure)
    handed = [each.value for each in arrivals if each.arrival is Arrival.HANDED]
    applied = [
        each
        for each in handed
        if each.name == "apply" and procedure.name not in ("__init__", *CALLED_THROUGH_INSTANCES)
    ]
    yield from (program.context(procedure, None, each, skipped=APPLIED) for each in applied)
    if (
        len(handed) > len(applied)
        or not (calls or applied)
        or _may_be_called_by_base(program, procedure)
    ):
        yield None


def in_sequential(program: Program, flow: ValueFlow) -> bool:
    """Whether the flow arrives at the call of a Sequential that holds the value."""
    if flow.arrival is not Arrival.CALLEE or not flow.keys:
        return False
    called = targets(program, flow.value, flow.context)
    return any(layer_name(program, each) == "Sequential" for each in called)


def _may_be_called_by_base(program: Program, method: Procedure) -> bool:
    cls, name = class_of_method(method), method.name
    if cls is None or name in ("__init__", "__call__"):
        return False
    bases = [base for each in subclasses(program, cls) for base in outside_bases(program, each)]
    is_hook = name.startswith("on_") or name.endswith("_step") or name in ("forward", "backward")
    return name.startswith("__") or (
        is_hook and not all(b.startswith(_PASSIVE_BASES) for b in bases)
    )


@query
def _arrivals(program: Program, procedure: Procedure) -> Iterator[ValueFlow]:
    """Where the function, or an object that stands for it, is called or leaves the project."""
    made, cls = definition_of(procedure), class_of_method(procedure)
    starts = [made] if made else []
    if cls and procedure.name == "__init__":
        classes = subclasses(program, cls)
        starts = [each.site for each in classes if each.site]
        others = (m for each in classes for m in methods_of(each) if m is not procedure)
        calls = (call for method in others for call in method.all(Opcode.CALL))
        yield from (
            ValueFlow(c, None, arrival=Arrival.CALLEE) for c in calls if c.name == "__init__"
        )
    elif cls and procedure.name in CALLED_THROUGH_INSTANCES:
        starts += instances(program, cls)
        for each in subclasses(program, cls):
            found = flows(program, each.site, None, Following.OBJECT) if each.site else ()
            yield from (flow for flow in found if flow.arrival is Arrival.HANDED)
    for start in starts:
        found = flows(program, start, None, Following.OBJECT)
        yield from (each for each in found if each.arrival in (Arrival.CALLEE, Arrival.HANDED))


@query
def instances(program: Program, cls: Pointee) -> Iterator[Instruction]:
    """The calls that make an instance of the class or a subclass, and their methods' `self`."""
    for each in subclasses(program, cls):
        if each.site:
            for flow in flows(program, each.site, None, Following.OBJECT):
                is_called = flow.arrival is Arrival.CALLEE
                if is_called and each in targets(program, flow.value, flow.context):
                    yield flow.value
        for method in methods_of(each):
            if name := self_name(method.source, method.node):
                yield method.parameters[name]
