"""Second names of leaves, through which a write may mean a new value and not an update.

    h = self.bias
    h += x                    # the sum is meant, and `self.bias` is meant to stay as it is

Such a write must not go under `no_grad`. It may go out of place, though the leaf has other holders.
"""

from __future__ import annotations

import ast
from collections.abc import Iterator

from autofix.dataflow.arguments import arguments_for
from autofix.dataflow.calls import entered, targets
from autofix.dataflow.fields import stores_of
from autofix.dataflow.gradients import readers
from autofix.dataflow.instructions import Instruction, Opcode
from autofix.dataflow.library import method_named
from autofix.dataflow.pointees import Pointee, PointeeKind, is_weight
from autofix.dataflow.points_to import stores_for
from autofix.dataflow.program import Program
from autofix.dataflow.variables import definitions, loads_in_file, owner_of, shared_names
from autofix.index.mentions import last_name
from autofix.libraries import op_traits
from autofix.model.hazards import HazardKind
from autofix.proof.doubts import Doubts, code_of, doubt
from autofix.proof.read_only_copy import is_only_read
from autofix.proof.subject import ProofSubject

_ABOUT_LEAF = ("grad", "requires_grad", "requires_grad_", "is_leaf", *op_traits.METADATA)


def is_second_name_of_weight(subject: ProofSubject, load: Instruction) -> bool:
    """Whether a refused write goes through a variable that merely names a parameter.

    In `h = self.bias; h += x` the sum is meant, and the parameter is meant to stay as it is.
    """
    if subject.hazard.kind is not HazardKind.LEAF_WRITE:
        return False
    program = subject.program
    if load.opcode is not Opcode.LOAD or not load.procedure.is_local(load.name):
        return False
    stores = definitions(load.procedure).stores_of.get(load, ())
    if any(each.operands[0].opcode is Opcode.ELEMENT for each in stores):
        return False  # A loop over parameters means to update them.
    if not any(_is_read(each) for each in load.procedure.stores[load.name]):
        return False  # With no later use, the statement was written for its effect.
    objects = program.points_to(load, None)
    stepped = frozenset().union(*stepped_groups(program))
    weights = [
        each
        for each in objects
        if is_weight(each) or (each.kind is PointeeKind.LEAF and each in stepped)
    ]
    return bool(weights) and all(
        each in weights or _is_made_from_name(each, load) for each in objects
    )


def is_lent_weight(subject: ProofSubject, item: Instruction) -> bool:
    """Whether a refused write goes to a member of a dictionary that `functional_call` is given.

    In `fast[name] -= step` the new weights are meant for that call, and the optimizer's stay.
    """
    if subject.hazard.kind is not HazardKind.LEAF_WRITE:
        return False
    program = subject.program
    calls = (
        call
        for call in program.calls_of("functional_call")
        if all(each.name.startswith("torch.") for each in targets(program, call, None))
    )
    given = (call.argument(1, "parameter_and_buffer_dicts") for call in calls)
    lent = [each for value in given if value for each in program.points_to(value, None)]
    holders = program.points_to(item.operands[0], None)
    members = program.points_to(item, None)
    if not all(each.kind is PointeeKind.CONTAINER and each in lent for each in holders):
        return False
    if not all(_is_used_after_write(subject, each) for each in holders):
        return False
    stepped = frozenset().union(*stepped_groups(program))
    weights = [each for each in members if is_weight(each) and each.parent in stepped]
    return bool(weights) and all(each in weights or each.site in item.users for each in members)


def _is_used_after_write(subject: ProofSubject, container: Pointee) -> bool:
    """Whether a function that leads to the write loads the container further down."""
    uses = subject.program.uses(container.site, container.context) if container.site else ()
    loads = [(e.procedure.source, e.node) for e, _ in uses if e.opcode is Opcode.LOAD]
    return any(
        (source.path, source.scope_name(node)) == (level.path, level.scope)
        and source.origin(source.statement(node).lineno) > level.statement_line
        for source, node in loads
        for level in subject.hazard.written
    )


def _is_made_from_name(pointee: Pointee, load: Instruction) -> bool:
    """Whether the object is a view of the weight, or the sum that an earlier round has made."""
    site = pointee.site
    if pointee.kind is not PointeeKind.TENSOR or site is None:
        return False
    spec = method_named(site.name) if site.opcode is Opcode.CALL and site.name else None
    return site.opcode is Opcode.AUGMENT or (
        spec is not None and spec.returns in ("view", "same", "written")
    )


def second_name_doubts(
    program: Program, write: Instruction, root: Instruction, leaves: list[Pointee]
) -> Doubts:
    """The doubts about `w = net.weight; w -= step`, where a later use of `w` may mean a copy."""
    if root.opcode is Opcode.ITEM and write.opcode is Opcode.AUGMENT and write.operands[0] is root:
        yield doubt(
            "{} may be meant to replace the item, but the fix changes the tensor itself",
            code_of(write),
        )
    for naming in _second_names(program, root, leaves):
        yield doubt(
            "{} is only a second name for the leaf, so the fix changes the original too",
            code_of(naming),
        )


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
            if user.opcode is Opcode.SET_ATTRIBUTE and user.operands[1] is value:
                if is_named and user.name != "data" and not _is_own_name(value):
                    yield user
            elif user.opcode is Opcode.STORE:
                is_written_argument = _is_argument(program, value) and _is_written_in(user, root)
                is_used = (is_named or is_written_argument) and _is_read(user)
                if is_used and not _is_gone_by_write(program, user, root):
                    yield user


def _is_gone_by_write(program: Program, store: Instruction, root: Instruction) -> bool:
    """Whether the variable stays in a function during which the write cannot run."""
    procedure = store.procedure
    if procedure is root.procedure or not isinstance(procedure.node, ast.FunctionDef):
        return False
    return (
        not any(procedure.all(Opcode.YIELD, Opcode.UNKNOWN))
        and _stays_inside(program, store, frozenset())
        and all(_runs_only_torch(program, call) for call in procedure.all(Opcode.CALL))
    )


def _stays_inside(program: Program, store: Instruction, seen: frozenset[Instruction]) -> bool:
    """Whether the variable is only read on the spot, or is given to another such variable."""
    procedure = store.procedure
    if store in seen or not procedure.is_local(store.name) or store.name in shared_names(procedure):
        return False
    return all(
        all(_stays_inside(program, each, seen | {store}) for each in load.users)
        if all(each.opcode is Opcode.STORE for each in load.users)
        else is_only_read(program, load)
        for load in definitions(procedure).loads_of.get(store, ())
    )


def _runs_only_torch(program: Program, call: Instruction) -> bool:
    return not entered(program, call, None) and all(
        each.root.name.startswith("torch.")
        if each.kind is PointeeKind.IMPORTED or call.name in ("__enter__", "__exit__")
        else method_named(call.name) is not None
        for each in targets(program, call, None)
    )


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
        new = [each for each in _assigned_from(program, pending.pop()) if each not in seen]
        seen.update(new)
        pending += new
        yield from new


def _assigned_from(program: Program, value: Instruction) -> Iterator[Instruction]:
    if value.opcode is Opcode.LOAD:
        yield from (store.operands[0] for store, _ in stores_for(value, None))
    elif value.opcode is Opcode.ATTRIBUTE:
        for owner in program.points_to(value.operands[0], None):
            yield from (stored for stored, _ in stores_of(program, owner, value.name))
    elif value.opcode is Opcode.PARAMETER:
        for caller in program.callers(value.procedure):
            if caller and caller.call:
                yield from (given for _, given in arguments_for(caller.call, value, caller.skipped))


def only_serves_writes(store: Instruction, leaf: Instruction) -> bool:
    """Whether a variable with a view of the leaf is only written, or takes the leaf's place.

    After `b = m.bias.view(3, -1)` and a write to `b`, `m.bias = Parameter(b.view(-1))` gives the
    module the written values, whether the write meant an update or a new value.
    """
    place = ast.unparse(leaf.node)
    return all(_replaces(each.statement, place) for each in _readers(store))


def _replaces(statement: ast.AST, place: str) -> bool:
    match statement:
        case ast.Assign([target], ast.Call() as made) if last_name(made) == "Parameter":
            reads = [each for each in ast.walk(made) if isinstance(each, ast.expr)]
            return ast.unparse(target) == place and place not in map(ast.unparse, reads)
    return False


def _is_read(store: Instruction) -> bool:
    return any(_readers(store))


def _readers(store: Instruction) -> Iterator[Instruction]:
    """What uses the variable for its value, and does not just write it or ask for its gradient."""
    for value in map(_last_item, loads_in_file(owner_of(store.procedure, store.name), store.name)):
        yield from (user for user in value.users if _reads(user, value, store.name))


def _last_item(value: Instruction) -> Instruction:
    """The `w[0][1]` that starts with this `w`, or the value itself if it is not indexed."""
    while len(value.users) == 1:
        user = value.users[0]
        if user.opcode is not Opcode.ITEM or user.operands[0] is not value:
            break
        value = user
    return value


def _reads(user: Instruction, value: Instruction, variable: str) -> bool:
    if user.name in _ABOUT_LEAF:
        return False
    if user.operands[0] is value:
        is_write = user.opcode in (Opcode.AUGMENT, Opcode.SET_ITEM) or user.name.endswith("_")
        if is_write or (user.opcode is Opcode.CALL and _is_dead(user)):
            return False
    return _written_variable(user.statement) != variable


def _written_variable(statement: ast.AST) -> str | None:
    """The `w` of `w[0] -= step` and of `w.mul_(2).add_(step)`."""
    match statement:
        case ast.Expr(value) if not last_name(value).endswith("_"):
            return None
        case ast.AugAssign(target) | ast.Expr(target):
            node: ast.AST = target
            while isinstance(node, ast.Attribute | ast.Subscript | ast.Call):
                node = node.func if isinstance(node, ast.Call) else node.value
            return node.id if isinstance(node, ast.Name) else None
    return None


def _is_dead(value: Instruction) -> bool:
    """Whether the value goes nowhere but into local variables that are never loaded."""
    chains = definitions(value.procedure)
    is_private = all(
        e.opcode is Opcode.STORE and e.name not in shared_names(e.procedure) for e in value.users
    )
    return is_private and not any(each in chains.loads_of for each in value.users)


def stepped_groups(program: Program) -> list[frozenset[Pointee]]:
    """For each optimizer step in the program, the owners of the parameters that it updates."""
    return [each.group.owners for each in readers(program) if each.where.instruction.name == "step"]
