"""The escape analysis: which regions each variable may point into, and which of them have escaped.

One pass over a function's graph gives the state at each instruction, and the state at its exit is
its summary. A call is never entered; its summary is applied. In

    h = torch.relu(x)    # h points to a new region
    row = h[0]           # row points to the same one
    self.last = row      # the region has escaped, so a write to h is seen elsewhere

only the instructions that can pass a region on from the values in question are looked at.
"""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from autofix import limits
from autofix.dataflow.arguments import arguments_for, is_starred, procedure_of
from autofix.dataflow.calls import callees, entered, functions_run, methods_by_name
from autofix.dataflow.containers import items, layer_name
from autofix.dataflow.instructions import BasicBlock, Instruction, Key, Label, Opcode, Procedure
from autofix.dataflow.library import method_named
from autofix.dataflow.library_summaries import library_summary, unknown_summary
from autofix.dataflow.pointees import NONE, UNSEEN, Pointee, PointeeKind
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
    Summary,
)
from autofix.dataflow.sequentials import sure_members
from autofix.dataflow.solver import solve
from autofix.dataflow.variables import definitions, liveness, shared_names
from autofix.dataflow.watchers import forward_hooks, outside_holders
from autofix.libraries import op_traits

_JOINS_CONTAINERS = ("Add", "Mult", "BitOr")


class Application(NamedTuple):
    """A summary, and the operands of a call that its ARGUMENT regions stand for."""

    summary: Summary
    operands: dict[Instruction, list[tuple[Instruction, bool]]] | None = None
    """By parameter, with whether the operand's members are meant. None for a library's summary."""

    def bound(self, symbol: MemoryRegion) -> list[tuple[Instruction, bool]] | None:
        """None for a parameter, such as `self`, that no argument is given for."""
        return [(symbol.site, False)] if self.operands is None else self.operands.get(symbol.site)

    def operands_in(self, symbols: Iterable[MemoryRegion]) -> set[Instruction]:
        given = (each for each in symbols if each.kind in FROM_CALLER)
        return {operand for symbol in given for operand, _ in self.bound(symbol) or ()}

    def passed_on(self) -> set[Instruction]:
        """The operands that the result, or another operand, may hold afterwards."""
        members = self.summary.members
        held = (region for each in members.values() for _, region in each)
        return self.operands_in([*self.summary.result, *members, *held])


class ModuleEffect(NamedTuple):
    """What calling a module does with its one input."""

    keeps: Instruction | None = None
    shares_result: Instruction | None = None
    returns_input: bool = False
    writes: bool = False


class Escapes:
    """The summaries of one program's functions, and the applications of its calls."""

    def __init__(self, program: Program) -> None:
        self.program = program
        self._summaries: dict[Procedure, Summary | None] = {}
        self._applications: dict[Instruction, list[Application]] = {}
        self._depth = 0

    @classmethod
    def of(cls, program: Program) -> Escapes:
        return program.remembered("escapes", lambda: cls(program))

    def summary(self, procedure: Procedure) -> Summary | None:
        """None for a generator, a recursive call, or one that lies too deep."""
        if procedure not in self._summaries and self._depth < limits.SUMMARY_DEPTH:
            self._summaries[procedure] = None
            is_lazy = any(procedure.all(Opcode.YIELD)) or isinstance(
                procedure.node, ast.AsyncFunctionDef
            )
            self._depth += 1
            try:
                self._summaries[procedure] = None if is_lazy else self._summarise(procedure)
            finally:
                self._depth -= 1
        return self._summaries.get(procedure)

    def _summarise(self, procedure: Procedure) -> Summary:
        returns = list(procedure.all(Opcode.RETURN))
        seeds = [*procedure.parameters.values(), *(each.operands[0] for each in returns)]
        analysis = RegionAnalysis(self, procedure, seeds)
        end, result = RegionState(), NO_REGIONS
        for each in returns:
            if state := analysis.before(each):
                end, result = end.joined(state), result | state.of(each.operands[0])
        known = {each.whole for each in end.reachable(result)}
        kept = analysis.kept | {each: cause for each, cause in end.escaped.items() if each in known}
        saved = analysis.saved | (known & end.saved.keys())
        members = {each: held for each, held in end.members.items() if each in known}
        return Summary(result, members, kept, frozenset(analysis.written), frozenset(saved))

    def applications(self, call: Instruction) -> list[Application]:
        if call not in self._applications:
            self._applications[call] = [Application(unknown_summary(call))]  # It may call itself.
            called = [each for each in callees(self.program, call, None) if each != NONE]
            found = [each for callee in called for each in self._of_callee(call, callee)]
            self._applications[call] = found or self._applications[call]
        return self._applications[call]

    def _of_callee(self, call: Instruction, callee: Pointee) -> Iterator[Application]:
        program = self.program
        watcher = self.watcher(callee)
        if watcher is not None:
            summary = unknown_summary(call)
            shared = frozenset({MemoryRegion(RegionKind.SHARED, watcher)})
            yield Application(Summary(shared, kept=dict.fromkeys(summary.kept, watcher)))
        for target in functions_run(program, callee):
            if target.kind is PointeeKind.FUNCTION:
                yield self._of_function(call, procedure_of(target), int(target.parent is not None))
            elif target.kind is PointeeKind.CLASS:
                inner = list(entered(program, call, None))
                yield from (self._of_function(call, each.procedure, each.skipped) for each in inner)
                made = Summary(frozenset({MemoryRegion(RegionKind.SHARED, call)}))
                yield Application(made if inner else unknown_summary(call))
            elif layer_name(program, target) == "Sequential":
                yield Application(_as_summary(call, self._of_sequential(call, target)))
            else:
                yield Application(library_summary(program, call, target))
                is_unseen = target.kind is PointeeKind.MEMBER and target.root.kind in UNSEEN
                for method in (
                    methods_by_name(program, target)
                    if is_unseen and not method_named(target.name)
                    else ()
                ):
                    yield self._of_function(
                        call, procedure_of(method), int(method.parent is not None)
                    )

    def _of_function(self, call: Instruction, procedure: Procedure, skipped: int) -> Application:
        summary = self.summary(procedure)
        if summary is None:
            return Application(unknown_summary(call))
        operands = {
            parameter: [
                (value, label in (Label.SPREAD, Label.KEYWORDS))
                for label, value in arguments_for(call, parameter, skipped)
            ]
            for position, parameter in enumerate(procedure.parameters.values())
            if position >= skipped or is_starred(parameter)
        }
        return Application(summary, operands)

    def watcher(self, module: Pointee) -> Instruction | None:
        """A hook that may keep the module's tensors, or a call whose package may add such a hook."""
        if module.kind not in (
            PointeeKind.LAYER,
            PointeeKind.INSTANCE,
            PointeeKind.OUTSIDE,
            PointeeKind.MEMBER,
        ):
            return None
        if module.kind is PointeeKind.MEMBER and method_named(module.name):
            return None

        def find() -> Instruction | None:
            hooks = filter(self._hook_keeps, forward_hooks(self.program, module))
            is_own = module.kind not in UNSEEN
            return next(hooks, None) or next(
                iter(outside_holders(self.program, module) if is_own else ()), None
            )

        return self.program.remembered(("watcher", module), find)

    def _hook_keeps(self, registration: Instruction) -> bool:
        hook = registration.argument(0, "hook")
        hooks = self.program.points_to(hook, None) if hook else ()
        for target in (each for one in hooks for each in functions_run(self.program, one)):
            procedure = procedure_of(target) if target.kind is PointeeKind.FUNCTION else None
            summary = procedure and self.summary(procedure)
            if not (procedure and summary):
                return True
            named = [each for each in procedure.parameters.values() if not is_starred(each)]
            modules = named[: 1 + (target.parent is not None)]
            reached = (
                *summary.kept,
                *summary.result,
                *(r for m in summary.members.values() for _, r in m),
            )
            if any(each.kind in FROM_CALLER and each.site not in modules for each in reached):
                return True
            if any(each.kind not in FRESH or each in summary.kept for each in summary.result):
                return True
        return not hooks

    def module_effect(self, call: Instruction, module: Pointee, depth: int = 0) -> ModuleEffect:
        """`call` is any call with one argument, such as that of the Sequential around the module."""
        if watcher := self.watcher(module):
            return ModuleEffect(watcher, watcher, True, True)
        effects = [ModuleEffect()]
        for target in functions_run(self.program, module):
            if layer_name(self.program, target) == "Sequential" and depth < limits.SUMMARY_DEPTH:
                effects.append(self._of_sequential(call, target, depth + 1))
                continue
            if target.kind is PointeeKind.FUNCTION:
                applied = self._of_function(
                    call, procedure_of(target), int(target.parent is not None)
                )
            else:
                applied = Application(library_summary(self.program, call, target))
            effects.append(_as_effect(applied, call))
        return _any_of(effects)

    def _of_sequential(
        self, call: Instruction, sequential: Pointee, depth: int = 0
    ) -> ModuleEffect:
        def effect(modules: Iterable[Pointee]) -> ModuleEffect:
            found = (self.module_effect(call, each, depth) for each in modules if each != NONE)
            return _any_of([ModuleEffect(), *found])

        total = effect(items(self.program, [sequential]))
        sure = (self.program.points_to(*each) for each in sure_members(self.program, sequential))
        is_replaced = any(objects and not effect(objects).returns_input for objects in sure)
        # What one layer keeps may be passed on as the result by the layers after it.
        shares = total.shares_result or (total.keeps if total.returns_input else None)
        return ModuleEffect(total.keeps, shares, not is_replaced, total.writes)


def _any_of(effects: list[ModuleEffect]) -> ModuleEffect:
    keeps, shares, returns, writes = zip(*effects, strict=True)
    first = (next(filter(None, each), None) for each in (keeps, shares))
    return ModuleEffect(next(first), next(first), any(returns), any(writes))


def _as_effect(applied: Application, call: Instruction) -> ModuleEffect:
    summary, inputs = applied.summary, set(call.operands[1:])
    state = RegionState(members=dict(summary.members))
    result = state.reachable(summary.result)
    keeps = (cause for each, cause in summary.kept.items() if inputs & applied.operands_in([each]))
    shared = (
        summary.kept.get(each.whole, each.site)
        for each in result
        if each.whole in summary.kept
        or each.kind is RegionKind.SHARED
        or (each.kind in FROM_CALLER and applied.bound(each) is None)
    )
    returns, writes = (bool(inputs & applied.operands_in(e)) for e in (result, summary.written))
    return ModuleEffect(next(keeps, None), next(shared, None), returns, writes)


def _as_summary(call: Instruction, effect: ModuleEffect) -> Summary:
    given = frozenset(
        MemoryRegion(kind, each) for each in call.operands[1:] for kind in FROM_CALLER
    )
    made = MemoryRegion(RegionKind.TENSOR, call)
    result = {made, *(given if effect.returns_input else ())}
    if effect.shares_result:
        result.add(MemoryRegion(RegionKind.SHARED, effect.shares_result))
    kept = dict.fromkeys(given, effect.keeps) if effect.keeps else {}
    return Summary(
        frozenset(result), {}, kept, given if effect.writes else NO_REGIONS, given | {made}
    )


class RegionAnalysis:
    """The states of one function, for the regions that the seeds may point into."""

    def __init__(
        self, escapes: Escapes, procedure: Procedure, seeds: Iterable[Instruction]
    ) -> None:
        self._escapes, self._procedure = escapes, procedure
        self._shared_names = shared_names(procedure)
        self.kept: dict[MemoryRegion, Instruction] = {}
        """The caller's regions that escape on some path, and likewise those written and saved."""
        self.written: set[MemoryRegion] = set()
        self.saved: set[MemoryRegion] = set()
        self.writes: dict[Instruction, Regions] = {}
        self._relevant = self._slice(seeds)
        self._live = liveness(procedure)
        self._entries = solve(procedure, RegionState(), self._transfer, RegionState.joined)

    def before(self, instruction: Instruction) -> RegionState | None:
        """None if it cannot be reached."""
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

    def _slice(self, seeds: Iterable[Instruction]) -> set[Instruction]:
        """The values that may share a region with a seed, and the instructions that use them."""
        chains = definitions(self._procedure)
        linked, pending = set[Instruction](), list(seeds)
        while pending:
            if (value := pending.pop()) in linked:
                continue
            linked.add(value)
            pending += chains.stores_of.get(value, ()) or chains.loads_of.get(value, ())
            pending += self._passed_on(value)
            for user in value.users:
                pending += [user] if value in self._passed_on(user) else ()
        self._escapes.program.memo.spend(len(linked))
        users = {user for value in linked for user in value.users}
        return linked | users | set(self._procedure.all(Opcode.UNKNOWN))

    def _passed_on(self, each: Instruction) -> Iterable[Instruction]:
        """The operands whose regions the instruction may pass to its result, or to each other."""
        match each.opcode:
            case Opcode.CALL:
                return set[Instruction]().union(
                    *(a.passed_on() for a in self._escapes.applications(each))
                )
            case Opcode.OPERATOR:
                return each.operands if each.name in (*_JOINS_CONTAINERS, "UAdd") else ()
            case Opcode.ATTRIBUTE if each.name in op_traits.METADATA:
                return ()
            case Opcode.ITEM | Opcode.SET_ITEM:
                return each.operands[: 1 + (each.opcode is Opcode.SET_ITEM)]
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
                if not indexes_a_tensor(each):
                    self._insert(each, operands[0], operands[1], state)
            case Opcode.BUILD:
                return self._build(each, operands, state)
            case Opcode.OPERATOR:
                return self._operator(each, operands, state)
            case Opcode.AUGMENT:
                self._write(operands[0], each)
                if each.name in _JOINS_CONTAINERS and not any(map(_are_tensors, operands)):
                    state.add(operands[0], Label.ANY, state.contents(operands[1]), each)
                is_number = each.operands[0].opcode is Opcode.LOAD and not _are_tensors(operands[0])
                # Adding a tensor to a Python number makes a new tensor.
                return operands[0] | (
                    {MemoryRegion(RegionKind.TENSOR, each)} if is_number else NO_REGIONS
                )
            case Opcode.CALL:
                applied = self._escapes.applications(each)
                return NO_REGIONS.union(*(self._apply(each, one, state) for one in applied))
            case Opcode.YIELD | Opcode.DEFINE:
                state.escape(NO_REGIONS.union(*operands), each)
                return shared
            case Opcode.UNKNOWN:
                everything = NO_REGIONS.union(*state.values.values())
                state.escape(everything, each)
                self._write(everything | shared, each)
                return shared
            case Opcode.IMPORT:
                return shared
        return NO_REGIONS

    def _is_private(self, name: str) -> bool:
        return self._procedure.is_local(name) and name not in self._shared_names

    def _write(self, regions: Regions, cause: Instruction) -> None:
        self.written.update(each.whole for each in regions if each.kind not in FRESH)
        self.writes[cause] = self.writes.get(cause, NO_REGIONS) | regions

    def _insert(
        self, each: Instruction, holders: Regions, added: Regions, state: RegionState
    ) -> None:
        """A region that stands in one container twice has a holder that no variable shows."""
        if each.operands[1:2] and each.operands[1].opcode is not Opcode.AUGMENT:
            held = {member for h in holders for _, member in state.members.get(h.whole, ())}
            state.escape((r for r in added & held if r.kind in FRESH and not r.is_old), each)
        state.add(holders, each.key if each.opcode is Opcode.SET_ITEM else Label.ANY, added, each)

    def _attribute(self, each: Instruction, owner: Regions, state: RegionState) -> Regions:
        if each.name in op_traits.METADATA:
            return NO_REGIONS
        if each.name in op_traits.VIEW_ATTRIBUTES:
            return owner | state.contents(r for r in owner if r.kind is RegionKind.OBJECT)
        is_own = bool(owner) and all(r.kind in FRESH for r in owner) and each.name != "grad"
        shared = NO_REGIONS if is_own else {MemoryRegion(RegionKind.SHARED, each)}
        is_method = method_named(each.name) is not None and each.operands[0].name != "self"
        tensors = {r for r in owner if is_method or r.kind is RegionKind.TENSOR}
        fresh = (region for region in owner if region.kind in FRESH)
        return state.contents(fresh) | shared | (tensors if each.name != "grad" else NO_REGIONS)

    def _item(self, each: Instruction, holders: Regions, state: RegionState) -> Regions:
        index = each.operands[-1] if each.opcode is Opcode.ITEM else None
        views = frozenset(r for r in holders if r.kind is not RegionKind.CONTAINER)
        if index is not None and (index.name, index.opcode) in (
            ("Compare", Opcode.OPERATOR),
            ("list", Opcode.BUILD),
        ):
            return frozenset({MemoryRegion(RegionKind.TENSOR, each)})  # A mask or a list copies.
        if indexes_a_tensor(each):
            return views
        views = frozenset(_part_of(region, each.key) for region in views)
        if (
            any(region.part for region in views)
            and isinstance(each.key, int)
            and all(r.part for r in holders)
        ):
            return views
        is_slice = index is not None and index.name == "slice" and index.opcode is Opcode.BUILD
        return (views | {r.whole for r in holders} if is_slice else views) | (
            NO_REGIONS if is_slice else state.contents(holders, each.key)
        )

    def _build(self, each: Instruction, operands: list[Regions], state: RegionState) -> Regions:
        made = frozenset({MemoryRegion(RegionKind.CONTAINER, each)})
        seen = NO_REGIONS
        for label, regions in zip(each.labels, operands, strict=True):
            if label in (Label.SPREAD, Label.KEYWORDS):
                regions = state.contents(regions) | {
                    r for r in regions if r.kind is not RegionKind.CONTAINER
                }
            is_fixed = each.name in ("tuple", "dict") and not isinstance(label, Label)
            if each.name == "list":
                state.escape((r for r in regions & seen if r.kind in FRESH), each)
            state.add(made, label if is_fixed else Label.ANY, regions, each)
            seen |= regions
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
        made = frozenset(
            {
                MemoryRegion(
                    RegionKind.TENSOR if is_tensor or has_number else RegionKind.OBJECT, each
                )
            }
        )
        members = (
            state.contents(NO_REGIONS.union(*operands))
            if not (is_tensor or has_number)
            else NO_REGIONS
        )
        state.add(made, Label.ANY, members, each)
        if each.name == "Mult":
            state.escape((r for r in members if r.kind in FRESH), each)  # `[h] * n` repeats it.
        return made

    def _apply(self, call: Instruction, applied: Application, state: RegionState) -> Regions:
        summary = applied.summary
        numbers: dict[MemoryRegion, int] = {}

        def actual(symbols: Iterable[MemoryRegion]) -> Regions:
            found: set[MemoryRegion] = set()
            for symbol in symbols:
                if symbol.kind in FRESH:
                    number = numbers.setdefault(symbol.whole, len(numbers))
                    found.add(MemoryRegion(symbol.kind, call, number, symbol.is_old, symbol.part))
                elif symbol.kind is RegionKind.SHARED:
                    found.add(symbol)
                else:
                    found |= _arguments(applied, symbol, call, state)
            return frozenset(found)

        additions = [
            (actual([holder]), key, actual([member]))
            for holder, held in summary.members.items()
            for key, member in held
        ]
        result, saved = actual(summary.result), actual(summary.saved)
        kept = [(actual([symbol]), cause) for symbol, cause in summary.kept.items()]
        self._write(actual(summary.written), call)
        if applied.operands is None and call.name in ("append", "insert") and additions:
            self._insert(call, state.of(call.operands[0]), state.of(call.operands[-1]), state)
        for holders, key, added in additions:
            state.add(holders, key, added, call)
        for regions, cause in kept:
            state.escape(regions, cause)
        state.saved.update((each.whole, call) for each in saved)
        return result


def _arguments(
    applied: Application, symbol: MemoryRegion, call: Instruction, state: RegionState
) -> Regions:
    bound = applied.bound(symbol)
    if bound is None:
        return frozenset({MemoryRegion(RegionKind.SHARED, call)})
    found = NO_REGIONS
    is_packed = applied.operands is not None and is_starred(symbol.site)
    for operand, is_spread in bound:
        given = state.of(operand)
        inside = state.reachable(state.contents(given))
        if is_spread or is_packed:
            found |= inside | given
        else:
            found |= inside if symbol.kind is RegionKind.CONTENTS else given
    if not bound and symbol.kind is RegionKind.ARGUMENT and not is_packed:
        return NO_REGIONS
    return frozenset(each._replace(part=each.part or symbol.part) for each in found)


def _are_tensors(regions: Regions) -> bool:
    return bool(regions) and all(each.kind is RegionKind.TENSOR for each in regions)


def indexes_a_tensor(each: Instruction) -> bool:
    """Only tensors and arrays take an index such as `[:, 0]` or `[..., None]`."""
    index = each.node.slice if isinstance(each.node, ast.Subscript) else None
    parts = index.elts if isinstance(index, ast.Tuple) else ()
    return any(isinstance(p, ast.Slice) or getattr(p, "value", 0) in (..., None) for p in parts)


def _part_of(region: MemoryRegion, key: Key) -> MemoryRegion:
    """What an item of the region is. The parts of a `chunk` or a `split` do not overlap."""
    if region.part is None or region.part[1] != ALL_PARTS:
        return region
    return region._replace(part=(region.part[0], key) if isinstance(key, int) else None)
