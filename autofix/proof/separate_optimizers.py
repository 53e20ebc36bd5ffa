"""Whether no two members of a collection of optimizers share a parameter.

    players = {name: make_player() for name in names}
    optimizers = {name: SGD(players[name].parameters()) for name in names}

Points-to has one object for all the rounds of a comprehension. So the members are told apart by how
they are built: each optimizer takes another module, and each round builds its module anew.
"""

from __future__ import annotations

import ast
from collections.abc import Iterator

from autofix.dataflow.containers import (
    ADDS_MANY,
    ADDS_ONE,
    LAYER_CONTAINERS,
    layer_name,
    mutations,
    parts,
)
from autofix.dataflow.effects import effects_of
from autofix.dataflow.groups import group_of, holders_of_weights
from autofix.dataflow.instructions import Instruction, Opcode
from autofix.dataflow.pointees import CallContext, Pointee, PointeeKind, is_weight
from autofix.dataflow.program import Program
from autofix.dataflow.side_effects import Aspect
from autofix.dataflow.ties import lent_weights
from autofix.index.loops import member_variable
from autofix.proof.doubts import Doubts, code_of, doubt, in_source_order

_Comprehension = ast.ListComp | ast.DictComp
_WEIGHT_FIELDS = ("weight", "bias", "data")
_ADDS = (
    *ADDS_ONE,
    *ADDS_MANY,
    *LAYER_CONTAINERS,
    "add_module",
    "register_module",
    "register_parameter",
    "set_submodule",
    "setattr",
)


def sharing_doubts(program: Program, optimizers: Instruction) -> Doubts:
    unknown = doubt("two of {} may share a parameter", code_of(optimizers))
    built = _built_by(program, optimizers)
    modules = built and _modules_of(program, built)
    listed = modules and _built_by(program, modules)
    if built is None or listed is None:
        yield unknown
        return
    element = set(ast.walk(_element(listed.node)))
    made = [each for each in listed.procedure.instructions if each.node in element]

    def is_new(pointee: Pointee) -> bool:
        is_plain = pointee.site is not None and pointee.copied_by is None
        return is_plain and _runs_within(made, pointee.site, pointee.context)

    owners = group_of(program, built.procedure.at[_element(built.node)], None).owners
    if not all(map(is_new, holders_of_weights(program, owners))):
        yield unknown
    for effect in effects_of(program, made):
        is_own = bool(effect.owners) and all(map(is_new, effect.owners))
        if effect.is_write and not is_own and effect.subject not in (Aspect.RANDOM, Aspect.OUTPUT):
            yield doubt(
                "{} may keep a layer for the next network, so that the two share it",
                code_of(effect.where.instruction),
            )
    below = {part for owner in owners for part in parts(program, owner)}
    if any(each.kind is PointeeKind.WEIGHT for each in below):
        yield unknown
    for tie in _ties(program, below, made):
        yield doubt("after {}, two of {} may share a parameter", code_of(tie), code_of(optimizers))


def _element(comprehension: ast.AST) -> ast.expr:
    assert isinstance(comprehension, _Comprehension)
    return comprehension.elt if isinstance(comprehension, ast.ListComp) else comprehension.value


def _built_by(program: Program, collection: Instruction) -> Instruction | None:
    """The comprehension with one clause that gave the collection all the members that it has."""
    objects = program.points_to(collection, None)
    if len({each.site for each in objects}) != 1 or (site := objects[0].site) is None:
        return None
    changes = (e.instruction for each in objects for e in mutations(program, each))
    if any(each.node not in set(ast.walk(site.node)) for each in changes):
        return None
    if layer_name(program, objects[0]) in ("ModuleList", "ModuleDict"):
        site = site.argument(0) or site
    is_plain = isinstance(site.node, _Comprehension) and len(site.node.generators) == 1
    return site if is_plain and isinstance(_element(site.node), ast.Call) else None


def _modules_of(program: Program, optimizers: Instruction) -> Instruction | None:
    """The collection from which each round takes another module, for an optimizer of its own."""
    node, at = optimizers.node, optimizers.procedure.at
    assert isinstance(node, _Comprehension)
    clause, element = node.generators[0], _element(node)
    made = program.points_to(at[element], None)
    if any(each.kind is not PointeeKind.OPTIMIZER or each.site is not at[element] for each in made):
        return None
    match element:
        case ast.Call(_, [ast.Call(ast.Attribute(ast.Name(name), "parameters"), [], []), *_]):
            found = member_variable(clause.target, clause.iter)
            return at[found.collection] if found and found.name == name else None
        case ast.Call(_, [ast.Call(ast.Attribute(ast.Subscript() as item, "parameters")), *_]):
            if not isinstance(item.slice, ast.Name):
                return None
            is_key = isinstance(node, ast.DictComp) and getattr(node.key, "id", "") == item.slice.id
            listed = _built_by(program, at[item.value])
            # A list has two indices for each member, of which `range(n)` gives only one.
            is_mapping = listed is not None and isinstance(listed.node, ast.DictComp)
            is_other = (is_key and is_mapping) or _counts_up(clause, item.slice.id)
            return at[item.value] if is_other else None
    return None


def _counts_up(clause: ast.comprehension, name: str) -> bool:
    match clause:
        case ast.comprehension(ast.Name(index), ast.Call(ast.Name("range"), [count], [])):
            return index == name and not isinstance(count, ast.Starred)
    return False


def _runs_within(
    made: list[Instruction], each: Instruction | None, context: CallContext | None
) -> bool:
    """Whether the instruction is one of these, or runs in a call or a constructor of theirs."""
    if each in made or context is None:
        return each in made
    if context.call is not None:
        return _runs_within(made, context.call, context.caller)
    built = context.receiver if context.procedure.name == "__init__" else None
    return built is not None and _runs_within(made, built.site, built.context)


def _ties(program: Program, below: set[Pointee], made: list[Instruction]) -> Iterator[Instruction]:
    """What may put a part of one of the networks, or a weight, into another after it is built."""
    for part in in_source_order(below):
        for value, context in program.uses(part.site, part.context) if part.site else ():
            if not _runs_within(made, value, context):
                yield from (each for each in value.users if _may_store(each, value))
    yield from lent_weights(program, made[0].procedure.source)
    stores = (e for name in _WEIGHT_FIELDS for e in program.named(name, Opcode.SET_ATTRIBUTE))
    for store in (*stores, *program.calls_of("register_parameter")):
        given = program.points_to(store.operands[-1], None)
        if any(is_weight(each) and each.site is not store.operands[-1] for each in given):
            yield store


def _may_store(user: Instruction, value: Instruction) -> bool:
    is_store = user.opcode in (Opcode.SET_ATTRIBUTE, Opcode.SET_ITEM)
    is_adding = user.opcode is Opcode.CALL and (user.name or user.operands[0].name) in _ADDS
    return user.opcode is Opcode.BUILD or ((is_store or is_adding) and value in user.operands[1:])
