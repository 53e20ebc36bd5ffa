"""Which parameters a tensor's autograd graph may reach, and which backward passes may reach it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from autofix.dataflow.calls import callees, targets
from autofix.dataflow.containers import items
from autofix.dataflow.fields import DETACHED, is_data
from autofix.dataflow.flows import Arrival, Following
from autofix.dataflow.instructions import Instruction, Opcode
from autofix.dataflow.library import BACKWARD_CALLS, is_differentiable, method_named, op_named
from autofix.dataflow.pointees import TENSORS, UNSEEN, CallContext, Placed, Pointee, PointeeKind
from autofix.dataflow.program import Program
from autofix.dataflow.uses import flows
from autofix.dataflow.variables import definitions


def sources(
    program: Program, value: Instruction, context: CallContext | None
) -> frozenset[Pointee]:
    """The modules, leaves, unknown values and intermediate tensors below the value in its graph."""

    def derive() -> frozenset[Pointee]:
        found: set[Pointee] = set()
        pending = list(program.points_to(value, context))
        while pending:
            each = pending.pop()
            if each not in found and _may_have_graph(each):
                program.memo.spend()
                found.add(each)
                pending += _below(program, each)
        return frozenset(each for each in found if each.kind is not PointeeKind.CONTAINER)

    return program.remembered(("sources", value, context), derive)


def _may_have_graph(pointee: Pointee) -> bool:
    if (
        pointee.kind is PointeeKind.GRADIENT
        or pointee.kind is PointeeKind.MEMBER
        and pointee.root.kind in TENSORS
    ):
        return False
    is_object = pointee.kind in TENSORS | UNSEEN | {
        PointeeKind.CONTAINER,
        PointeeKind.WEIGHTS,
        PointeeKind.LAYER,
        PointeeKind.INSTANCE,
    }
    return (
        is_object
        and not is_data(pointee)
        and (pointee.name != DETACHED or pointee.kind not in TENSORS)
    )


def _below(program: Program, tensor: Pointee) -> Iterator[Pointee]:
    site, context = tensor.site, tensor.context
    if tensor.kind is PointeeKind.CONTAINER:
        yield from items(program, [tensor])
    elif (
        tensor.kind in (PointeeKind.MEMBER, PointeeKind.WEIGHT, PointeeKind.WEIGHTS)
        and tensor.parent
    ):
        yield from (
            [tensor.parent]
            if tensor.kind is not PointeeKind.MEMBER or tensor.parent.kind in UNSEEN
            else ()
        )
    elif site is not None and tensor.kind in (PointeeKind.TENSOR, PointeeKind.OUTSIDE):
        if any(each.is_under_no_grad for each in Placed(site, context).calls()):
            pass
        elif (outer := _inner_module_call(context)) and outer.call and outer.receiver:
            yield outer.receiver
            yield from (
                p for e in outer.call.operands[1:] for p in program.points_to(e, outer.caller)
            )
            return
        else:
            yield from _operands(program, site, context)
        for value, inner in (
            program.uses(site, context) if tensor.kind is PointeeKind.TENSOR else ()
        ):
            for written in _written_into(value):
                yield from program.points_to(written, inner)


def _inner_module_call(context: CallContext | None) -> CallContext | None:
    """The call of a module by another module's `forward` that the context lies in, if any.

    Such a module is taken as a whole, which spares reading each layer of a deep network.
    """
    calls = []
    while context is not None:
        calls += [context] if context.procedure.name == "forward" and context.receiver else []
        context = context.caller
    return calls[-2] if len(calls) > 1 else None


def trainable(program: Program, below: Iterable[Pointee]) -> list[Pointee]:
    """Those of a graph's sources that are parameters, modules or unknown, and no mere results."""

    def may_learn(each: Pointee) -> bool:
        if each.kind is PointeeKind.OUTSIDE and each.site and each.site.opcode is Opcode.CALL:
            called = callees(program, each.site, each.context)
            return any(one.kind is PointeeKind.OUTSIDE for one in called)
        is_weight = each.name.startswith(("weight", "bias"))
        return (
            is_weight
            if each.kind is PointeeKind.MEMBER
            else each.kind not in (PointeeKind.TENSOR, PointeeKind.OUTSIDE)
        )

    return [each for each in below if may_learn(each)]


def _operands(
    program: Program, site: Instruction, context: CallContext | None
) -> Iterator[Pointee]:
    operands = site.operands if site.opcode is not Opcode.CALL else site.operands[1:]
    is_connected = site.opcode is not Opcode.CALL and site.name != "Compare"
    for callee in callees(program, site, context) if site.opcode is Opcode.CALL else ():
        is_method = callee.kind is PointeeKind.MEMBER and callee.parent is not None
        spec = method_named(callee.name) if is_method else op_named(callee.name)
        if callee.name == "torch.autograd.grad":
            flag = site.argument(4, "create_graph")
            is_connected |= flag is not None and flag.literal is not False
        elif not callee.name.startswith("torch.nn.utils.clip") and (
            spec is None or is_differentiable(spec)
        ):
            is_connected = True
            if (
                callee.parent is not None
                and is_method
                and callee.parent.kind is not PointeeKind.CLASS
            ):
                yield (
                    callee
                    if spec is None
                    and callee.parent.kind is not PointeeKind.LAYER
                    and callee.parent.kind not in TENSORS
                    else callee.parent
                )
            else:
                yield callee
    for operand in operands if is_connected else ():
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
            is_named = user.opcode is Opcode.STORE and value is not tensor
            later = (
                definitions(user.procedure).loads_of.get(user, ())
                if is_named
                else [user] * bool(is_view)
            )
            pending += (each for each in later if each not in seen)
            seen.update(later)


def loss_of(
    program: Program, call: Instruction, context: CallContext | None
) -> list[Instruction] | None:
    """What a call backpropagates, its seeds included. None if it is no backward pass."""
    if call.opcode is not Opcode.CALL or (call.name or call.operands[0].name) not in (
        *BACKWARD_CALLS,
        "grad",
    ):
        return None
    for target in targets(program, call, context):
        if target.kind is PointeeKind.IMPORTED and target.name.startswith("torch.autograd."):
            return [
                each
                for label, each in call.arguments
                if label not in ("inputs", 1) or target.name.endswith("backward") and label == 1
            ]
        if (
            target.kind is PointeeKind.MEMBER
            and target.parent
            and call.name != "grad"
            and not is_data(target)
        ):
            is_own = (
                target.parent.kind in TENSORS
                or not call.argument(0)
                or target.root.kind is not PointeeKind.OUTSIDE
                and call.name == "backward"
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
        for user in flow.value.users if flow.arrival is Arrival.RESULT else ():
            if flow.value in (loss_of(program, user, flow.context) or ()):
                yield Placed(user, flow.context), True
