"""Whether an optimizer's gradients are surely zero when an instruction is reached.

The search goes backwards, and up into the callers. Each path has to end at a `zero_grad` of that
optimizer before it meets anything that may give one of its parameters a gradient.
"""

from __future__ import annotations

from autofix.dataflow.effects import effects_of
from autofix.dataflow.gradients import GradientReader, Staleness
from autofix.dataflow.groups import ParameterGroup, group_of, may_overlap
from autofix.dataflow.instructions import Instruction, Procedure
from autofix.dataflow.pointees import CallContext, Placed, PointeeKind
from autofix.dataflow.program import Program
from autofix.dataflow.side_effects import Aspect, SideEffect
from autofix.proof.gradient_feeds import sources_of_pass


def is_zero_before(program: Program, point: Instruction, optimizer: Instruction) -> bool:
    """Whether the optimizer's gradients are zero whenever the point is reached.

    Both instructions lie in one function, each of whose calls may mean another optimizer.
    """

    def is_zero(context: CallContext | None) -> bool:
        group = group_of(program, optimizer, context)
        reader = GradientReader(Placed(point, context), group)
        return not _AnyGradient(program, group).reaches(reader)

    if is_zero(None):
        return True
    callers = list(program.callers(point.procedure))
    return bool(callers) and None not in callers and all(map(is_zero, callers))


class _AnyGradient(Staleness):
    """Whether any gradient at all can reach a reader of the group."""

    def __init__(self, program: Program, group: ParameterGroup) -> None:
        super().__init__(program, ())
        self._group = group

    def _is_changed_by_imports(self, module: Procedure) -> bool:
        return True

    def _is_changed(self, each: Instruction, context: CallContext | None) -> bool:
        key = ("effects", each, context)
        effects = self._program.remembered(key, lambda: effects_of(self._program, [each], context))
        return any(map(self._may_fill, effects))

    def _may_fill(self, effect: SideEffect) -> bool:
        program, group = self._program, self._group
        match effect.subject:
            case Aspect.BACKWARD if effect.group:
                return may_overlap(program, effect.group.owners, group.owners)
            case Aspect.BACKWARD:
                below = sources_of_pass(program, effect)
                is_unseen = any(e.root.kind is PointeeKind.GIVEN for e in below)
                return is_unseen or may_overlap(program, below, group.owners)
            case Aspect.GRADIENTS:
                return effect.is_write
            case Aspect.FIELD:  # The name of the optimizer may come to mean another one.
                path = group.optimizer.path if group.optimizer else ()
                return effect.is_write and effect.name in path
        return effect.subject is Aspect.UNKNOWN
