"""Groups of parameters: those of an optimizer, of a module, or of a list that a call is given.

A group has two bounds. Its owners are all the modules that it may draw on, which shows two groups
to be disjoint. Its wholes are the modules that it surely holds in full, which shows that one
`zero_grad` covers it. For `Adam([*actor.parameters(), critic.bias])` the owners are the actor and
the critic, and the only whole is the actor.
"""

from __future__ import annotations

import ast
from collections.abc import Hashable, Iterable, Iterator
from functools import partial
from itertools import product
from typing import NamedTuple

from autofix.dataflow.arguments import arguments_for, calls_into
from autofix.dataflow.classes import outside_bases
from autofix.dataflow.containers import is_container, items, layer_name, may_lose_members, parts
from autofix.dataflow.fields import is_data, stores_of
from autofix.dataflow.instructions import Instruction, Label, Opcode
from autofix.dataflow.pointees import (
    ANYTHING,
    UNSEEN,
    CallContext,
    Placed,
    Pointee,
    PointeeKind,
    may_be_same,
)
from autofix.dataflow.points_to import stores_for
from autofix.dataflow.program import Program
from autofix.dataflow.references import Reference, origin_of, path_of, reference
from autofix.dataflow.variables import definitions
from autofix.libraries import tables

_JOINS = ("list", "tuple", "chain", "set")
_CODE = (PointeeKind.FUNCTION, PointeeKind.CLASS, PointeeKind.IMPORTED, PointeeKind.FILE)
_DEEPEST_LIST = 12
"""How many variables and lists the search for a group's wholes goes through."""


class ParameterGroup(NamedTuple):
    owners: frozenset[Pointee]
    wholes: tuple[Reference, ...] = ()
    optimizer: Reference | None = None

    def __or__(self, other: ParameterGroup) -> ParameterGroup:
        return ParameterGroup(self.owners | other.owners, self.wholes + other.wholes)


EVERY_PARAMETER = ParameterGroup(frozenset({ANYTHING}))


def is_optimizer(program: Program, pointee: Pointee) -> bool:
    if pointee.kind is PointeeKind.INSTANCE and pointee.parent:
        bases = outside_bases(program, pointee.parent)
        return any(each.startswith("torch.optim.") and "lr_scheduler" not in each for each in bases)
    is_made = pointee.kind is PointeeKind.OUTSIDE and not is_data(pointee)
    if is_made and pointee.site and pointee.site.opcode is Opcode.CALL:
        given = pointee.site.argument(0, "params")
        objects = program.points_to(given, pointee.context) if given else ()
        listed = (
            *objects,
            *items(program, (e for e in objects if e.kind is PointeeKind.CONTAINER)),
        )
        return any(
            e.kind in (PointeeKind.WEIGHTS, PointeeKind.WEIGHT, PointeeKind.LEAF)
            or e.name == "dict"
            for e in listed
        )
    return pointee.kind is PointeeKind.OPTIMIZER


def group_of(program: Program, value: Instruction, context: CallContext | None) -> ParameterGroup:
    """The parameters of an optimizer, of a module, or in a list."""
    named = reference(program, value, context)
    optimizers = [each for each in named.objects if is_optimizer(program, each)]
    if optimizers and len(optimizers) == len(named.objects):
        groups = [_of_optimizer(program, each) for each in optimizers]
        if value.opcode is Opcode.ATTRIBUTE:
            holder = path_of(value.operands[0], context)
            groups = [
                each._replace(wholes=tuple(_seen_from(holder, each.wholes))) for each in groups
            ]
        return ParameterGroup(
            frozenset().union(*(e.owners for e in groups)), _common(groups), named
        )
    return ParameterGroup(
        owners_of(program, named.objects), tuple(_wholes(program, value, context))
    )


def _seen_from(holder: tuple[Hashable, ...], wholes: Iterable[Reference]) -> Iterator[Reference]:
    """What `agent.optimizer` was built on as `self.net`, its user calls `agent.net`."""
    for each in wholes:
        yield each._replace(path=holder + each.path[1:]) if each.path[0] == "self" else each


def _common(groups: list[ParameterGroup]) -> tuple[Reference, ...]:
    """The wholes that each of several alternatives has."""
    paths = set.intersection(*({each.path for each in group.wholes} for group in groups))
    wholes = [each for group in groups for each in group.wholes]
    return tuple(
        Reference(path, frozenset().union(*(e.objects for e in wholes if e.path == path)))
        for path in paths
    )


def _of_optimizer(program: Program, optimizer: Pointee) -> ParameterGroup:
    def derive() -> ParameterGroup:
        given = optimizer.site and optimizer.site.argument(0, "params")
        if given is None:
            return EVERY_PARAMETER
        owners = owners_of(program, _given_to(program, optimizer))
        return ParameterGroup(owners, tuple(_wholes(program, given, optimizer.context)))

    return program.remembered(("group", optimizer), derive)


def _given_to(program: Program, optimizer: Pointee) -> list[Pointee]:
    """What an optimizer takes its parameters from: even itself, if rebuilt from its groups."""

    def derive() -> list[Pointee]:
        given = optimizer.site and optimizer.site.argument(0, "params")
        if given is None:
            return [ANYTHING]
        found = list(program.points_to(given, optimizer.context))
        for call in program.calls_of("add_param_group"):
            receivers = program.points_to(call.operands[0], None)
            if any(may_be_same(each, optimizer) or each.root.kind in UNSEEN for each in receivers):
                found += (p for each in call.operands[1:] for p in program.points_to(each, None))
        if any(
            _changes_groups(program, each, optimizer)
            for each in program.named("param_groups", Opcode.ATTRIBUTE)
        ):
            found.append(ANYTHING)
        return found

    return program.remembered(("given", optimizer), derive)


def _changes_groups(program: Program, groups: Instruction, optimizer: Pointee) -> bool:
    """Whether this `param_groups` gets more parameters, as by `groups[0]["params"].append(p)`."""
    if not any(may_be_same(e, optimizer) for e in program.points_to(groups.operands[0], None)):
        return False
    pending, seen = [groups], set[Instruction]()
    while pending:
        seen.add(value := pending.pop())
        for user in (each for each in value.users if each.operands[0] is value):
            is_set = user.opcode is Opcode.SET_ITEM and (user.key == "params" or value is groups)
            if is_set or (
                user.opcode is Opcode.CALL and user.name in ("append", "extend", "insert")
            ):
                return True
            if user.opcode in (Opcode.ITEM, Opcode.ELEMENT, Opcode.STORE):
                later = definitions(user.procedure).loads_of.get(user, [user])
                pending += (each for each in later if each not in seen)
    return False


def owners_of(program: Program, objects: Iterable[Pointee]) -> frozenset[Pointee]:
    """The modules and the lone tensors that these objects are, list, or take parameters from."""
    found: set[Pointee] = set()
    seen, pending = set[Pointee](), list(objects)
    while pending:
        if (each := pending.pop()) in seen or is_data(each):
            continue
        seen.add(each)
        if (
            each.kind in (PointeeKind.WEIGHT, PointeeKind.WEIGHTS, PointeeKind.GRADIENT)
            and each.parent
        ):
            pending.append(each.parent)
        elif each.kind is PointeeKind.CONTAINER:
            pending += items(program, [each])
        elif is_optimizer(program, each):
            pending += _given_to(program, each)
        elif each.kind in (PointeeKind.TENSOR, PointeeKind.LEAF):
            found.add(each._replace(name=""))
        elif each.kind not in _CODE:
            found.add(each)
    return frozenset(found)


def _wholes(
    program: Program, value: Instruction, context: CallContext | None, depth: int = 0
) -> Iterator[Reference]:
    named = reference(program, value, context)
    is_listing = any(e.kind in (PointeeKind.WEIGHTS, PointeeKind.CONTAINER) for e in named.objects)
    if not is_listing:
        if all(e.kind not in (PointeeKind.WEIGHT, PointeeKind.GRADIENT) for e in named.objects):
            yield named
        return
    lists = (each for each in named.objects if each.kind is PointeeKind.CONTAINER)
    may_shrink = any(may_lose_members(program, each) for each in lists)
    if not may_shrink and depth <= _DEEPEST_LIST:
        for inner in _sure_parts(program, value, context):
            yield from _wholes(program, *inner, depth + 1)
    lists_all = value.opcode is Opcode.CALL and value.name == "parameters" and not value.labels
    if lists_all and all(each.kind is PointeeKind.WEIGHTS for each in named.objects):
        yield reference(program, value.operands[0], context)


def _sure_parts(program: Program, value: Instruction, context: CallContext | None) -> list[Placed]:
    """The values whose parameters are all in this one."""
    operands = [Placed(each, context) for each in value.operands]
    match value.opcode:
        case Opcode.LOAD:
            found = [Placed(each.operands[0], inner) for each, inner in stores_for(value, context)]
        case Opcode.ATTRIBUTE:
            owners = program.points_to(value.operands[0], context)
            found = [each for owner in owners for each in stores_of(program, owner, value.name)]
        case Opcode.PARAMETER:
            calls = list(calls_into(program, value.procedure, context))
            only = calls[0] if len(calls) == 1 else None
            given = arguments_for(only.call, value, only.skipped) if only and only.call else []
            found = [
                Placed(each, only.caller)
                for label, each in given
                if only and not isinstance(label, Label)
            ]
        case Opcode.BUILD if value.name == "dict":
            return [
                each
                for label, each in zip(value.labels, operands, strict=True)
                if label == "params"
            ]
        case Opcode.BUILD if isinstance(value.node, ast.ListComp | ast.GeneratorExp):
            return _trainable_of(value, context)
        case Opcode.BUILD | Opcode.OPERATOR | Opcode.AUGMENT:
            return operands if value.name in ("list", "tuple", "Add") else []
        case Opcode.CALL if value.operands[0].name == "filter" and len(operands) == 3:
            keeps_trainable = ast.unparse(value.operands[1].node).endswith(".requires_grad")
            return operands[2:] if keeps_trainable else []
        case Opcode.CALL if (value.name or value.operands[0].name) in _JOINS:
            return operands[1:]
        case _:
            return []
    return found if len(found) == 1 else []


def _trainable_of(comprehension: Instruction, context: CallContext | None) -> list[Placed]:
    """The `x` of `[p for p in x]`, also with `if p.requires_grad`."""
    match comprehension.node:
        case ast.ListComp(ast.Name(name), [clause]) | ast.GeneratorExp(ast.Name(name), [clause]):
            is_plain = all(ast.unparse(each) == f"{name}.requires_grad" for each in clause.ifs)
            if is_plain and ast.unparse(clause.target) == name:
                return [Placed(comprehension.procedure.at[clause.iter], context)]
    return []


def holders_of_weights(program: Program, owners: Iterable[Pointee]) -> list[Pointee]:
    """The parts of the owners that have parameters of their own, or may have."""

    def has_weights(part: Pointee) -> bool:
        if part.kind in (PointeeKind.LAYER, PointeeKind.INSTANCE):
            spec = tables.layer(layer_name(program, part))
            return spec is not None and bool(spec.weights or spec.buffers)
        return not is_data(part) and part.kind is not PointeeKind.WEIGHT

    def derive(owner: Pointee) -> list[Pointee]:
        found = [each for each in parts(program, owner) if has_weights(each)]
        if owner.kind is PointeeKind.INSTANCE and not is_container(program, owner):
            found.append(owner)
        return found

    holders: list[Pointee] = []
    for owner in owners:
        holders += program.remembered(("weights", owner), partial(derive, owner))
    return holders


def may_overlap(program: Program, one: Iterable[Pointee], other: Iterable[Pointee]) -> bool:
    def derive() -> bool:
        first, second = (_holders_by_place(program, each) for each in pair)
        if not first or not second:
            return False
        return (
            ANYTHING in first
            or ANYTHING in second
            or any(
                _may_share(each, mate)
                for place in first.keys() & second.keys()
                for each, mate in product(first[place], second[place])
            )
        )

    pair = frozenset(one), frozenset(other)
    return program.remembered(("overlap", pair), derive)


def _holders_by_place(program: Program, owners: frozenset[Pointee]) -> dict[object, set[Pointee]]:
    def derive() -> dict[object, set[Pointee]]:
        found: dict[object, set[Pointee]] = {}
        for each in set(holders_of_weights(program, owners)):
            found.setdefault(_place(each), set()).add(each)
        return found

    return program.remembered(("places", owners), derive)


def _place(pointee: Pointee) -> object:
    root = pointee.root
    if root.kind is PointeeKind.ANYTHING:
        return ANYTHING
    return root.parent if root.kind is PointeeKind.INSTANCE else root.site


def _may_share(one: Pointee, other: Pointee) -> bool:
    """Whether two owners may share a parameter.

    Two members of an argument are taken to be built apart, unless one holds the other.
    """
    if not may_be_same(one.root._replace(name=""), other.root._replace(name="")):
        return False
    names = [
        [name for name in origin_of(each) if isinstance(name, str)][::-1] for each in (one, other)
    ]
    are_apart = any(a != b and "" not in (a, b) for a, b in zip(*names, strict=False))
    return not (are_apart and one.root.kind in (PointeeKind.GIVEN, PointeeKind.INSTANCE))


def covers(program: Program, whole: ParameterGroup, part: ParameterGroup) -> bool:
    """Whether each parameter of the second group is surely in the first."""
    if whole.optimizer and part.optimizer and whole.optimizer.is_same(part.optimizer):
        return True
    same = (r.objects for r in part.wholes if any(r.is_same(each) for each in whole.wholes))
    definite = (each.objects for each in whole.wholes if each.is_definite)
    inside = (frozenset(parts(program, module)) for objects in definite for module in objects)
    is_named = bool(part.wholes) and all(
        any(r.is_same(e) for e in whole.wholes) for r in part.wholes
    )
    needed = part.owners - {ANYTHING} if is_named else part.owners
    return needed <= frozenset[Pointee]().union(*same, *inside)
