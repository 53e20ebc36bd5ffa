"""The escape analysis across calls: what each callee keeps, writes and returns.

The state at a function's exit is its summary. A call is never entered; its summary is applied. So

    def remember(self, h):
        self.last = h[0]
        return h * 2

is summed up as keeping its argument and returning a new tensor, whoever calls it.
"""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator
from itertools import count
from typing import Any, NamedTuple

from autofix import limits
from autofix.dataflow.applications import AppliedSummary
from autofix.dataflow.arguments import arguments_for, is_starred, procedure_of
from autofix.dataflow.calls import callees, entered, functions_run, methods_by_name
from autofix.dataflow.containers import items, layer_name
from autofix.dataflow.instructions import Instruction, Label, Opcode, Procedure
from autofix.dataflow.library import CHECKPOINT, checkpointed_call, method_named
from autofix.dataflow.library_summaries import library_summary, unknown_summary
from autofix.dataflow.partials import takes_shared_value
from autofix.dataflow.pointees import NONE, UNSEEN, Pointee, PointeeKind
from autofix.dataflow.program import Program
from autofix.dataflow.region_analysis import RegionAnalysis
from autofix.dataflow.regions import (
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
from autofix.dataflow.watchers import forward_hooks, outside_holders

_MAY_BE_MODULE = (PointeeKind.LAYER, PointeeKind.INSTANCE, PointeeKind.OUTSIDE, PointeeKind.MEMBER)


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
        self._applications: dict[Instruction, list[AppliedSummary]] = {}
        self._watchers: dict[Pointee, Instruction | None] = {}
        self._under_way: dict[Procedure, bool] = {}
        """The functions being summed up, and whether each has turned out to call itself."""
        self._assumed: dict[Procedure, Summary | None] = {}
        """What a recursive call is taken to do in the present round."""
        self._is_settled = True

    @classmethod
    def of(cls, program: Program) -> Escapes:
        return program.remembered("escapes", lambda: cls(program))

    def summary(self, procedure: Procedure) -> Summary | None:
        """The summary, or None for a generator or a call that lies too deep."""
        if procedure in self._under_way:
            self._under_way[procedure] = True
            return self._assumed.setdefault(procedure, Summary())
        if procedure not in self._summaries and len(self._under_way) < limits.SUMMARY_DEPTH:
            (self._work_out if self._under_way else self._settle)(procedure)
        return self._summaries.get(procedure)

    def _settle(self, procedure: Procedure) -> None:
        """Recursive calls are first taken to do nothing, and then to do what the last round found.

        A round counts only if it confirms all that it assumed. The others leave no trace.
        """
        caches: list[dict[Any, Any]] = [self._summaries, self._applications, self._watchers]
        sizes = [len(each) for each in caches]
        self._assumed = {}
        for rounds in count(1):
            self._is_settled, is_done = True, False
            try:
                self._work_out(procedure)
                is_done = self._is_settled
            finally:
                for cache, size in zip(caches, sizes, strict=True):
                    while not is_done and self._assumed and len(cache) > size:
                        cache.popitem()
            if is_done:
                return
            if rounds >= limits.SUMMARY_ROUNDS:
                self._assumed = dict.fromkeys(self._assumed)

    def _work_out(self, procedure: Procedure) -> None:
        is_async = isinstance(procedure.node, ast.AsyncFunctionDef)
        is_lazy = is_async or any(procedure.all(Opcode.YIELD))
        self._under_way[procedure] = False
        try:
            summary = None if is_lazy else self._summarise(procedure)
        finally:
            is_recursive = self._under_way.pop(procedure)
        self._summaries[procedure] = summary
        if is_recursive and self._assumed[procedure] not in (None, summary):
            self._assumed[procedure], self._is_settled = summary, False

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
        written, repeated = frozenset(analysis.written), frozenset(known & end.repeated.keys())
        return _merged(Summary(result, members, kept, written, frozenset(saved), repeated))

    def applications(self, call: Instruction) -> list[AppliedSummary]:
        if call not in self._applications:
            called = [each for each in callees(self.program, call, None) if each != NONE]
            found = [each for callee in called for each in self._of_callee(call, callee)]
            self._applications[call] = found or [AppliedSummary(unknown_summary(call))]
        return self._applications[call]

    def _of_callee(self, call: Instruction, callee: Pointee) -> Iterator[AppliedSummary]:
        program = self.program
        watcher = self.watcher(callee)
        if watcher is not None:
            summary = unknown_summary(call)
            shared = frozenset({MemoryRegion(RegionKind.SHARED, watcher)})
            yield AppliedSummary(Summary(shared, kept=dict.fromkeys(summary.kept, watcher)))
        for target in functions_run(program, callee):
            if target.kind is PointeeKind.FUNCTION:
                yield self._of_target(call, target)
            elif target.kind is PointeeKind.CLASS:
                inner = list(entered(program, call, None))
                yield from (self._of_function(call, each.procedure, each.skipped) for each in inner)
                made = Summary(frozenset({MemoryRegion(RegionKind.SHARED, call)}))
                yield AppliedSummary(made if inner else unknown_summary(call))
            elif target.name == CHECKPOINT and (inner_call := checkpointed_call(call)):
                yield from self._of_checkpoint(call, inner_call)
            elif layer_name(program, target) == "Sequential":
                yield AppliedSummary(_as_summary(call, self._of_sequential(call, target)))
            else:
                yield AppliedSummary(library_summary(program, call, target))
                is_unseen = target.kind is PointeeKind.MEMBER and target.root.kind in UNSEEN
                if is_unseen and not method_named(target.name):
                    for method in methods_by_name(program, target):
                        yield self._of_target(call, method)

    def _of_checkpoint(self, call: Instruction, inner: Instruction) -> list[AppliedSummary]:
        """The summaries of a checkpoint, which saves its arguments and runs its function.

        The function runs again in the backward pass, so one that writes is not understood.
        """
        applied, unknown = self.applications(inner), unknown_summary(call)
        if any(each.summary.written for each in applied):
            return [AppliedSummary(unknown)]
        return [*applied, AppliedSummary(Summary(saved=unknown.saved))]

    def _of_target(self, call: Instruction, function: Pointee) -> AppliedSummary:
        return self._of_function(call, procedure_of(function), int(function.parent is not None))

    def _of_function(self, call: Instruction, procedure: Procedure, skipped: int) -> AppliedSummary:
        summary = self.summary(procedure)
        if summary is None:
            return AppliedSummary(unknown_summary(call))
        operands = {
            parameter: [
                (value, label in (Label.SPREAD, Label.KEYWORDS))
                for label, value in arguments_for(call, parameter, skipped)
            ]
            for position, parameter in enumerate(procedure.parameters.values())
            if position >= skipped or is_starred(parameter)
        }
        defaulted = (e for e in operands if takes_shared_value(self.program, call, e, skipped))
        return AppliedSummary(summary, operands, frozenset(defaulted))

    def watcher(self, module: Pointee) -> Instruction | None:
        """A hook that may keep the module's tensors, or a call that may add such a hook."""
        if module.kind not in _MAY_BE_MODULE:
            return None
        if module.kind is PointeeKind.MEMBER and method_named(module.name):
            return None
        if module not in self._watchers:
            self._watchers[module] = next(self._find_watchers(module), None)
        return self._watchers[module]

    def _find_watchers(self, module: Pointee) -> Iterator[Instruction]:
        yield from filter(self._hook_keeps, forward_hooks(self.program, module))
        if module.kind not in UNSEEN:
            yield from outside_holders(self.program, module)

    def _hook_keeps(self, registration: Instruction) -> bool:
        hook = registration.argument(0, "hook")
        hooks = self.program.points_to(hook, None) if hook else ()
        for target in (each for one in hooks for each in functions_run(self.program, one)):
            procedure = procedure_of(target) if target.kind is PointeeKind.FUNCTION else None
            summary = procedure and self.summary(procedure)
            if not (procedure and summary):
                return True
            named = [each for each in procedure.parameters.values() if not is_starred(each)]
            modules = named[:1] if target.parent is None else named[:2]
            held = (region for members in summary.members.values() for _, region in members)
            reached = (*summary.kept, *summary.result, *held)
            if any(each.kind in FROM_CALLER and each.site not in modules for each in reached):
                return True
            if any(each.kind not in FRESH or each in summary.kept for each in summary.result):
                return True
        return not hooks

    def module_effect(
        self, call: Instruction, module: Pointee, around: tuple[Pointee, ...] = ()
    ) -> ModuleEffect:
        """What the module does with its input. Any call with one argument serves as `call`.

        `around` has the Sequentials that hold it. After `net = Sequential(net, act)` one seems to
        hold itself, which adds nothing to what its other members do.
        """
        if watcher := self.watcher(module):
            return ModuleEffect(watcher, watcher, True, True)
        effects = [ModuleEffect()]
        for target in functions_run(self.program, module):
            if target in around:
                continue
            is_sequential = layer_name(self.program, target) == "Sequential"
            if is_sequential and len(around) < limits.SUMMARY_DEPTH:
                effects.append(self._of_sequential(call, target, around))
                continue
            if target.kind is PointeeKind.FUNCTION:
                applied = self._of_target(call, target)
            else:
                applied = AppliedSummary(library_summary(self.program, call, target))
            effects.append(_as_effect(applied, call))
        return _any_of(effects)

    def _of_sequential(
        self, call: Instruction, sequential: Pointee, around: tuple[Pointee, ...] = ()
    ) -> ModuleEffect:
        holders = (*around, sequential)

        def effect(modules: Iterable[Pointee]) -> ModuleEffect:
            found = (self.module_effect(call, each, holders) for each in modules if each != NONE)
            return _any_of([ModuleEffect(), *found])

        total = effect(items(self.program, [sequential]))
        sure = (self.program.points_to(*each) for each in sure_members(self.program, sequential))
        is_replaced = any(objects and not effect(objects).returns_input for objects in sure)
        # What one layer keeps may be passed on as the result by the layers after it.
        shares = total.shares_result or (total.keeps if total.returns_input else None)
        return ModuleEffect(total.keeps, shares, not is_replaced, total.writes)


def _merged(summary: Summary) -> Summary:
    """The summary, with one region for all the new tensors that a caller cannot tell apart.

    Otherwise a recursive function would gain regions in every round.
    """
    held = {region.whole for members in summary.members.values() for _, region in members}
    parted = {each.whole for each in summary.result if each.part}
    placed = held.union(parted, summary.members, summary.kept, summary.repeated)
    returned = {each.whole for each in summary.result}
    made = {each.whole for each in summary.result | summary.written} - placed
    first: dict[bool, MemoryRegion] = {}
    stand_ins = {
        each: first.setdefault(each in returned, each)
        for each in sorted(made, key=lambda each: (each.site.position, *each[2:4]))
        if each.kind is RegionKind.TENSOR
    }

    def merge(regions: Regions) -> Regions:
        return frozenset(stand_ins.get(e.whole, e)._replace(part=e.part) for e in regions)

    result, written, saved = map(merge, (summary.result, summary.written, summary.saved))
    return summary._replace(result=result, written=written, saved=saved)


def _any_of(effects: list[ModuleEffect]) -> ModuleEffect:
    return ModuleEffect(
        keeps=next((each.keeps for each in effects if each.keeps), None),
        shares_result=next((each.shares_result for each in effects if each.shares_result), None),
        returns_input=any(each.returns_input for each in effects),
        writes=any(each.writes for each in effects),
    )


def _as_effect(applied: AppliedSummary, call: Instruction) -> ModuleEffect:
    summary, inputs = applied.summary, set(call.operands[1:])
    state = RegionState(members=dict(summary.members))
    result = state.reachable(summary.result)
    keeps = (cause for each, cause in summary.kept.items() if inputs & applied.operands_in([each]))
    shared = (
        summary.kept.get(each.whole, each.site)
        for each in result
        if each.whole in summary.kept
        or each.kind is RegionKind.SHARED
        or (each.kind in FROM_CALLER and applied.may_be_shared(each))
    )
    returns = bool(inputs & applied.operands_in(result))
    writes = bool(inputs & applied.operands_in(summary.written))
    return ModuleEffect(next(keeps, None), next(shared, None), returns, writes)


def _as_summary(call: Instruction, effect: ModuleEffect) -> Summary:
    given = frozenset(
        MemoryRegion(kind, each) for each in call.operands[1:] for kind in FROM_CALLER
    )
    made = MemoryRegion(RegionKind.TENSOR, call)
    result = {made}
    if effect.returns_input:
        result |= given
    if effect.shares_result:
        result.add(MemoryRegion(RegionKind.SHARED, effect.shares_result))
    kept = dict.fromkeys(given, effect.keeps) if effect.keeps else {}
    return Summary(
        frozenset(result), {}, kept, given if effect.writes else NO_REGIONS, given | {made}
    )
