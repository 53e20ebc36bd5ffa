"""No consumer: a write to a leaf may go under `no_grad` if no gradient was to pass through it.

    loss.backward()
    w -= 0.1 * w.grad         # exact under no_grad: no loss needs the step's own gradient

The write raises today, so the argument is about what it plainly means. It does not mean an update
if what it adds has a graph, or if another name for the leaf is then used for the old value.
"""

from __future__ import annotations

import ast
from collections.abc import Iterator

from autofix.dataflow.calls import entered, targets
from autofix.dataflow.containers import layer_name
from autofix.dataflow.effects import effects_of
from autofix.dataflow.fields import is_data
from autofix.dataflow.gradients import readers
from autofix.dataflow.graphs import loss_of, sources, trainable
from autofix.dataflow.groups import may_overlap
from autofix.dataflow.instructions import Instruction, Opcode
from autofix.dataflow.library import BACKWARD_CALLS, method_named
from autofix.dataflow.pointees import UNSEEN, Pointee, PointeeKind, is_weight
from autofix.dataflow.program import Program
from autofix.dataflow.side_effects import Aspect
from autofix.dataflow.variables import definitions
from autofix.index.sites import lists_weights
from autofix.model.hazards import HazardKind
from autofix.proof.changes import Difference
from autofix.proof.doubts import Doubt, Doubts, code_at, code_of, doubt
from autofix.proof.second_names import (
    only_serves_writes,
    second_name_doubts,
    stepped_groups,
)
from autofix.proof.subject import ProofSubject, instructions_of

_COLLECTIONS = (PointeeKind.CONTAINER, PointeeKind.WEIGHTS, PointeeKind.LAYER)
_MAY_BRING_A_GRAPH = (
    PointeeKind.LAYER,
    PointeeKind.WEIGHT,
    PointeeKind.GIVEN,
    PointeeKind.ANYTHING,
)
_FORWARD = ("forward", "__call__")


def no_consumer(subject: ProofSubject, change: Difference) -> Doubts:
    program = subject.program
    if subject.hazard.kind is not HazardKind.LEAF_WRITE:
        yield doubt("a module may give different results under `no_grad`")
    for statement in (each for wrapped in change.old for each in _statements_of(wrapped)):
        code = code_at(change.before, statement)
        instructions = instructions_of(change.before, statement)
        write = _write_of(statement, instructions)
        if write is None:
            yield doubt("{} also computes something, which would get no gradient", code)
            continue
        yield from _callee_doubts(program, instructions)
        target = _root_of(program, write.operands[0])
        root = _viewed_by(program, target)
        leaves = [each for each in program.points_to(root, None) if not _is_same_again(each)]
        if _is_receiver_of_op(root):  # Plain data would raise there, or is an array with no graph.
            leaves = [each for each in leaves if not is_data(each)]
        if not _are_leaves(program, root, leaves):
            yield doubt(
                "{} may also write to a computed tensor, whose gradient would then "
                "ignore the write",
                code,
            )
        if _trains(program):
            yield from _consumer_doubts(subject, write, target, leaves, code)
        yield from second_name_doubts(program, write, root, leaves)
    for call in program.calls_of("functional_call"):
        yield doubt(
            "{} may be meant to get updated copies of the weights, but the fix changes "
            "the weights themselves",
            code_of(call),
        )


def _statements_of(statement: ast.AST) -> list[ast.AST]:
    """The body of a loop over parameters, whose header is the same with gradients on or off."""
    if isinstance(statement, ast.For) and lists_weights(statement.iter):
        return [*statement.body, *statement.orelse]
    return [statement]


def _write_of(statement: ast.AST, instructions: list[Instruction]) -> Instruction | None:
    match statement:
        case ast.AugAssign():
            return next(each for each in instructions if each.node is statement)
        case ast.Assign([ast.Subscript()]):
            return instructions[-1]
        case ast.Expr(ast.Call(ast.Attribute(attr=name))) if name.endswith("_"):
            return instructions[-1]
    return None


def _root_of(program: Program, value: Instruction) -> Instruction:
    """The `w` of `w[0].mul_(2)`. In `weights[0] -= step`, the list's item is the root."""
    while _is_view(program, value):
        value = value.operands[0]
    return value


def _viewed_by(program: Program, variable: Instruction) -> Instruction:
    """The `w` of `rows = w.view(2, -1)`, if `rows` only serves to write to it."""
    stores = definitions(variable.procedure).stores_of.get(variable, ())
    if len(stores) != 1 or not _is_view(program, stores[0].operands[0]):
        return variable
    base = _root_of(program, stores[0].operands[0])
    order = variable.procedure.instructions
    is_earlier = order.index(base) < order.index(variable)
    is_followed = is_earlier and only_serves_writes(stores[0], base)
    return _viewed_by(program, base) if is_followed else variable


def _is_view(program: Program, value: Instruction) -> bool:
    """Whether the value shares the memory of its first operand."""
    if value.opcode is Opcode.ITEM:
        holders = program.points_to(value.operands[0], None)
        return not any(each.kind in _COLLECTIONS for each in holders)
    if value.opcode is Opcode.ATTRIBUTE:
        return value.name in ("T", "mT")
    spec = method_named(value.name) if value.opcode is Opcode.CALL and value.name else None
    return spec is not None and spec.returns in ("view", "written")


def _is_receiver_of_op(value: Instruction) -> bool:
    return any(
        user.opcode is Opcode.CALL and user.operands[0] is value and method_named(user.name)
        for user in value.users
    )


def _is_same_again(pointee: Pointee) -> bool:
    """Whether the object is None, or an earlier write's result, which is the same tensor."""
    is_written = pointee.site is not None and pointee.site.opcode is Opcode.AUGMENT
    return pointee.kind is PointeeKind.NONE or is_written


def _are_leaves(program: Program, root: Instruction, objects: list[Pointee]) -> bool:
    """Whether none of the objects has a graph below it."""
    if all(each.kind is PointeeKind.LEAF or is_weight(each) for each in objects):
        return bool(objects)
    below = sources(program, root, None)
    is_flagged = _is_flagged(root)
    if not (is_flagged or any(each.kind is PointeeKind.LEAF for each in objects)):
        return False
    return not any(
        each.kind in _MAY_BRING_A_GRAPH
        for each in below
        if each not in objects or (each.kind in UNSEEN and not is_flagged)
    )


def _is_flagged(variable: Instruction) -> bool:
    """Whether the function turns the variable's `requires_grad` on, which only a leaf allows."""
    if variable.opcode is not Opcode.LOAD:
        return False
    return any(
        user.name in ("requires_grad", "requires_grad_") and user.opcode is not Opcode.ATTRIBUTE
        for load in variable.procedure.loads.get(variable.name, ())
        for user in load.users
    )


def _callee_doubts(program: Program, instructions: list[Instruction]) -> Doubts:
    """What the statement calls runs with gradients off too."""
    for call in instructions:
        if call.opcode is Opcode.CALL and _may_depend_on_grad_mode(program, call):
            yield doubt("{} would run with gradients off too", code_of(call))


def _may_depend_on_grad_mode(program: Program, call: Instruction) -> bool:
    if any(layer_name(program, each) for each in targets(program, call, None)):
        return True
    if not any(entered(program, call, None)):
        return False
    return any(
        effect.subject is Aspect.TRAINABLE
        or (effect.is_write and effect.subject not in (Aspect.RANDOM, Aspect.OUTPUT))
        for effect in effects_of(program, [call])
    )


def _trains(program: Program) -> bool:
    """Whether anything may backpropagate: a pass in sight, a framework, or a library's user."""
    if any(loss_of(program, call, None) is not None for call in program.calls_of(*BACKWARD_CALLS)):
        return True
    return program.is_library or bool(readers(program) or program.calls_of("fit", "Trainer"))


def _consumer_doubts(
    subject: ProofSubject, write: Instruction, root: Instruction, leaves: list[Pointee], code: Doubt
) -> Doubts:
    program = subject.program
    own = {*leaves, *(each.parent for each in leaves if each.parent)}
    given = (e for each in _operands(write, root) for e in sources(program, each, None))
    added = [each for each in trainable(program, given) if each not in own]
    are_weights = all(map(is_weight, leaves))
    if added and not (are_weights and _is_average(program, write, added)):
        yield doubt("what {} adds may need a gradient, and would get none", code)
    if any(each.scope.rpartition(".")[2] in _FORWARD for each in subject.hazard.written):
        yield doubt(
            "{} is in a forward pass, so it may be meant to compute a new value and "
            "leave the leaf alone",
            code,
        )
    is_stepped = any(may_overlap(program, each.group.owners, leaves) for each in readers(program))
    has_gradient = any(each.name == "grad" for each in write.procedure.instructions)
    if not (are_weights or is_stepped or has_gradient):
        yield doubt(
            "a loss may read what {} writes, and would get no gradient through that write", code
        )


def _operands(write: Instruction, root: Instruction) -> Iterator[Instruction]:
    """The operands of the write and of the writes that are chained before it."""
    while write is not root:
        yield from write.operands[1:]
        write = write.operands[0]


def _is_average(program: Program, write: Instruction, added: list[Pointee]) -> bool:
    """Whether the write mixes in other weights as they are, which their own optimizer trains."""
    statement = instructions_of(write.procedure.source, write.statement)
    direct = {p for each in statement for p in program.points_to(each, None) if is_weight(p)}
    owners = {*direct, *(each.parent for each in direct if each.parent)}
    steps = stepped_groups(program)
    is_trained = all(
        any(may_overlap(program, group, [each.parent or each]) for group in steps)
        for each in added
        if each in direct
    )
    return all(each in owners or _is_setting(each) for each in added) and is_trained


def _is_setting(pointee: Pointee) -> bool:
    return pointee.root.kind is PointeeKind.GIVEN
