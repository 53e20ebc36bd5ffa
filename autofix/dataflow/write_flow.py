"""One procedure's writes, each judged in the `Memory` that all paths to it may leave."""

from __future__ import annotations

import ast
import builtins
from collections.abc import Callable, Collection
from typing import NamedTuple

from autofix import limits
from autofix.dataflow.instructions import BasicBlock, Instruction, Key, Label, Opcode, Procedure
from autofix.dataflow.memory import (
    GAINED_GRAPH,
    NOTHING,
    NUMBER,
    SELF,
    Handle,
    Handles,
    Incident,
    Memory,
    Sort,
)
from autofix.dataflow.op_effects import detached, line_of, overloads
from autofix.dataflow.own_fields import OwnFields
from autofix.dataflow.solver import blocks_before, solve
from autofix.dataflow.write_calls import CallEffects
from autofix.index.bindings import bindings
from autofix.index.mentions import imported_name
from autofix.libraries import op_traits, tables
from autofix.model.ledger import Ground, WriteVerdict

_OPS = op_traits.OPERATORS | {"MatMult": "matmul", "USub": "neg", "UAdd": "positive"}
_WITH_NUMBER_FIRST = {"div": "div.scalar_numerator", "pow": "pow.base"}
_MAY_BE_FIELDS = ("size", "dim", "numel")
"""The names of tensor methods which, when read without a call, may be another object's fields."""
_MAY_WRITE = (Opcode.CALL, Opcode.AUGMENT, Opcode.SET_ITEM)
_USED_IN_EACH_ROUND = (Opcode.ELEMENT, Opcode.SET_ITEM)


class Surroundings(NamedTuple):
    """What a procedure cannot tell from its own instructions."""

    fields: OwnFields | None
    methods: Collection[str | None]
    """The names of the file's own methods."""
    outer: Collection[str]
    """The variables of the functions around it."""
    rebound: Collection[str]
    """The names in the file's `global` and `nonlocal` statements."""
    captured: Collection[str]
    """The procedure's variables that an inner function may read."""


def judge(
    procedure: Procedure, around: Surroundings, is_asked: Callable[[Instruction], bool]
) -> dict[tuple[ast.AST, ast.AST], WriteVerdict]:
    """Judge a procedure's writes, by the site and the syntax that writes.

    A write that is left out may do anything. The code that leads to no instruction that is asked
    about is passed over.
    """
    ends = {each.block for each in procedure.all(*_MAY_WRITE) if is_asked(each)}
    flow = _WriteFlow(procedure, around, ends.union(blocks_before(ends)))
    try:
        solve(procedure, Memory({}, {}), flow.transfer, Memory.joined)
    except _StateTooLargeError:
        return {}
    return flow.verdicts


class _StateTooLargeError(Exception):
    pass


class _WriteFlow(CallEffects):
    def __init__(
        self, procedure: Procedure, around: Surroundings, blocks: Collection[BasicBlock]
    ) -> None:
        super().__init__(around.fields, around.methods)
        self._procedure, self._around, self._blocks = procedure, around, blocks
        self._values: dict[Instruction, Handles] = {}
        self._globals: dict[str, Handles] = {}
        self._work = 0

    def transfer(self, block: BasicBlock, before: Memory) -> Memory:
        if block not in self._blocks:
            return Memory({}, {})
        if not block.instructions:
            return before
        self._work += before.size
        if self._work > limits.WRITE_FLOW_WORK:
            raise _StateTooLargeError
        self.memory, values = before.copy(), self._values
        for at in block.instructions:
            operands = [
                values[each] if each.block is block else self._waiting(each, at)
                for each in at.operands
            ]
            step = _STEPS.get(at.opcode)
            values[at] = value = step(self, at, *operands) if step else NUMBER
            if at.users and at.users[-1].block is not block:
                self.memory.slots[at] = value
        if any(len(each.predecessors) > 1 for each in block.successors):
            self.memory.forget_unreachable()
        return self.memory

    def _waiting(self, operand: Instruction, user: Instruction) -> Handles:
        """A value from another block, which is part of the state until its last use."""
        slots = self.memory.slots
        is_last = user is operand.users[-1] and user.opcode not in _USED_IN_EACH_ROUND
        if is_last and user.operands.count(operand) == 1 and user.guards == operand.guards:
            return slots.pop(operand, NOTHING)
        return slots.get(operand, NOTHING)

    def _parameter(self, at: Instruction) -> Handles:
        if at.name == "self" and self._around.fields:
            return frozenset({SELF})
        given = frozenset({Handle(Sort.ARGUMENT, (at, 0))})
        if at.node in (self._procedure.signature.vararg, self._procedure.signature.kwarg):
            return self.container(at, [(Label.ANY, self.elements(given))])
        return given

    def _import(self, at: Instruction) -> Handles:
        match at.statement, at.node:
            case ast.ImportFrom(module, _, level), _:
                dotted = f"{'.' * level}{module}.{at.name}"
            case _, alias:
                dotted = at.name if getattr(alias, "asname", None) else at.name.partition(".")[0]
        return frozenset({Handle(Sort.NAMED, dotted)})

    def _load(self, at: Instruction) -> Handles:
        name, procedure = at.name, self._procedure
        own = self.memory.slots.get(name, NOTHING)
        is_function = not isinstance(procedure.node, ast.Module | ast.ClassDef)
        if name in procedure.stores and name not in self._around.rebound and (own or is_function):
            return own
        if name not in self._globals:
            self._globals[name] = frozenset({self._global(at)})
        return own | self._globals[name]

    def _global(self, at: Instruction) -> Handle:
        source, name = self._procedure.source, at.name
        if name not in self._around.outer and name not in self._around.rebound:
            if name in bindings(source).by_name:
                if dotted := imported_name(source, at.node):
                    return Handle(Sort.NAMED, dotted)
            elif hasattr(builtins, name):
                return Handle(Sort.NAMED, f"builtins.{name}")
        return Handle(Sort.STATE, name)

    def _store(self, at: Instruction, value: Handles) -> Handles:
        self.memory.slots[at.name] = value
        if at.name in self._around.captured or at.name in self._procedure.declared:
            self.memory.hand_on(value, 0)
        return value

    def _attribute(self, at: Instruction, owner: Handles) -> Handles:
        name, found = at.name, set[Handle]()
        if name in op_traits.METADATA and name not in _MAY_BE_FIELDS and SELF not in owner:
            return NUMBER
        for each in owner:
            if each.sort is Sort.NAMED:
                is_number = each.root in ("math", "numpy") and name in ("pi", "e", "inf", "nan")
                found |= NUMBER if is_number else {Handle(Sort.NAMED, f"{each.root}.{name}")}
            elif each.sort <= Sort.ARRAY or name in op_traits.VIEW_ATTRIBUTES:
                found |= detached(frozenset({each})) if name == "data" else {each}
            elif each.sort >= Sort.STATE:
                found.add(field := each.inner(f".{name}")._replace(has_graph=True))
                found |= self.memory.slots.get(field, NOTHING)
            elif each.sort is Sort.CONTAINER and name in ("values", "indices"):
                found |= self.memory.members(each, int(name == "indices"))
            else:
                found |= self.unseen(at, frozenset({each}))  # It may be a bound method.
        return frozenset(found)

    def _set_attribute(self, at: Instruction, owner: Handles, value: Handles) -> Handles:
        memory = self.memory
        memory.hand_on(value, 0)
        memory.hand_on(frozenset(each for each in owner if each.sort < Sort.STATE), 0)
        if at.name == "requires_grad":
            memory.note(owner, Incident(Ground.LEAF))
        for each in owner if at.operands[1].opcode is not Opcode.AUGMENT else ():
            if each.sort >= Sort.STATE:
                # What befell the field's old value would only name false suspects.
                field = each.inner(f".{at.name}")
                incidents = memory.incidents.get(field.root, ())
                if len(field.path) > len(each.path) and incidents:
                    memory.incidents[field.root] = frozenset(
                        e for e in incidents if e.path != field.path
                    )
                memory.slots[field] = value
        return value

    def _item(self, at: Instruction, owner: Handles, index: Handles) -> Handles:
        self._index(at, owner, index)
        if at.is_under_no_grad:
            self.memory.note(_computed(owner), Incident(Ground.VIEW))
        if _has_axes(at):
            return self.elements(owner - _tensors(owner)) | _tensors(owner)
        if at.is_sliced:
            lists = frozenset(each for each in owner if each.sort is Sort.CONTAINER)
            copy = self.container(at, [(Label.ANY, self.elements(lists))]) if lists else NOTHING
            return owner - lists | copy
        return self.elements(owner, at.key)

    def _index(self, at: Instruction, owner: Handles, index: Handles) -> None:
        """Note that indexing saves the tensors that it is given for indices."""
        if index != NUMBER and not at.is_under_no_grad and self.memory.needs_gradient(owner):
            self.memory.note(_computed(index), Incident(Ground.MAYBE_SAVED, line_of(at)))

    def _set_item(
        self, at: Instruction, owner: Handles, value: Handles, index: Handles = NUMBER
    ) -> Handles:
        memory, tensors = self.memory, _tensors(owner)
        for each in owner:
            if each.sort is Sort.CONTAINER:
                key = at.key if isinstance(at.key, str) else Label.ANY
                added = self.rows(value) if at.is_sliced else value
                memory.add(each, key, added | index, line_of(at))
            elif each.sort not in (Sort.TENSOR, Sort.ARRAY) and not _has_axes(at):
                memory.hand_on(value | index, 0)
        if not at.is_under_no_grad and memory.needs_gradient(value):
            memory.note(tensors, GAINED_GRAPH)
        self._index(at, tensors, index)
        stored = at.operands[1]
        is_augmented = stored.opcode is Opcode.AUGMENT
        if not isinstance(at.key, str):
            may_be_list = not (_has_axes(at) or all(each.sort is Sort.TENSOR for each in tensors))
            site = stored.node if is_augmented else at.node
            self.write(at, owner, site, at_most=Ground.MAYBE_SAVED if may_be_list else Ground.SAVED)
        return value

    def _element(self, at: Instruction, rows: Handles) -> Handles:
        found = self.rows(rows, at.key)
        if at.labels or all(each.sort < Sort.STATE for each in found):
            return found
        # Each round of a loop gets another object, which an earlier round has not saved.
        outside = max(each.sort for each in found)
        return frozenset(e for e in found if e.sort < Sort.STATE) | self.memory.made(at, outside)

    def _build(self, at: Instruction, *members: Handles) -> Handles:
        if at.name == "slice":
            return NUMBER
        user = at.users[0] if len(at.users) == 1 else None
        if user and getattr(user.node, "slice", None) is at.node:
            return NUMBER.union(*members)
        placed: list[tuple[Key, Handles]] = []
        for label, handles in zip(at.labels, members, strict=True):
            is_spread = label in (Label.SPREAD, Label.KEYWORDS)
            is_fixed = isinstance(label, str) or (at.name == "tuple" and isinstance(label, int))
            placed.append(
                (label if is_fixed else Label.ANY, self.rows(handles) if is_spread else handles)
            )
        return self.container(at, placed)

    def _operator(self, at: Instruction, *operands: Handles) -> Handles:
        everything = NOTHING.union(*operands)
        lists = frozenset(each for each in everything if each.sort is Sort.CONTAINER)
        found = NOTHING
        if lists:
            joined = self.elements(everything if at.name != "Mult" else lists)
            found = self.container(at, [(Label.ANY, joined)])
            if any(each <= lists for each in operands) and at.name in ("Add", "Mult"):
                return found
        rest = everything - lists
        if rest <= NUMBER:
            return found | NUMBER
        if all(each.sort in (Sort.PLAIN, Sort.ARRAY) for each in rest):
            return found | {Handle(Sort.ARRAY, (at, 0), has_graph=False)}
        name = _OPS.get(at.name, "eq")
        if operands[0] == NUMBER:
            name = _WITH_NUMBER_FIRST.get(name, name)
        sort = Sort.SUM if _may_give_list(at, operands) else Sort.TENSOR
        return found | self._apply_named(at, name, operands, sort)

    def _apply_named(
        self, at: Instruction, name: str, operands: tuple[Handles, ...], sort: Sort = Sort.TENSOR
    ) -> Handles:
        spec, arguments = tables.op(name), list(enumerate(operands))
        assert spec is not None
        return self.apply(at, overloads(spec, arguments)[0], arguments, sort=sort)

    def _augment(self, at: Instruction, target: Handles, operand: Handles) -> Handles:
        memory = self.memory
        for each in target:
            if each.sort is Sort.CONTAINER:
                memory.add(each, Label.ANY, self.rows(operand), line_of(at))
            elif each.sort >= Sort.SUM:
                memory.hand_on(frozenset(e for e in operand if e.sort is Sort.CONTAINER), 0)
        written = frozenset(e for e in target if e.sort not in (Sort.PLAIN, Sort.CONTAINER))
        self.write(at, NUMBER)
        if written:
            self._apply_named(
                at,
                f"{_OPS.get(at.name, 'bitwise_or')}_".replace("matmul", "mul"),
                (written, operand),
            )
        if target and NUMBER.isdisjoint(target):
            return target
        # A number is replaced. In a loop that is by what the next round writes to, under one root.
        incidents = memory.incidents.pop((at, 0), None)
        result = self._operator(at, NUMBER, operand)
        if incidents:
            memory.incidents[at, 0] = incidents | memory.incidents.get((at, 0), frozenset())
        return target - NUMBER | result

    def _call(self, at: Instruction, callee: Handles, *arguments: Handles) -> Handles:
        return self.call(at, callee, list(zip(at.labels, arguments, strict=True)))

    def _hand_out(self, at: Instruction, *operands: Handles) -> Handles:
        return self.unseen(at, NOTHING.union(*operands))

    def _unknown(self, at: Instruction, *operands: Handles) -> Handles:
        return self._hand_out(at, *operands, *self.memory.slots.values())


_STEPS: dict[Opcode, Callable[..., Handles]] = {
    Opcode.PARAMETER: _WriteFlow._parameter,
    Opcode.IMPORT: _WriteFlow._import,
    Opcode.DEFINE: _WriteFlow._hand_out,
    Opcode.LOAD: _WriteFlow._load,
    Opcode.STORE: _WriteFlow._store,
    Opcode.ATTRIBUTE: _WriteFlow._attribute,
    Opcode.SET_ATTRIBUTE: _WriteFlow._set_attribute,
    Opcode.ITEM: _WriteFlow._item,
    Opcode.SET_ITEM: _WriteFlow._set_item,
    Opcode.ELEMENT: _WriteFlow._element,
    Opcode.BUILD: _WriteFlow._build,
    Opcode.OPERATOR: _WriteFlow._operator,
    Opcode.AUGMENT: _WriteFlow._augment,
    Opcode.CALL: _WriteFlow._call,
    Opcode.YIELD: _WriteFlow._hand_out,
    Opcode.UNKNOWN: _WriteFlow._unknown,
}


def _tensors(handles: Handles) -> Handles:
    return frozenset(each for each in handles if each.sort >= Sort.TENSOR)


def _computed(handles: Handles) -> list[Handle]:
    return [each for each in handles if each.sort in (Sort.TENSOR, Sort.SUM)]


def _has_axes(at: Instruction) -> bool:
    """Whether the index, such as `[:, 0]`, is one that no list or dictionary takes."""
    index = getattr(at.node, "slice", None)
    return isinstance(index, ast.Tuple) and any(
        isinstance(each, ast.Slice) or getattr(each, "value", None) is ... for each in index.elts
    )


def _may_give_list(at: Instruction, operands: tuple[Handles, ...]) -> bool:
    lists = [
        any(e.sort >= Sort.SUM or e.sort in (Sort.NAMED, Sort.CONTAINER) for e in each)
        for each in operands
    ]
    if at.name == "Mult":
        return all(
            is_list or not NUMBER.isdisjoint(h) for is_list, h in zip(lists, operands, strict=True)
        )
    return at.name in ("Add", "BitOr") and all(lists)
