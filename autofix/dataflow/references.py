"""Whether two expressions surely name the same module or optimizer.

The points-to analysis only says what an expression may be. A reference adds the path by which the
object is reached, so `self.nets[i]` is the same as `self.nets[i]` though a loop built the networks.
"""

from __future__ import annotations

import ast
from collections.abc import Hashable, Iterable, Iterator
from typing import NamedTuple

from autofix.dataflow.arguments import arguments_for
from autofix.dataflow.callers import instances
from autofix.dataflow.classes import is_self
from autofix.dataflow.fields import RETURNS_MODULE
from autofix.dataflow.instructions import Instruction, Label, Opcode, Procedure
from autofix.dataflow.pointees import (
    CallContext,
    Placed,
    Pointee,
    PointeeKind,
)
from autofix.dataflow.points_to import stores_for
from autofix.dataflow.program import Program

_LOOPS = (ast.For, ast.While, ast.comprehension, ast.ListComp, ast.GeneratorExp, ast.DictComp)
_PICK = "a member of a container"


class Reference(NamedTuple):
    """An expression that names a module or an optimizer."""

    path: tuple[Hashable, ...]
    """The start of the expression, then its attributes and indices. Equal paths name one object."""
    objects: frozenset[Pointee]

    @property
    def is_definite(self) -> bool:
        """Whether the reference can only stand for one real object."""
        origins = {tuple(origin_of(each)) for each in self.objects}
        is_picked = any(isinstance(step, tuple) and step[:1] == (_PICK,) for step in self.path)
        return len(origins) == 1 and not (is_picked and any(map(_is_in_loop, origins.pop())))

    def is_same(self, other: Reference) -> bool:
        is_one = self.path == other.path or (self.is_definite and other.is_definite)
        return is_one and bool(self.objects) and self.objects == other.objects


def origin_of(pointee: Pointee | None) -> Iterator[object]:
    """The instructions that made the object and led there. They are the same for every subclass."""
    if pointee is not None and pointee.kind is PointeeKind.MEMBER:
        yield pointee.name
        yield from origin_of(pointee.parent)
    elif pointee is not None and pointee.site is not None:
        yield from filter(None, [pointee.copied_by])
        yield from Placed(pointee.site, pointee.context).calls()
        context = pointee.context
        while context is not None:
            yield from origin_of(context.receiver)
            context = context.caller


def _is_in_loop(step: object) -> bool:
    if not isinstance(step, Instruction):
        return step == ""
    return any(isinstance(each, _LOOPS) for each in step.procedure.source.ancestors(step.node))


def stands_for_several(program: Program, named: Reference) -> bool:
    """Whether the object is part of "any instance" of a class that may be built twice."""
    classes = {cls for each in named.objects for cls in _open_classes(each)}
    made = {e for cls in classes for e in instances(program, cls) if e.opcode is Opcode.CALL}
    starts = [start for each in made for start in _starts(program, each, frozenset())]
    return None in starts or len(set(starts)) < len(starts)


def _open_classes(pointee: Pointee) -> Iterator[Pointee]:
    """The classes of which the object, or the one that made it, is any instance."""
    if pointee.kind is PointeeKind.INSTANCE and pointee.site is None and pointee.parent:
        yield pointee.parent
    elif pointee.kind is PointeeKind.MEMBER:
        yield from _open_classes(pointee.root)
    context = pointee.context
    while context is not None:
        if context.receiver:
            yield from _open_classes(context.receiver)
        context = context.caller


def _starts(
    program: Program, each: Instruction, seen: frozenset[Procedure]
) -> Iterator[Procedure | None]:
    """The outermost procedure of each chain of calls to the instruction, or None for a loop."""
    program.memo.spend()
    procedure = each.procedure
    if _is_in_loop(each) or procedure in seen:
        yield None
        return
    callers = () if isinstance(procedure.node, ast.Module) else program.callers(procedure)
    calls = {caller and caller.call for caller in callers}
    for call in calls or [None]:
        yield from _starts(program, call, seen | {procedure}) if call else [procedure]


def reference(program: Program, value: Instruction, context: CallContext | None) -> Reference:
    objects = (
        each for each in program.points_to(value, context) if each.kind is not PointeeKind.NONE
    )
    return Reference(path_of(value, context), frozenset(objects))


def path_of(value: Instruction, context: CallContext | None) -> tuple[Hashable, ...]:
    if is_self(value):
        if context and context.call and context.call.name and not is_self(context.call.operands[0]):
            return path_of(context.call.operands[0], context.caller)
        return ("self",)
    match value.opcode:
        case Opcode.LOAD:
            stores = stores_for(value, context)
            if len(stores) == 1:
                return path_of(stores[0].instruction.operands[0], stores[0].context)
            return (frozenset(each.instruction for each in stores),)
        case Opcode.PARAMETER if context and context.call:
            given = arguments_for(context.call, value, context.skipped)
            if len(given) == 1 and not isinstance(given[0][0], Label):
                return path_of(given[0][1], context.caller)
        case Opcode.ATTRIBUTE:
            return *path_of(value.operands[0], context), value.name
        case Opcode.ITEM:
            holder, index = (path_of(each, context) for each in value.operands)
            return *holder, (_PICK, *index)
        case Opcode.ELEMENT:
            return *path_of(value.operands[0], context), (_PICK, value)
        case Opcode.CONSTANT:
            return (repr(value.literal),)
        case Opcode.CALL if value.name in RETURNS_MODULE:
            return path_of(value.operands[0], context)
    return (value,)


def instructions_in(path: Iterable[Hashable]) -> Iterator[Instruction]:
    """The instructions that a path starts from or indexes by. If one runs again, the path moves."""
    for step in path:
        if isinstance(step, Instruction):
            yield step
        elif isinstance(step, tuple | frozenset):
            yield from instructions_in(step)
