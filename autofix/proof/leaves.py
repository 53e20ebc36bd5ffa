"""No consumer: a write to a leaf may go under `no_grad` if no gradient was meant to pass through it.

    loss.backward()
    w -= 0.1 * w.grad         # exact under no_grad: no loss needs the step's own gradient

The write raises today, so the argument is about what it plainly means. It does not mean an update
if what it adds has a graph, or if another name for the leaf is then used for the old value.
"""

from __future__ import annotations

import ast
from collections.abc import Iterator

from autofix.dataflow.arguments import arguments_for
from autofix.dataflow.calls import entered, targets
from autofix.dataflow.containers import layer_name
from autofix.dataflow.effects import effects_of
from autofix.dataflow.fields import stores_of
from autofix.dataflow.gradients import readers
from autofix.dataflow.graphs import loss_of, sources, trainable
from autofix.dataflow.groups import may_overlap
from autofix.dataflow.instructions import Instruction, Opcode
from autofix.dataflow.library import BACKWARD_CALLS, method_named
from autofix.dataflow.pointees import UNSEEN, Pointee, PointeeKind
from autofix.dataflow.points_to import stores_for
from autofix.dataflow.program import Program
from autofix.dataflow.side_effects import Aspect
from autofix.dataflow.variables import definitions, loads_in_file, owner_of, shared_names
from autofix.index.sites import lists_weights
from autofix.libraries import op_traits
from autofix.model.hazards import HazardKind
from autofix.proof.changes import Difference
from autofix.proof.doubts import Doubts, code_at, code_of
from autofix.proof.subject import ProofSubject, instructions_of

_ABOUT_LEAF = ("grad", "requires_grad", "requires_grad_", "is_leaf", *op_traits.METADATA)
_FORWARD = ("forward", "__call__")


def no_consumer(subject: ProofSubject, change: Difference) -> Doubts:
    program = subject.program
    if subject.hazard.kind is not HazardKind.LEAF_WRITE:
        yield "a module may compute otherwise when gradients are off"
    for statement in (each for wrapped in change.old for each in _statements_of(wrapped)):
        code, instructions = (
            code_at(change.before, statement),
            instructions_of(change.before, statement),
        )
        write = _write_of(statement, instructions)
        if write is None:
            yield f"{code} does more than write"
            continue
        yield from _callee_doubts(program, instructions)
        root = _root_of(program, write.operands[0])
        leaves = [each for each in program.points_to(root, None) if not _is_same_again(each)]
        if not _are_leaves(program, root, leaves):
            yield f"{code} may also write to a tensor that is no leaf"
        if _trains(program):
            yield from _consumer_doubts(subject, write, root, leaves, code)
        yield from _name_doubts(program, write, root, leaves)
    for call in program.calls_of("functional_call"):
        yield f"{code_of(call)} may be meant to get new weights, while the old ones stay"


def _statements_of(statement: ast.AST) -> list[ast.AST]:
    """A module lists the same parameters whether gradients are on or off."""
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
    while True:
        spec = method_named(value.name) if value.opcode is Opcode.CALL and value.name else None
        is_view = (spec and spec.returns in ("view", "written")) or (
            value.opcode is Opcode.ATTRIBUTE and value.name in ("T", "mT")
        )
        if value.opcode is Opcode.ITEM:
            holders = program.points_to(value.operands[0], None)
            is_view = not any(
                e.kind in (PointeeKind.CONTAINER, PointeeKind.WEIGHTS, PointeeKind.LAYER)
                for e in holders
            )
        if not is_view:
            return value
        value = value.operands[0]


def _is_same_again(pointee: Pointee) -> bool:
    """Whether it is None, or the result of an earlier write, which is the written tensor itself."""
    is_written = pointee.site is not None and pointee.site.opcode is Opcode.AUGMENT
    return pointee.kind is PointeeKind.NONE or is_written


def _is_weight(pointee: Pointee) -> bool:
    is_member = pointee.kind is PointeeKind.MEMBER and pointee.name.startswith(("weight", "bias"))
    is_parameter = (
        pointee.kind is PointeeKind.LEAF
        and pointee.site is not None
        and "Parameter" in (pointee.site.name, pointee.site.operands[0].name)
    )
    return pointee.kind is PointeeKind.WEIGHT or is_member or is_parameter


def _are_leaves(program: Program, root: Instruction, objects: list[Pointee]) -> bool:
    """Whether none of the objects has a graph below it."""
    if all(
        each.kind in (PointeeKind.WEIGHT, PointeeKind.LEAF) or _is_weight(each) for each in objects
    ):
        return bool(objects)
    below = sources(program, root, None)
    is_made = any(each.kind is PointeeKind.LEAF for each in objects) or _is_flagged(root)
    return is_made and not any(
        e.kind in (PointeeKind.LAYER, PointeeKind.WEIGHT, PointeeKind.GIVEN, PointeeKind.ANYTHING)
        for e in below
        if e not in objects or e.kind in UNSEEN and not _is_flagged(root)
    )


def _is_flagged(variable: Instruction) -> bool:
    """Whether the function turns the variable's `requires_grad` on, which only a leaf allows."""
    loads = (
        variable.procedure.loads.get(variable.name, ()) if variable.opcode is Opcode.LOAD else ()
    )
    return any(
        u.name in ("requires_grad", "requires_grad_") and u.opcode is not Opcode.ATTRIBUTE
        for e in loads
        for u in e.users
    )


def _callee_doubts(program: Program, instructions: list[Instruction]) -> Doubts:
    """What the statement calls runs with gradients off too."""
    for call in (each for each in instructions if each.opcode is Opcode.CALL):
        if any(layer_name(program, each) for each in targets(program, call, None)):
            yield f"{code_of(call)} would run with gradients off too"
        elif any(entered(program, call, None)):
            effects = effects_of(program, [call])
            if any(
                e.is_write
                and e.subject not in (Aspect.RANDOM, Aspect.OUTPUT)
                or e.subject is Aspect.TRAINABLE
                for e in effects
            ):
                yield f"{code_of(call)} would run with gradients off too"


def _trains(program: Program) -> bool:
    """Whether anything may backpropagate: a pass in sight, a framework, or a library's user."""
    is_run = any(
        loss_of(program, each, None) is not None for each in program.calls_of(*BACKWARD_CALLS)
    )
    return (
        is_run or program.is_library or bool(readers(program) or program.calls_of("fit", "Trainer"))
    )


def _consumer_doubts(
    subject: ProofSubject, write: Instruction, root: Instruction, leaves: list[Pointee], code: str
) -> Doubts:
    program = subject.program
    own = {*leaves, *(each.parent for each in leaves if each.parent)}
    given = (e for each in _operands(write, root) for e in sources(program, each, None))
    added = [each for each in trainable(program, given) if each not in own]
    is_weight = all(map(_is_weight, leaves))
    if added and not (is_weight and _is_average(program, write, added)):
        yield f"what {code} adds may need a gradient, and would get none"
    if any(each.scope.rpartition(".")[2] in _FORWARD for each in subject.hazard.written):
        yield f"{code} is part of a forward pass, and may mean a new value"
    is_stepped = any(may_overlap(program, each.group.owners, leaves) for each in readers(program))
    has_gradient = any(each.name == "grad" for each in write.procedure.instructions)
    if not (is_weight or is_stepped or has_gradient):
        yield f"a loss may read what {code} writes, which may mean a new value"


def _operands(write: Instruction, root: Instruction) -> Iterator[Instruction]:
    """The operands of the write and of the writes that are chained before it."""
    while write is not root:
        yield from write.operands[1:]
        write = write.operands[0]


def _is_average(program: Program, write: Instruction, added: list[Pointee]) -> bool:
    """Whether it mixes in other weights as they are, which an optimizer of their own trains."""
    statement = instructions_of(write.procedure.source, write.statement)
    direct = {p for each in statement for p in program.points_to(each, None) if _is_weight(p)}
    owners = {*direct, *(each.parent for each in direct if each.parent)}
    steps = [
        each.group.owners for each in readers(program) if each.where.instruction.name == "step"
    ]
    is_trained = all(
        any(may_overlap(program, group, [each.parent or each]) for group in steps)
        for each in added
        if each in direct
    )
    return all(each in owners or _is_setting(each) for each in added) and is_trained


def _is_setting(pointee: Pointee) -> bool:
    return pointee.root.kind is PointeeKind.GIVEN


def _name_doubts(
    program: Program, write: Instruction, root: Instruction, leaves: list[Pointee]
) -> Doubts:
    """`w = net.weight; w -= step` may mean a value of its own, if `w` is then used."""
    if root.opcode is Opcode.ITEM and write.opcode is Opcode.AUGMENT and write.operands[0] is root:
        yield f"{code_of(write)} may be meant to put a new value in its container"
    for naming in _second_names(program, root, leaves):
        yield f"{code_of(naming)} gives the leaf a second name, so the write may mean a new value"


def _second_names(
    program: Program, root: Instruction, leaves: list[Pointee]
) -> Iterator[Instruction]:
    """The stores and parameters that name a leaf anew, and whose name is used for its value."""
    starts = [
        (each.site, each.context) for each in leaves if each.site and each.kind is PointeeKind.LEAF
    ]
    values = [value for start in starts for value, _ in program.uses(*start)]
    for value in dict.fromkeys((*values, *_earlier_names(program, root))):
        is_named = value.opcode in (Opcode.LOAD, Opcode.ATTRIBUTE)
        for user in value.users:
            is_stored = (
                user.opcode is Opcode.SET_ATTRIBUTE
                and user.operands[1] is value
                and not _is_own_name(value)
            )
            if is_named and is_stored and user.name != "data":
                yield user
            elif user.opcode is Opcode.STORE:
                is_second = is_named or (
                    _is_argument(program, value) and _is_written_in(user, root)
                )
                if is_second and _is_read(user):
                    yield user


def _is_argument(program: Program, value: Instruction) -> bool:
    """Whether the value is a parameter, or a member of `*args` or `**kwargs`."""
    if value.opcode not in (Opcode.ITEM, Opcode.ELEMENT):
        return value.opcode is Opcode.PARAMETER
    holders = program.points_to(value.operands[0], None)
    return any(
        each.kind is PointeeKind.CONTAINER and each.site and each.site.opcode is Opcode.PARAMETER
        for each in holders
    )


def _is_own_name(value: Instruction) -> bool:
    """Whether the variable was given a new leaf, as in `w = Parameter(...)` before `self.w = w`."""
    stores = definitions(value.procedure).stores_of.get(value, ())
    return bool(stores) and all(
        each.operands[0].opcode in (Opcode.CALL, Opcode.PARAMETER) for each in stores
    )


def _is_written_in(store: Instruction, root: Instruction) -> bool:
    return store in definitions(root.procedure).stores_of.get(root, ())


def _earlier_names(program: Program, root: Instruction) -> Iterator[Instruction]:
    """The values that the written variable or field was assigned from, in the callers too."""
    seen, pending = {root}, [root]
    while pending:
        value, found = pending.pop(), []
        if value.opcode is Opcode.LOAD:
            found = [store.operands[0] for store, _ in stores_for(value, None)]
        elif value.opcode is Opcode.ATTRIBUTE:
            owners = program.points_to(value.operands[0], None)
            found = [each for owner in owners for each, _ in stores_of(program, owner, value.name)]
        elif value.opcode is Opcode.PARAMETER:
            contexts = (each for each in program.callers(value.procedure) if each and each.call)
            found = [
                a
                for each in contexts
                if each.call
                for _, a in arguments_for(each.call, value, each.skipped)
            ]
        new = [each for each in found if each not in seen]
        seen.update(new)
        pending += new
        yield from new


def _is_read(store: Instruction) -> bool:
    """Whether the variable is used for its value, and not just written or asked for its gradient."""
    owner = owner_of(store.procedure, store.name)
    for load in loads_in_file(owner, store.name):
        value = load
        while (
            len(value.users) == 1
            and value.users[0].opcode is Opcode.ITEM
            and value.users[0].operands[0] is value
        ):
            value = value.users[0]
        for user in value.users:
            is_write = user.operands[0] is value and (
                user.opcode in (Opcode.AUGMENT, Opcode.SET_ITEM) or user.name.endswith("_")
            )
            is_in_write = isinstance(user.statement, ast.AugAssign | ast.Expr) and ast.unparse(
                user.statement
            ).startswith(store.name)
            is_unused = user.opcode is Opcode.CALL and user.operands[0] is value and _is_dead(user)
            if not (is_write or is_in_write or is_unused or user.name in _ABOUT_LEAF):
                return True
    return False


def _is_dead(value: Instruction) -> bool:
    chains = definitions(value.procedure)
    is_private = all(
        e.opcode is Opcode.STORE and e.name not in shared_names(e.procedure) for e in value.users
    )
    return is_private and not any(each in chains.loads_of for each in value.users)


def is_second_name_of_weight(subject: ProofSubject, value: Instruction) -> bool:
    """Whether a refused write goes through a variable that merely names a parameter.

    In `h = self.bias; h += x` the sum is meant, and the parameter is meant to stay as it is.
    """
    if subject.hazard.kind is not HazardKind.LEAF_WRITE:
        return False
    program, load = subject.program, value
    if value.opcode is not Opcode.LOAD or not value.procedure.is_local(value.name):
        return False
    stores = definitions(load.procedure).stores_of.get(load, ())
    if any(each.operands[0].opcode is Opcode.ELEMENT for each in stores):
        return False  # A loop over parameters means to update them.
    if not any(_is_read(each) for each in load.procedure.stores[load.name]):
        return False  # With no later use, the statement was written for its effect.
    objects = program.points_to(load, None)
    stepped = [e.group.owners for e in readers(program) if e.where.instruction.name == "step"]
    weights = [
        e
        for e in objects
        if _is_weight(e) or (e.kind is PointeeKind.LEAF and any(e in each for each in stepped))
    ]
    return bool(weights) and all(
        each in weights or _is_made_from_name(each, load) for each in objects
    )


def _is_made_from_name(pointee: Pointee, load: Instruction) -> bool:
    """Whether it is a view of the weight, or the sum that an earlier round has made."""
    site = pointee.site
    if pointee.kind is not PointeeKind.TENSOR or site is None:
        return False
    spec = method_named(site.name) if site.opcode is Opcode.CALL and site.name else None
    return site.opcode is Opcode.AUGMENT or (
        spec is not None and spec.returns in ("view", "same", "written")
    )
