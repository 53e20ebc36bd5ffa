"""The effects of the calls that zero, clip or apply gradients."""

from __future__ import annotations

from autofix.dataflow.calls import callees
from autofix.dataflow.fields import is_data
from autofix.dataflow.groups import (
    EVERY_PARAMETER,
    ParameterGroup,
    group_of,
    is_optimizer,
)
from autofix.dataflow.library import (
    MODEL_PACKAGES,
)
from autofix.dataflow.pointees import (
    NONE,
    UNSEEN,
    Placed,
    Pointee,
    PointeeKind,
)
from autofix.dataflow.program import Program
from autofix.dataflow.side_effects import Aspect, SideEffect

CLIPS = ("clip_grad_norm_", "clip_grad_value_", "clip_grad_norm", "clip_gradients", "unscale_")


def gradient_call(program: Program, where: Placed) -> list[SideEffect] | None:
    """The effects of a `zero_grad`, a step or a clip outside the project. None for another call."""
    call, context = where
    name = call.name or call.operands[0].name
    if name not in ("zero_grad", "step", *CLIPS):
        return None
    owners = (
        [e for e in program.points_to(call.operands[0], context) if e != NONE] if call.name else []
    )
    called = callees(program, call, context)
    is_own = any(each.kind is PointeeKind.FUNCTION for each in called)
    if is_own and not all(is_optimizer(program, each) for each in owners or [NONE]):
        return None
    if name in CLIPS:
        given = call.argument(0, "parameters", "optimizer")
        group = group_of(program, given, context) if given else EVERY_PARAMETER
        found = [SideEffect(Aspect.GRADIENTS, True, where, group.owners, group=group)]
        return found + _wrapper_state(owners, where)
    if name == "zero_grad":
        group = group_of(program, call.operands[0], context)
        is_module = all(
            each.kind is PointeeKind.OUTSIDE and each.name.partition(".")[0] in MODEL_PACKAGES
            for each in owners
        )
        group = group if is_module else _known(group)
        return [SideEffect(Aspect.ZERO, True, where, group.owners, group=group)]
    subject = _stepped(program, where, owners)
    if subject is None:
        return None
    group = _known(group_of(program, *subject))
    optimizers = group.optimizer.objects if group.optimizer else ()
    is_checked = bool(optimizers) and all(
        each.kind is PointeeKind.OPTIMIZER and each.site and not each.site.argument(-1, "fused")
        for each in optimizers
    )
    found = [
        SideEffect(Aspect.GRADIENTS, False, where, group.owners, group=group),
        SideEffect(Aspect.VALUE, True, where, group.owners, is_checked=is_checked),
        SideEffect(Aspect.SETTINGS, True, where, group.owners),
    ]
    if subject.instruction is not call.operands[0]:
        found += _wrapper_state(owners, where)
    elif call.labels:  # The argument of an optimizer's own step is a closure.
        found.append(SideEffect(Aspect.UNKNOWN, True, where))
    return found


def _wrapper_state(receivers: list[Pointee], where: Placed) -> list[SideEffect]:
    """The effects on a gradient scaler, which keeps what it finds until its next `update`."""
    objects = frozenset(each for each in receivers if each.kind is PointeeKind.OUTSIDE)
    is_changed = not all(each.name.endswith("GradScaler") for each in objects)
    return [SideEffect(Aspect.MODE, is_changed, where, objects)] if objects else []


def _known(group: ParameterGroup) -> ParameterGroup:
    """The group, allowing that an unseen object may be an optimizer with any parameters."""
    if group.optimizer or not any(each.kind in UNSEEN for each in group.owners):
        return group
    return ParameterGroup(EVERY_PARAMETER.owners, group.wholes, next(iter(group.wholes), None))


def _stepped(program: Program, where: Placed, receivers: list[Pointee]) -> Placed | None:
    """The optimizer that a call named `step` steps. None for a scheduler or a simulator."""
    call, context = where
    if any(is_optimizer(program, each) for each in receivers):
        return Placed(call.operands[0], context)
    given = call.argument(0, "optimizer")
    if given and any(is_optimizer(program, each) for each in program.points_to(given, context)):
        return Placed(given, context)
    for each in receivers:
        inner = None
        if each.kind is PointeeKind.OUTSIDE and each.site:
            inner = each.site.argument(0, "optimizer")
        if inner and any(is_optimizer(program, e) for e in program.points_to(inner, each.context)):
            if "schedule" not in each.name.lower():
                return Placed(inner, each.context)
        elif (
            each.kind in UNSEEN
            and not call.labels
            and not is_data(each)
            and "schedule" not in each.root.name
        ):
            return Placed(call.operands[0], context)
    return None
