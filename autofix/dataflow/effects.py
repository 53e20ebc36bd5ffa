"""What running some instructions reads and changes, so that two statements can be seen to commute.

Calls of the project's functions are followed, each in its own context. For `opt.step()` the effects
are a STEP on the optimizer's group, a write to the values of that group, and a write to the
optimizer's own state. Code outside the project touches only its own object and what it is handed.
"""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator
from dataclasses import replace

from autofix import limits
from autofix.dataflow.arguments import enter
from autofix.dataflow.calls import callees, entered, functions_run, special_methods
from autofix.dataflow.classes import class_of_method, custom_backwards, field_access, methods_of
from autofix.dataflow.containers import is_container
from autofix.dataflow.fields import is_data
from autofix.dataflow.gradient_calls import gradient_call
from autofix.dataflow.graphs import loss_of
from autofix.dataflow.groups import (
    ParameterGroup,
    group_of,
    owners_of,
)
from autofix.dataflow.instructions import Instruction, Label, Opcode
from autofix.dataflow.library import called_name
from autofix.dataflow.outside_effects import OutsideEffects
from autofix.dataflow.pointees import (
    NONE,
    PLAIN,
    TENSORS,
    UNSEEN,
    CallContext,
    Placed,
    Pointee,
    PointeeKind,
)
from autofix.dataflow.program import Program
from autofix.dataflow.side_effects import Aspect, SideEffect, detached, random_draw, read, touch
from autofix.dataflow.variables import decorators_of, owner_of
from autofix.dataflow.watchers import forward_hooks

_NAMED_STATE = (Aspect.VARIABLE, Aspect.FIELD)


def effects_of(
    program: Program, instructions: Iterable[Instruction], context: CallContext | None = None
) -> list[SideEffect]:
    """The effects of running the instructions, in the order of the source."""
    return list(_Walk(program).of(instructions, context))


def _is_lazy(pointee: Pointee) -> bool:
    """Whether the object runs code only as it is iterated over."""
    if pointee.kind is PointeeKind.OUTSIDE:
        return pointee.name == "builtins.map"
    return pointee.kind is PointeeKind.CONTAINER and pointee.name == "generator"


def _one_round(mapping: Instruction) -> list[Instruction]:
    """The instructions of `f(next(rows))`, which `map(f, rows)` runs for each of its results."""
    function, *iterables = mapping.operands[1:]
    members = [
        replace(mapping, opcode=Opcode.ELEMENT, operands=(each,), name="", labels=())
        for each in iterables
    ]
    labels = tuple(range(len(members)))
    return [*members, replace(mapping, operands=(function, *members), name="", labels=labels)]


class _Walk:
    def __init__(self, program: Program) -> None:
        self._program = program
        self._seen: set[CallContext | Pointee] = set()
        self._outside = OutsideEffects(program, self)
        self._depth = 0

    def of(
        self, instructions: Iterable[Instruction], context: CallContext | None
    ) -> Iterator[SideEffect]:
        for each in instructions:
            self._program.memo.spend()
            yield from self._instruction(Placed(each, context))

    def enter(self, context: CallContext, where: Placed) -> Iterator[SideEffect]:
        if self._depth > limits.SUMMARY_DEPTH:
            yield SideEffect(Aspect.UNKNOWN, True, where)
        elif context not in self._seen:
            self._seen.add(context)
            self._depth += 1
            yield from self.of(context.procedure.instructions, context)
            self._depth -= 1

    def _objects(self, value: Instruction, where: Placed) -> tuple[Pointee, ...]:
        return self._program.points_to(value, where.context)

    def _instruction(self, where: Placed) -> Iterator[SideEffect]:
        each = where.instruction
        if each.opcode is Opcode.TEST and isinstance(each.statement, ast.Assert | ast.Raise):
            yield SideEffect(Aspect.RAISE, False, where)
        for method in special_methods(self._program, each, where.context):
            yield from self.enter(enter(self._program, method, None, None), where)
        if Label.SPREAD in each.labels:
            yield from self._consume(each.operands, where)
        match each.opcode:
            case Opcode.LOAD | Opcode.STORE:
                owner = owner_of(each.procedure, each.name)
                if self._depth == 0 or owner is not each.procedure:
                    is_store = each.opcode is Opcode.STORE
                    yield SideEffect(Aspect.VARIABLE, is_store, where, name=(owner, each.name))
            case Opcode.ATTRIBUTE | Opcode.SET_ATTRIBUTE:
                yield from self._attribute(where)
            case Opcode.ITEM | Opcode.SET_ITEM if isinstance(each.key, str):
                objects = self._objects(each.operands[0], where)
                is_write = each.opcode is Opcode.SET_ITEM
                mappings = [
                    e for e in objects if e.kind in UNSEEN or e.kind is PointeeKind.CONTAINER
                ]
                yield from self._field(f"[{each.key}]", mappings, is_write, where)
                yield from touch(
                    self._program, (e for e in objects if e not in mappings), is_write, where
                )
            case Opcode.SET_ITEM | Opcode.AUGMENT:
                yield from touch(self._program, self._objects(each.operands[0], where), True, where)
                yield from read(self._program, each.operands[1:], where)
            case Opcode.ITEM | Opcode.OPERATOR | Opcode.TEST:
                yield from read(self._program, each.operands, where)
            case Opcode.ELEMENT:
                yield from self.iterate(self._objects(each.operands[0], where), where)
            case Opcode.CALL:
                yield from self._call(where)
            case Opcode.UNKNOWN | Opcode.YIELD if self._depth == 0 or each.opcode is Opcode.UNKNOWN:
                yield SideEffect(Aspect.UNKNOWN, True, where)

    def iterate(self, objects: Iterable[Pointee], where: Placed) -> Iterator[SideEffect]:
        for each in objects:
            if _is_lazy(each):
                yield from self._resume(each, where)
            elif self._may_be_loader(each):
                yield SideEffect(Aspect.VALUE, True, where, frozenset({each}))
                yield random_draw(where)
            else:
                yield from touch(self._program, [each], False, where)

    def _consume(self, values: Iterable[Instruction], where: Placed) -> Iterator[SideEffect]:
        """The effects of running through the generators and `map`s that a callee is handed."""
        for value in values:
            yield from self.iterate(filter(_is_lazy, self._objects(value, where)), where)

    def _resume(self, lazy: Pointee, where: Placed) -> Iterator[SideEffect]:
        yield SideEffect(Aspect.FIELD, True, where, frozenset({lazy}), "")
        if lazy.name == "generator" and lazy.context:
            yield from self.enter(lazy.context, where)
        elif lazy.name == "generator" or lazy.site is None or lazy.site.argument(1) is None:
            yield SideEffect(Aspect.UNKNOWN, True, where)
        elif lazy not in self._seen:
            self._seen.add(lazy)
            effects = self.of(_one_round(lazy.site), lazy.context)
            yield from (each._replace(where=where) for each in effects)

    def _may_be_loader(self, iterable: Pointee) -> bool:
        """Whether iterating over the object may change it and draw random numbers."""
        if iterable.kind is PointeeKind.INSTANCE:
            return not is_container(self._program, iterable)
        is_outside = iterable.kind is PointeeKind.OUTSIDE
        return is_outside and not is_data(iterable) and iterable.name != "operator"

    def _attribute(self, where: Placed) -> Iterator[SideEffect]:
        program, each = self._program, where.instruction
        is_write = each.opcode is Opcode.SET_ATTRIBUTE
        objects = self._objects(each.operands[0], where)
        if each.name == "grad" and not all(e.kind is PointeeKind.IMPORTED for e in objects):
            group = ParameterGroup(owners_of(program, objects))
            yield SideEffect(Aspect.GRADIENTS, is_write, where, group.owners, group=group)
        elif each.name == "requires_grad":
            yield SideEffect(Aspect.TRAINABLE, is_write, where, owners_of(program, objects))
        elif each.name == "data" and is_write:
            yield from touch(self._program, detached(objects), True, where)
            others = [e for e in objects if e.kind not in TENSORS]
            yield from self._field(each.name, others, True, where)
            if unseen := frozenset(e for e in others if e.kind in UNSEEN):
                yield SideEffect(Aspect.VALUE, True, where, unseen, is_checked=False)
        else:
            yield from self._field(each.name, objects, is_write, where)

    def _field(
        self, name: str, objects: Iterable[Pointee], is_write: bool, where: Placed
    ) -> Iterator[SideEffect]:
        owners = frozenset(
            e for e in objects if e.kind not in PLAIN and e.kind is not PointeeKind.IMPORTED
        )
        if owners:
            yield SideEffect(Aspect.FIELD, is_write, where, owners, name)
        if is_write or not name:
            return
        for owner in owners:
            if owner.kind is not PointeeKind.INSTANCE:
                continue
            for method in self._program.functions_named(name):
                if "property" in decorators_of(method.node):
                    yield from self.enter(self._program.context(method, owner), where)

    def _call(self, where: Placed) -> Iterator[SideEffect]:
        program, (call, context) = self._program, where
        if access := field_access(call):
            objects = self._objects(access.owner, where)
            yield from self._field(access.name, objects, access.value is not None, where)
            if access.name == "grad" and not call.name:
                held = ParameterGroup(owners_of(program, objects))
                is_write = access.value is not None
                yield SideEffect(Aspect.GRADIENTS, is_write, where, held.owners, group=held)
        if (losses := loss_of(program, call, context)) is not None:
            inputs = call.argument(-1, "inputs")
            group = None
            if called_name(call) == "grad":
                group = ParameterGroup(frozenset())  # `autograd.grad` fills no `.grad`.
            elif inputs:
                group = group_of(program, inputs, context)
            yield SideEffect(Aspect.BACKWARD, True, where, name=tuple(losses), group=group)
            yield from (each._replace(where=where) for each in self._read_by_backwards(where))
            return
        if (gradient := gradient_call(program, where)) is not None:
            yield from gradient
            return
        for inner in entered(program, call, context):
            yield from self.enter(inner, where)
        called = callees(program, call, context)
        if not called:  # Code out of sight has put the callee where the call finds it.
            yield SideEffect(Aspect.UNKNOWN, True, where)
        for callee in called:
            yield from self.hooks(callee, where)
            for target in functions_run(program, callee):
                if target.kind not in (PointeeKind.FUNCTION, PointeeKind.CLASS) and target != NONE:
                    yield from self._outside.of(target, where)
                    yield from self._consume(call.operands, where)

    def _read_by_backwards(self, where: Placed) -> Iterator[SideEffect]:
        """What a custom `backward` reads: variables, fields and its context, as they are then."""
        program = self._program
        for method in custom_backwards(program):
            inside = self.enter(program.context(method, None), where)
            yield from (e for e in inside if not e.is_write and e.subject in _NAMED_STATE)
            cls = class_of_method(method)
            stores = (
                e for m in (methods_of(cls) if cls else ()) for e in m.all(Opcode.SET_ATTRIBUTE)
            )
            for store in stores:
                yield from read(program, store.operands[1:], Placed(store, None))

    def hooks(self, module: Pointee, where: Placed) -> Iterator[SideEffect]:
        program = self._program
        if module.kind not in (PointeeKind.LAYER, PointeeKind.INSTANCE):
            return
        for registration in forward_hooks(program, module):
            given = registration.operands[1:2]
            for hook in (each for value in given for each in program.points_to(value, None)):
                for target in functions_run(program, hook):
                    if target.kind is PointeeKind.FUNCTION:
                        yield from self.enter(enter(program, target, None, None), where)
                    else:
                        yield SideEffect(Aspect.UNKNOWN, True, where)
