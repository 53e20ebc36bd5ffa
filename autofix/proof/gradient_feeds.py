"""Comparing what feeds each gradient under two orders of the same statements.

    opt.zero_grad(); a.backward(); b.backward(); opt.step()
    opt.zero_grad(); b.backward(); a.backward(); opt.step()     # the same passes feed the step

Each step, clip and read must be fed by the same passes in both orders, and whatever else the passes
now leave behind must be dead.
"""

from __future__ import annotations

import ast
from collections import Counter
from collections.abc import Hashable, Sequence
from typing import NamedTuple

from autofix.dataflow.gradients import (
    GradientReader,
    Staleness,
    definite_only,
    for_any_caller,
    for_each_caller,
    readers,
    zeroes_surely,
)
from autofix.dataflow.graphs import sources
from autofix.dataflow.groups import ParameterGroup, covers, may_overlap
from autofix.dataflow.instructions import Instruction
from autofix.dataflow.pointees import Placed, Pointee
from autofix.dataflow.program import Program
from autofix.dataflow.references import path_of, stands_for_several
from autofix.dataflow.side_effects import Aspect, SideEffect
from autofix.proof.dead_gradient import unseen_graph_doubts
from autofix.proof.doubts import Doubts, code_of, doubt

GRADIENT_ASPECTS = (Aspect.BACKWARD, Aspect.ZERO, Aspect.GRADIENTS)
_EARLIER = "what was there before the first of the statements"


class StatementEffects(NamedTuple):
    node: ast.stmt
    instructions: list[Instruction]
    effects: list[SideEffect]


def gradient_doubts(
    program: Program,
    before: list[StatementEffects],
    after: list[StatementEffects],
    confined: dict[Instruction, ParameterGroup],
    zeroed: Sequence[StatementEffects] = (),
) -> Doubts:
    """The doubts about whether the gradients are the same in both orders of the statements.

    `confined` holds the group that each pass with a new `inputs=` lists. `zeroed` holds the
    `zero_grad` statements that would change nothing if they ran first.
    """
    old = _Gradients(program, [*zeroed, *before], {})
    new = _Gradients(program, [*zeroed, *after], confined)

    def differs(group: ParameterGroup, reader: SideEffect | None) -> bool:
        return all(
            old.feeding(group, reader, by_graph=by_graph)
            != new.feeding(group, reader, by_graph=by_graph)
            for by_graph in (False, True)
        )

    for _, event in old.events:
        if event.subject is Aspect.GRADIENTS and event.group and differs(event.group, event):
            yield doubt("{} may get different gradients", code_of(event.where.instruction))
    window = [each for statement in before for each in statement.instructions]
    stale = Staleness(program, [Placed(each, None) for each in window])

    def may_notice(reader: GradientReader) -> bool:
        is_own = differs(reader.group, None)
        is_changed = (
            is_own
            or differs(definite_only(reader.group), None)
            or old.may_concern_sibling(reader.group)
        )
        return (
            is_changed
            and stale.reaches(reader, window, only_others=not is_own)
            and any(stale.reaches(each, window) for each in for_each_caller(program, reader))
        )

    for reader in filter(may_notice, readers(program)):
        is_beside = reader.where.instruction.procedure is window[0].procedure
        if not is_beside or may_notice(for_any_caller(program, reader)):
            code = code_of(reader.where.instruction)
            yield doubt("{} may read leftover gradients, which the fix changes", code)


def sources_of_pass(program: Program, backward: SideEffect) -> frozenset[Pointee]:
    """What the losses of the backward pass were computed from."""
    losses = backward.name if isinstance(backward.name, tuple) else ()
    return frozenset().union(*(sources(program, each, backward.where.context) for each in losses))


class _Gradients:
    """What one order of the statements does to the gradients."""

    def __init__(
        self,
        program: Program,
        statements: list[StatementEffects],
        confined: dict[Instruction, ParameterGroup],
    ) -> None:
        self._program = program
        self.events = [
            (each, effect._replace(group=confined.get(effect.where.instruction, effect.group)))
            for each in statements
            for effect in each.effects
            if effect.subject in GRADIENT_ASPECTS
        ]

    def feeding(
        self, group: ParameterGroup, reader: SideEffect | None, *, by_graph: bool
    ) -> list[Hashable]:
        """What makes up the group's gradient at the reader or, with none, after the last statement.

        Passes that follow each other stand together, as the order of a sum does not matter.
        """
        program = self._program
        found: list[Hashable] = [_EARLIER]
        passes: Counter[Hashable] = Counter()
        for statement, event in self.events:
            if reader and event.where == reader.where and event.subject is reader.subject:
                break
            if event.subject is Aspect.BACKWARD:
                if token := self._contribution(event, group, by_graph=by_graph):
                    passes[token] += 1
            elif (
                event.is_write
                and event.group
                and may_overlap(program, event.group.owners, group.owners)
            ):
                is_own = reader is not None and any(
                    e.where == reader.where for e in statement.effects
                )
                is_sure = zeroes_surely(
                    event, reader.where if reader and is_own else None, statement.instructions[0]
                )
                if event.subject is Aspect.ZERO and is_sure and covers(program, event.group, group):
                    found = []
                else:
                    found += [frozenset(passes.items()), event.where]
                passes = Counter()
        return [*found, frozenset(passes.items())]

    def may_concern_sibling(self, group: ParameterGroup) -> bool:
        """Whether the group may be another instance's, though it has a name that is used here."""
        program, names = self._program, filter(None, (group.optimizer, *group.wholes))
        passes = (event for _, event in self.events if event.subject is Aspect.BACKWARD)
        return any(stands_for_several(program, each) for each in names) and any(
            self._contribution(each, group, by_graph=True) for each in passes
        )

    def _contribution(
        self, backward: SideEffect, group: ParameterGroup, *, by_graph: bool
    ) -> Hashable:
        """A key that is equal for passes that add the same to the group, or None for nothing."""
        program, (call, context) = self._program, backward.where
        inputs = backward.group
        if inputs is not None and not may_overlap(program, inputs.owners, group.owners):
            return None
        if by_graph:
            below = sources_of_pass(program, backward)
            is_reached = may_overlap(program, below, group.owners)
            if not (is_reached or any(unseen_graph_doubts(below, call))):
                return None
        is_whole = inputs is None or covers(program, inputs, group)
        losses = backward.name if isinstance(backward.name, tuple) else ()
        is_plain = (
            call.guards == call.procedure.at[call.node].guards
            and context is None
            and isinstance(call.statement, ast.Expr)
        )
        return (
            tuple(path_of(each, context) for each in losses),
            call.guards if is_plain else backward.where,
            is_whole or backward.where,
        )
