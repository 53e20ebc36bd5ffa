"""Which regions each variable of a function may point into, and which of them have escaped.

One fixpoint over the function's graph gives the state at each instruction:

    h = torch.relu(x)    # h points to a new region
    row = h[0]           # row points to the same one
    self.last = row      # the region has escaped, so a write to h is seen elsewhere

Only the instructions that can pass a region on from the values in question are looked at.
"""

from __future__ import annotations

import ast
from collections.abc import Hashable, Iterable
from functools import cache
from typing import Protocol

from autofix.dataflow.applications import AppliedSummary
from autofix.dataflow.arguments import is_starred
from autofix.dataflow.calls import special_methods, special_names
from autofix.dataflow.instructions import BasicBlock, Instruction, Key, Label, Opcode, Procedure
from autofix.dataflow.library import MODEL_PACKAGES, method_named
from autofix.dataflow.pointees import PointeeKind
from autofix.dataflow.program import Program
from autofix.dataflow.regions import (
    ALL_PARTS,
    FRESH,
    FROM_CALLER,
    NO_REGIONS,
    MemoryRegion,
    RegionKind,
    Regions,
    RegionState,
)
from autofix.dataflow.solver import leading_to, solve
from autofix.dataflow.variables import definitions, liveness, shared_names
from autofix.libraries import op_traits

_JOINS_CONTAINERS = ("Add", "Mult", "BitOr")
_COPYING_INDICES = (("Compare", Opcode.OPERATOR), ("list", Opcode.BUILD))
"""The kinds of index that make a copy of a tensor, as a mask or a list does."""


class CallSummaries(Protocol):
    """What the analysis of one function needs to know about the calls in it."""

    program: Program

    def applications(self, call: Instruction) -> list[AppliedSummary]: ...


class RegionAnalysis:
    """The states of one function, for the regions that the seeds may point into.

    With `until`, only the state at that instruction is right, as the code after it is left out.
    """

    def __init__(
        self,
        escapes: CallSummaries,
        procedure: Procedure,
        seeds: Iterable[Instruction],
        until: Instruction | None = None,
    ) -> None:
        self._escapes, self._procedure = escapes, procedure
        self._shared_names = shared_names(procedure)
        self.kept: dict[MemoryRegion, Instruction] = {}
        """The caller's regions that escape on some path, each with the cause."""
        self.written: set[MemoryRegion] = set()
        """The regions from outside the function that it may write."""
        self.saved: set[MemoryRegion] = set()
        """The caller's regions that may be saved for a backward pass."""
        self.writes: dict[Instruction, Regions] = {}
        """The regions that each instruction may write."""
        self._numbers: dict[Instruction, dict[Hashable, int]] = {}
        self._relevant = self._slice(list(seeds), until)
        self._live = liveness(procedure)
        self._entries = solve(procedure, RegionState(), self._transfer, RegionState.joined)

    def before(self, instruction: Instruction) -> RegionState | None:
        """The state before the instruction, or None if the instruction cannot be reached."""
        if (entry := self._entries.get(instruction.block)) is None:
            return None
        state = entry.copy()
        for each in instruction.block.instructions:
            if each is instruction:
                break
            if each in self._relevant:
                self._execute(each, state)
        return state

    def after(self, instruction: Instruction) -> RegionState | None:
        if state := self.before(instruction):
            self._execute(instruction, state)
        return state

    def _slice(self, seeds: list[Instruction], until: Instruction | None) -> set[Instruction]:
        """The values that may share a region with a seed, and the instructions that use them."""
        chains = definitions(self._procedure)
        wanted = {*seeds, *(leading_to(until) if until else self._procedure.instructions)}
        linked, pending = set[Instruction](), list(seeds)
        while pending:
            if (value := pending.pop()) in linked or value not in wanted:
                continue
            linked.add(value)
            pending += chains.stores_of.get(value, ()) or chains.loads_of.get(value, ())
            pending += self._passed_on(value)
            pending += (u for u in value.users if u in wanted and value in self._passed_on(u))
        self._escapes.program.memo.spend(len(linked))
        users = {user for value in linked for user in value.users if user in wanted}
        return linked | users | set(self._procedure.all(Opcode.UNKNOWN))

    def _passed_on(self, each: Instruction) -> Iterable[Instruction]:
        """The operands whose regions the instruction may pass to its result, or to each other."""
        match each.opcode:
            case Opcode.CALL:
                applied = self._escapes.applications(each)
                return set[Instruction]().union(*(one.passed_on() for one in applied))
            case Opcode.OPERATOR:
                return each.operands if each.name in (*_JOINS_CONTAINERS, "UAdd") else ()
            case Opcode.ATTRIBUTE if each.name in op_traits.METADATA:
                return ()
            case Opcode.ITEM:
                return each.operands[:1]
            case Opcode.SET_ITEM:
                return each.operands[:2]
            case Opcode.TEST | Opcode.RETURN | Opcode.SET_ATTRIBUTE | Opcode.YIELD | Opcode.DEFINE:
                return ()
        return each.operands

    def _transfer(self, block: BasicBlock, entry: RegionState) -> RegionState:
        state = entry.copy()
        for each in block.instructions:
            if each in self._relevant:
                self._execute(each, state)
        self.kept = {r: c for r, c in state.escaped.items() if r.kind in FROM_CALLER} | self.kept
        self.saved.update(each for each in state.saved if each.kind in FROM_CALLER)
        state.keep_only(self._live.after_block[block])
        return state

    def _execute(self, each: Instruction, state: RegionState) -> None:
        if each.guards and each.opcode in (Opcode.CALL, Opcode.BUILD, Opcode.OPERATOR, Opcode.ITEM):
            state.age(each)
        state.values[each] = self._result(each, state)

    def _result(self, each: Instruction, state: RegionState) -> Regions:
        operands = [state.of(operand) for operand in each.operands]
        shared = frozenset({MemoryRegion(RegionKind.SHARED, each)})
        if self._is_overloaded(each):
            state.escape(NO_REGIONS.union(*operands), each)
            self._write(shared.union(*operands), each)
            return shared
        match each.opcode:
            case Opcode.PARAMETER:
                return frozenset({MemoryRegion(RegionKind.ARGUMENT, each)})
            case Opcode.LOAD:
                own = state.of(each.name)
                return own if self._is_private(each.name) else own | shared
            case Opcode.STORE:
                state.values[each.name] = operands[0]
                if not self._is_private(each.name):
                    state.escape(operands[0], each)
            case Opcode.ATTRIBUTE:
                return self._attribute(each, operands[0], state)
            case Opcode.SET_ATTRIBUTE:
                state.escape(operands[1], each)
                if each.name != "requires_grad":  # A copy would lack the attribute.
                    state.escape(operands[0], each)
            case Opcode.ITEM | Opcode.ELEMENT:
                return self._item(each, operands[0], state)
            case Opcode.SET_ITEM:
                self._write(operands[0], each)
                if not indexes_a_tensor(self._escapes.program, each):
                    self._set_item(each, operands[0], operands[1], state)
            case Opcode.BUILD:
                return self._build(each, operands, state)
            case Opcode.OPERATOR:
                return self._operator(each, operands, state)
            case Opcode.AUGMENT:
                self._write(operands[0], each)
                if each.name in _JOINS_CONTAINERS and not any(map(_are_tensors, operands)):
                    _insert(state, operands[0], Label.ANY, state.contents(operands[1]), each)
                if each.operands[0].opcode is Opcode.LOAD and not _are_tensors(operands[0]):
                    # Adding a tensor to a Python number makes a new tensor.
                    return operands[0] | {MemoryRegion(RegionKind.TENSOR, each)}
                return operands[0]
            case Opcode.CALL:
                applied = self._escapes.applications(each)
                for one in applied:
                    _note_repeats(each, one, state)
                return NO_REGIONS.union(*(self._apply(each, one, state) for one in applied))
            case Opcode.YIELD | Opcode.DEFINE:
                state.escape(NO_REGIONS.union(*operands), each)
                return shared
            case Opcode.TEST if isinstance(each.statement, ast.Raise):
                state.escape(NO_REGIONS.union(*operands), each)
            case Opcode.UNKNOWN:
                everything = NO_REGIONS.union(*state.values.values())
                state.escape(everything, each)
                self._write(everything | shared, each)
                return shared
            case Opcode.IMPORT:
                return shared
        return NO_REGIONS

    def _is_overloaded(self, each: Instruction) -> bool:
        """Whether an operator may be a method of the project, which may keep its operands."""
        program = self._escapes.program
        return (
            each.opcode in (Opcode.OPERATOR, Opcode.AUGMENT)
            and any(map(program.functions_named, special_names(each)))
            and any(special_methods(program, each, None))
        )

    def _is_private(self, name: str) -> bool:
        return self._procedure.is_local(name) and name not in self._shared_names

    def _write(self, regions: Regions, cause: Instruction) -> None:
        self.written.update(each.whole for each in regions if each.kind not in FRESH)
        self.writes[cause] = self.writes.get(cause, NO_REGIONS) | regions

    def _set_item(
        self, each: Instruction, holders: Regions, added: Regions, state: RegionState
    ) -> None:
        if each.operands[1].opcode is Opcode.AUGMENT:  # The member goes back to its own place.
            state.add(holders, each.key, added, each)
        else:
            spliced = state.contents(added) if each.is_sliced else NO_REGIONS
            _insert(state, holders, each.key, added | spliced, each)

    def _attribute(self, each: Instruction, owner: Regions, state: RegionState) -> Regions:
        if each.name in op_traits.METADATA:
            return NO_REGIONS
        # A field of a named tuple, such as `values`, may be any of its parts.
        owner = frozenset(_part_of(region, Label.ANY) for region in owner)
        if each.name in op_traits.VIEW_ATTRIBUTES:
            return owner | state.contents(r for r in owner if r.kind is RegionKind.OBJECT)
        if each.name != "grad" and _is_from_model_package(self._escapes.program, each.operands[0]):
            return owner | state.contents(owner)  # An output's fields are its items too.
        is_own = bool(owner) and all(r.kind in FRESH for r in owner) and each.name != "grad"
        shared = NO_REGIONS if is_own else {MemoryRegion(RegionKind.SHARED, each)}
        is_method = method_named(each.name) is not None and each.operands[0].name != "self"
        tensors = {r for r in owner if is_method or r.kind is RegionKind.TENSOR}
        fresh = (region for region in owner if region.kind in FRESH)
        return state.contents(fresh) | shared | (tensors if each.name != "grad" else NO_REGIONS)

    def _item(self, each: Instruction, holders: Regions, state: RegionState) -> Regions:
        index = each.operands[-1] if each.opcode is Opcode.ITEM else None
        views = frozenset(r for r in holders if r.kind is not RegionKind.CONTAINER)
        program = self._escapes.program
        is_copying = index is not None and (index.name, index.opcode) in _COPYING_INDICES
        if is_copying and not _may_index_a_container(program, each):
            return frozenset({MemoryRegion(RegionKind.TENSOR, each)})
        if indexes_a_tensor(program, each):
            return views
        views = frozenset(_part_of(region, each.key) for region in views)
        if (
            any(region.part for region in views)
            and isinstance(each.key, int)
            and all(r.part for r in holders)
        ):
            return views
        if index is None or not each.is_sliced:
            return views | state.contents(holders, each.key)
        views |= {region.whole for region in views}
        is_list = any(region.kind is RegionKind.CONTAINER for region in holders)
        if is_list or (state.contents(holders) and _may_index_a_container(program, each)):
            copy = frozenset({MemoryRegion(RegionKind.CONTAINER, each)})
            state.add(copy, Label.ANY, state.contents(holders), each)
            return views | copy
        return views

    def _build(self, each: Instruction, operands: list[Regions], state: RegionState) -> Regions:
        made = frozenset({MemoryRegion(RegionKind.CONTAINER, each)})
        for label, regions in zip(each.labels, operands, strict=True):
            if label in (Label.SPREAD, Label.KEYWORDS):
                regions = state.contents(regions) | {
                    r for r in regions if r.kind is not RegionKind.CONTAINER
                }
            is_fixed = each.name in ("tuple", "dict") and not isinstance(label, Label)
            _insert(state, made, label if is_fixed else Label.ANY, regions, each)
        return made

    def _operator(self, each: Instruction, operands: list[Regions], state: RegionState) -> Regions:
        if each.name == "UAdd":
            return operands[0]
        if not each.is_under_no_grad and each.name not in ("Add", "Sub", "USub", "Compare"):
            state.saved.update((r.whole, each) for regions in operands for r in regions)
        is_tensor = each.name not in _JOINS_CONTAINERS or any(map(_are_tensors, operands))
        if not is_tensor and state.contents(NO_REGIONS.union(*operands)):
            objects = self._escapes.program.points_to(each, None)
            is_tensor = not any(
                e.kind in (PointeeKind.CONTAINER, PointeeKind.WEIGHTS) for e in objects
            )
        has_number = any(
            isinstance(o.literal, float) or (o.literal is not ... and each.name != "Mult")
            for o in each.operands
        )
        if is_tensor or has_number:
            return frozenset({MemoryRegion(RegionKind.TENSOR, each)})
        made = frozenset({MemoryRegion(RegionKind.OBJECT, each)})
        for regions in operands:
            _insert(state, made, Label.ANY, state.contents(regions), each)
        if each.name == "Mult":
            # `[h] * n` holds each member several times.
            state.repeat(state.contents(made), each)
        return made

    def _apply(self, call: Instruction, applied: AppliedSummary, state: RegionState) -> Regions:
        summary, roles = applied.summary, applied.roles()
        numbers = self._numbers.setdefault(call, {})
        given = cache(lambda symbol: _arguments(applied, symbol, call, state))

        def actual(symbols: Iterable[MemoryRegion]) -> Regions:
            found: set[MemoryRegion] = set()
            for symbol in symbols:
                if symbol.kind in FRESH:
                    number = numbers.setdefault(roles[symbol.whole], len(numbers))
                    found.add(MemoryRegion(symbol.kind, call, number, symbol.is_old, symbol.part))
                elif symbol.kind is RegionKind.SHARED:
                    found.add(symbol)
                else:
                    found |= given(symbol)
            return frozenset(found)

        additions = [
            (actual([holder]), key, actual([member]))
            for holder, held in summary.members.items()
            for key, member in held
        ]
        result, saved = actual(summary.result), actual(summary.saved)
        kept = [(actual([symbol]), cause) for symbol, cause in summary.kept.items()]
        self._write(actual(summary.written), call)
        repeated = actual(summary.repeated)
        for holders, key, added in additions:
            state.add(holders, key, added, call)
        state.repeat(repeated, call)
        for regions, cause in kept:
            state.escape(regions, cause)
        state.saved.update((each.whole, call) for each in saved)
        return result


def _insert(
    state: RegionState, holders: Regions, key: Key, added: Regions, cause: Instruction
) -> None:
    state.repeat(added & state.contents(holders), cause)
    state.add(holders, key, added, cause)


def _note_repeats(call: Instruction, applied: AppliedSummary, state: RegionState) -> None:
    """Note the arguments that the call puts in a container which has them already."""
    for holder, members in applied.summary.members.items():
        is_given = holder.kind in FROM_CALLER
        held = state.contents(_arguments(applied, holder, call, state) if is_given else ())
        for symbol in {member for _, member in members if member.kind in FROM_CALLER}:
            added = _arguments(applied, symbol, call, state)
            state.repeat(added & held, call)
            held |= added


def _arguments(
    applied: AppliedSummary, symbol: MemoryRegion, call: Instruction, state: RegionState
) -> Regions:
    found = NO_REGIONS
    is_packed = applied.operands is not None and is_starred(symbol.site)
    for operand, is_spread in applied.bound(symbol) or ():
        given = state.of(operand)
        is_loose = is_spread or is_packed
        if is_loose or symbol.kind is RegionKind.CONTENTS:
            found |= state.reachable(state.contents(given))
        if is_loose or symbol.kind is not RegionKind.CONTENTS:
            found |= given
    shared = {MemoryRegion(RegionKind.SHARED, call)} if applied.may_be_shared(symbol) else set()
    if symbol.part:
        found = frozenset(each._replace(part=each.part or symbol.part) for each in found)
    return found | shared


def _are_tensors(regions: Regions) -> bool:
    return bool(regions) and all(each.kind is RegionKind.TENSOR for each in regions)


def _may_index_a_container(program: Program, each: Instruction) -> bool:
    holders = program.points_to(each.operands[0], None)
    return any(holder.kind is PointeeKind.CONTAINER for holder in holders)


def indexes_a_tensor(program: Program, each: Instruction) -> bool:
    """Whether the index is like `[:, 0]` or `[..., None]`, as only tensors and arrays take."""
    index = each.node.slice if isinstance(each.node, ast.Subscript) else None
    parts = index.elts if isinstance(index, ast.Tuple) else ()
    if any(isinstance(part, ast.Slice) for part in parts):
        return True
    has_new_axis = any(getattr(part, "value", 0) in (..., None) for part in parts)
    return has_new_axis and not _may_index_a_container(program, each)


def _part_of(region: MemoryRegion, key: Key) -> MemoryRegion:
    """What an item of the region is. The parts of a `chunk` or a `split` do not overlap."""
    if region.part is None or region.part[1] != ALL_PARTS:
        return region
    return region._replace(part=(region.part[0], key) if isinstance(key, int) else None)


def _is_from_model_package(program: Program, value: Instruction) -> bool:
    objects = program.points_to(value, None)
    return bool(objects) and all(
        each.kind is PointeeKind.OUTSIDE and each.name.partition(".")[0] in MODEL_PACKAGES
        for each in objects
    )
