"""Following a value forwards: where it goes, and so who calls a function or changes a list.

The search passes through variables, fields, containers, arguments and results. It notes the keys
of the containers around the value, so in `nets = {"pi": actor}; nets["pi"](x)` it knows that `nets`
only holds the actor, and that the call is of the actor itself. It errs towards finding too much,
and its users check each candidate with the points-to analysis.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from autofix import limits
from autofix.dataflow.flow_steps import FlowStep
from autofix.dataflow.flows import Arrival, Following, ValueFlow
from autofix.dataflow.instructions import Instruction, Opcode
from autofix.dataflow.memo import query
from autofix.dataflow.pointees import CallContext, Placed, PointeeKind
from autofix.dataflow.program import Program


def uses(program: Program, value: Instruction, context: CallContext | None) -> tuple[Placed, ...]:
    """The instructions that may evaluate to the value itself."""
    found = flows(program, value, context, Following.OBJECT)
    exact = (each for each in found if not each.keys and each.arrival is Arrival.RESULT)
    return tuple(Placed(each.value, each.context) for each in exact)


@query
def flows(
    program: Program, value: Instruction, context: CallContext | None, following: Following
) -> Iterator[ValueFlow]:
    made = program.points_to(value, context) if value.opcode is Opcode.CALL else ()
    is_module = any(each.kind in (PointeeKind.LAYER, PointeeKind.INSTANCE) for each in made)
    step = FlowStep(program, following, is_module)
    found = {ValueFlow(value, context): None}
    pending = list(found)
    visits = defaultdict[Instruction, int](int)
    while pending:
        program.memo.spend()
        flow = pending.pop()
        if flow.arrival is not Arrival.RESULT:
            continue
        for user in flow.value.users:
            for reached in step.through(flow, user):
                if reached in found:
                    continue
                is_crowded = visits[reached.value] >= limits.FLOWS_PER_INSTRUCTION
                new = reached.widened() if is_crowded else reached
                if new not in found:
                    found[new] = None
                    visits[new.value] += 1
                    pending.append(new)
    yield from found
