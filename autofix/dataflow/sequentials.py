"""The order of the layers in a Sequential, as far as the source shows it."""

from __future__ import annotations

from collections.abc import Iterator

from autofix.dataflow.calls import targets
from autofix.dataflow.containers import mutations
from autofix.dataflow.instructions import Instruction, Label, Opcode
from autofix.dataflow.pointees import Placed, Pointee, PointeeKind
from autofix.dataflow.program import Program
from autofix.dataflow.solver import before
from autofix.dataflow.variables import definitions

_APPENDS = {"append": 0, "add_module": 1}


def sure_members(program: Program, sequential: Pointee) -> Iterator[Placed]:
    """The values that are in the Sequential on every path."""
    site, context = sequential.site, sequential.context
    if site is None or sequential.kind is not PointeeKind.LAYER or site.opcode is not Opcode.CALL:
        return
    holders = [sequential]
    for label, value in site.arguments:
        objects = program.points_to(value, context)
        lists = [each for each in objects if each.kind is PointeeKind.CONTAINER]
        if not lists and label is not Label.SPREAD:
            yield from [] if _may_lose_members(program, sequential) else [Placed(value, context)]
        elif len(objects) == 1 and label is Label.SPREAD:
            holders += lists
    for holder in holders:
        if not holder.site or any(_may_lose_members(program, e) for e in (holder, sequential)):
            continue
        if holder.site.opcode is Opcode.BUILD:
            pairs = zip(holder.site.labels, holder.site.operands, strict=True)
            yield from (
                Placed(v, holder.context) for label, v in pairs if label is not Label.SPREAD
            )
        for change, inner in mutations(program, holder):
            if change.procedure is holder.site.procedure and change.guards == holder.site.guards:
                yield from (Placed(each, inner) for each in _appended(change))


def _may_lose_members(program: Program, holder: Pointee) -> bool:
    changes = (each.instruction for each in mutations(program, holder))
    return any(each.opcode is Opcode.SET_ITEM or each.name in ("pop", "remove") for each in changes)


def _appended(change: Instruction) -> list[Instruction]:
    """What an instruction surely adds at the end of a list, in order."""
    if change.opcode is Opcode.CALL and change.name in _APPENDS:
        return list(filter(None, [change.argument(_APPENDS[change.name])]))
    is_extension = change.name in ("extend", "Add") and len(change.operands) == 2
    added = change.operands[1] if is_extension else change
    is_literal = added.opcode is Opcode.BUILD and Label.SPREAD not in added.labels
    return list(added.operands) if is_literal else []


def is_insertion(program: Program, value: Instruction, user: Instruction) -> bool:
    """Whether the user puts the value into a list or a Sequential."""
    if user.opcode is not Opcode.CALL:
        return user.opcode in (Opcode.BUILD, Opcode.SET_ITEM)
    if value not in user.operands[1:]:
        return False
    names = {each.name.rpartition(".")[2] for each in targets(program, user, None)}
    return not names.isdisjoint({"Sequential", "__init__", "insert", *_APPENDS})


def predecessors(
    value: Instruction, user: Instruction
) -> list[tuple[Instruction, Instruction]] | None:
    """The values that may come right before this one, each with its user. None if not known."""
    listed = user.operands[1:] if user.opcode is Opcode.CALL else user.operands
    if (
        user.opcode is Opcode.BUILD
        and user.name == "tuple"
        and len(listed) == 2
        and isinstance(listed[0].literal, str)
    ):
        pairs = predecessors(user, user.users[0]) if len(user.users) == 1 else None
        built = (pair for pair, _ in pairs or () if pair.opcode is Opcode.BUILD)
        return [(pair.operands[-1], pair) for pair in built] or None
    if user.name in _APPENDS and user.opcode is Opcode.CALL:
        return _last_members(user)
    if user.opcode is Opcode.SET_ITEM or user.name in ("insert", "dict", "set"):
        return None
    position = listed.index(value)
    if position:
        return None if user.labels[position - 1] is Label.SPREAD else [(listed[position - 1], user)]
    extensions = [each for each in user.users if user.opcode is Opcode.BUILD and _appended(each)]
    return (
        _last_members(extensions[0]) if extensions and extensions[0].operands[-1] is user else None
    )


def _last_members(change: Instruction) -> list[tuple[Instruction, Instruction]] | None:
    """What was last added to the variable that `change` adds to."""
    variable = change.operands[0]
    if (
        variable.opcode is not Opcode.LOAD
        or variable not in definitions(change.procedure).stores_of
    ):
        return None

    def touches(each: Instruction) -> bool:
        if each.opcode is Opcode.STORE:
            return each.name == variable.name
        return any(o.opcode is Opcode.LOAD and o.name == variable.name for o in each.operands)

    found = []
    for each in before(change, touches):
        last = each.operands[0] if each and each.opcode is Opcode.STORE else each
        is_own = last is not None and (last.opcode is Opcode.BUILD or touches(last))
        members = _appended(last) if last and is_own else []
        if last is None or not members:
            return None
        found.append((members[-1], members[-1].users[0]))
    return found
