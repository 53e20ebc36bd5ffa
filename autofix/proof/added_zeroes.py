"""Reading a `zero_grad()` that an edit adds, though only the program before the edit is analysed.

opt_d.zero_grad()     # is new, and means the optimizer that the step below names
loss_d.backward()
opt_d.step()
"""

from __future__ import annotations

import ast
from typing import NamedTuple

from autofix.dataflow.effects import effects_of
from autofix.dataflow.groups import group_of
from autofix.dataflow.instructions import Instruction, Opcode
from autofix.dataflow.pointees import Placed
from autofix.dataflow.side_effects import Aspect, SideEffect
from autofix.proof.changes import Difference, EditKind
from autofix.proof.gradient_feeds import StatementEffects
from autofix.proof.subject import ProofSubject, UnreadableError, instruction_of


class AddedZero(NamedTuple):
    statement: StatementEffects
    step: StatementEffects
    """The later statement from which the name of the optimizer is read."""
    optimizer: Instruction


def added_zero(
    subject: ProofSubject, change: Difference, order: list[StatementEffects]
) -> AddedZero:
    """`order` holds the old statements around the new one, in the order that they now have."""
    program, added, nodes = subject.program, change.new[0], [each.node for each in order]
    # Another edit could move or drop the `zero_grad` that this one repeats.
    others = (each for each in subject.differences if each.kind is not EditKind.RELEASED_GRAPH)
    is_alone = all(each.old and each.old[0] in nodes for each in others)
    if not is_alone or not isinstance(added, ast.Expr):
        raise UnreadableError
    wanted = ast.unparse(added).removesuffix("zero_grad()") + "step()"
    later = (each for each in order[nodes.index(change.before.statement(change.old[0])) :])
    step = next((each for each in later if ast.unparse(each.node) == wanted), None)
    if step is None or not isinstance(step.node, ast.Expr):
        raise UnreadableError
    call = instruction_of(change.before, step.node.value)
    optimizer = call.operands[0]
    naming = [each for each in step.instructions if each is not call]
    group, reads = group_of(program, optimizer, None), effects_of(program, naming)
    is_computed = any(e.opcode is Opcode.CALL for e in naming) or any(e.is_write for e in reads)
    if group.optimizer is None or is_computed:
        raise UnreadableError
    zero = SideEffect(Aspect.ZERO, True, Placed(optimizer, None), group.owners, group=group)
    return AddedZero(StatementEffects(added, naming, [*reads, zero]), step, optimizer)
