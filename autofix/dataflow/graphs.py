"""Which parameters a tensor's autograd graph may reach, and which backward passes may reach it.

The sources of a tensor are found backwards, from each result to the operands that it is
differentiable in. For `loss = critic(actor(x).detach())` they hold the critic, and not the actor.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from autofix.dataflow.calls import callees, targets
from autofix.dataflow.containers import items
from autofix.dataflow.fields import DETACHED, is_data, objects_of
from autofix.dataflow.flows import Arrival, Following
from autofix.dataflow.instructions import Instruction, Opcode
from autofix.dataflow.library import (
    BACKWARD_CALLS,
    called_name,
    is_differentiable,
    method_named,
    op_named,
)
from autofix.dataflow.memo import query
from autofix.dataflow.partials import partials_called
from autofix.dataflow.pointees import (
    ANYTHING,
    TENSORS,
    UNSEEN,
    CallContext,
    Placed,
    Pointee,
    PointeeKind,
)
from autofix.dataflow.program import Program
from autofix.dataflow.uses import flows
from autofix.dataflow.variables import definitions

_MAY_HOLD_GRAPH = (
    TENSORS
    | UNSEEN
    | {PointeeKind.CONTAINER, PointeeKind.WEIGHTS, PointeeKind.LAYER, PointeeKind.INSTANCE}
)


def sources(
    program: Program, value: Instruction, context: CallContext | None
) -> frozenset[Pointee]:
    """The modules, leaves, unknown values and intermediate tensors below the value in its graph."""

    def derive() -> frozenset[Pointee]:
        found: set[Pointee] = set()
        # A value that points to nothing was put in its place by code out of sight.
        pending = list(program.points_to(value, context) or [ANYTHING])
        while pending:
            each = pending.pop()
            if each not in found and _may_have_graph(each):
                program.memo.spend()
                found.add(each)
                pending += _below(program, each)
                if each.kind is PointeeKind.TENSOR and each.site:
                    given = (program.points_to(e, each.context) for e in each.site.operands[1:2])
                    pending += [] if all(given) else [ANYTHING]
        return frozenset(each for each in found if each.kind is not PointeeKind.CONTAINER)

    return program.remembered(("sources", value, context), derive)


def _may_have_graph(pointee: Pointee) -> bool:
    if pointee.kind is PointeeKind.GRADIENT:
        return False
    if pointee.kind is PointeeKind.MEMBER and pointee.root.kind in TENSORS:
        return False
    is_detached = pointee.kind in TENSORS and pointee.name == DETACHED
    return pointee.kind in _MAY_HOLD_GRAPH and not is_data(pointee) and not is_detached


@query
def _below(program: Program, tensor: Pointee) -> Iterator[Pointee]:
    site, context = tensor.site, tensor.context
    if tensor.kind is PointeeKind.CONTAINER:
        yield from items(program, [tensor])
    elif (
        tensor.kind in (PointeeKind.MEMBER, PointeeKind.WEIGHT, PointeeKind.WEIGHTS)
        and tensor.parent
    ):
        if tensor.kind is not PointeeKind.MEMBER or tensor.parent.kind in UNSEEN:
            yield tensor.parent
    elif site is not None and tensor.kind in (PointeeKind.TENSOR, PointeeKind.OUTSIDE):
        if not any(each.is_under_no_grad for each in Placed(site, context).calls()):
            outer = _inner_module_call(context)
            if outer and outer.call and outer.receiver:
                yield outer.receiver
                for argument in outer.call.operands[1:]:
                    yield from program.points_to(argument, outer.caller)
                for made, home in partials_called(program, outer.call, outer.caller):
                    yield from objects_of(program, (Placed(e, home) for e in made.operands[2:]))
                return
            yield from _operands(program, site, context)
        if tensor.kind is PointeeKind.TENSOR:
            for value, inner in program.uses(site, context):
                for written in _written_into(value):
                    yield from program.points_to(written, inner)


def _inner_module_call(context: CallContext | None) -> CallContext | None:
    """The call of a module by another module's `forward` that the context lies in, if any.

    Such a module is taken as a whole, which spares reading each layer of a deep network.
    """
    calls = []
    while context is not None:
        if context.procedure.name == "forward" and context.receiver:
            calls.append(context)
        context = context.caller
    return calls[-2] if len(calls) > 1 else None


def trainable(program: Program, below: Iterable[Pointee]) -> list[Pointee]:
    """The sources of a graph that are parameters, modules or unknown, not mere results."""

    def may_learn(each: Pointee) -> bool:
        if each.kind is PointeeKind.OUTSIDE and each.site and each.site.opcode is Opcode.CALL:
            called = callees(program, each.site, each.context)
            return any(one.kind is PointeeKind.OUTSIDE for one in called)
        if each.kind is PointeeKind.MEMBER:
            return each.name.startswith(("weight", "bias"))
        return each.kind not in (PointeeKind.TENSOR, PointeeKind.OUTSIDE)

    return [each for each in below if may_learn(each)]


def _operands(
    program: Program, site: Instruction, context: CallContext | None
) -> Iterator[Pointee]:
    if site.opcode is not Opcode.CALL:
        if site.name != "Compare":
            for operand in site.operands:
                yield from program.points_to(operand, context)
        return
    is_connected = False
    for callee in callees(program, site, context):
        owner = callee.parent if callee.kind is PointeeKind.MEMBER else None
        spec = method_named(callee.name) if owner else op_named(callee.name)
        is_clip = callee.name.startswith("torch.nn.utils.clip")
        if callee.name == "torch.autograd.grad":
            flag = site.argument(4, "create_graph")
            is_connected |= flag is not None and flag.literal is not False
        elif not is_clip and (spec is None or is_differentiable(spec)):
            is_connected = True
            if owner is None or owner.kind is PointeeKind.CLASS:
                yield callee
            elif spec is not None or owner.kind is PointeeKind.LAYER or owner.kind in TENSORS:
                yield owner
            else:
                yield callee
    if is_connected:
        for operand in site.operands[1:]:
            yield from program.points_to(operand, context)


def _written_into(tensor: Instruction) -> Iterator[Instruction]:
    """What is written into the tensor or into a view of it, and so joins its graph."""
    seen, pending = {tensor}, [tensor]
    while pending:
        value = pending.pop()
        for user in (each for each in value.users if each.operands[0] is value):
            spec = method_named(user.name) if user.opcode is Opcode.CALL and user.name else None
            is_write = user.opcode in (Opcode.SET_ITEM, Opcode.AUGMENT) or (
                spec and spec.returns == "written"
            )
            if is_write and not user.is_under_no_grad:
                yield from user.operands[1:]
            is_view = user.opcode is Opcode.ITEM or (spec and spec.returns in ("view", "written"))
            later = [user] if is_view else []
            if user.opcode is Opcode.STORE and value is not tensor:
                later = list(definitions(user.procedure).loads_of.get(user, ()))
            pending += (each for each in later if each not in seen)
            seen.update(later)


def loss_of(
    program: Program, call: Instruction, context: CallContext | None
) -> list[Instruction] | None:
    """What a call backpropagates, its seeds included. None if it is no backward pass."""
    if call.opcode is not Opcode.CALL:
        return None
    if called_name(call) not in (*BACKWARD_CALLS, "grad"):
        return None
    for target in targets(program, call, context):
        if target.kind is PointeeKind.IMPORTED and target.name.startswith("torch.autograd."):
            # The second argument is the seeds for `backward`, and the inputs for `grad`.
            skipped = ("inputs",) if target.name.endswith("backward") else ("inputs", 1)
            return [each for label, each in call.arguments if label not in skipped]
        if (
            target.kind is PointeeKind.MEMBER
            and target.parent
            and call.name != "grad"
            and not is_data(target)
        ):
            is_own = (
                target.parent.kind in TENSORS
                or not call.argument(0)
                or (target.root.kind is not PointeeKind.OUTSIDE and call.name == "backward")
            )
            given = [each for label, each in call.arguments if label in (0, "gradient", "loss")]
            return [call.operands[0], *given] if is_own else given
    return None


def passes_through(
    program: Program, value: Instruction, following: Following = Following.GRAPH
) -> Iterator[tuple[Placed, bool]]:
    """The backward passes that may run through the value, each with True.

    With False come the places where what is computed from it leaves the project's sight.
    """
    for flow in flows(program, value, None, following):
        if flow.arrival is Arrival.HANDED:
            yield Placed(flow.value, flow.context), False
        elif flow.arrival is Arrival.RESULT:
            for user in flow.value.users:
                if flow.value in (loss_of(program, user, flow.context) or ()):
                    yield Placed(user, flow.context), True
