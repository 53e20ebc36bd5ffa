"""Who else may hold a tensor: a live variable, a field, a hook, or the function's caller.

A tensor that came in as an argument has no other holder only if every caller gives it up. So the
question moves up to each call, and for a layer in a Sequential to the layer before it.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator
from enum import Enum, auto
from typing import NamedTuple

from autofix import limits
from autofix.dataflow.arguments import arguments_for, is_starred
from autofix.dataflow.callers import (
    CALLED_THROUGH_INSTANCES,
    in_sequential,
    instances,
    known_callers,
)
from autofix.dataflow.calls import callees, targets
from autofix.dataflow.classes import class_of_method
from autofix.dataflow.containers import items
from autofix.dataflow.escape import Escapes
from autofix.dataflow.flows import Arrival, Following, ValueFlow
from autofix.dataflow.instructions import Instruction, Label, Opcode
from autofix.dataflow.message_passing import is_gathered_for_message
from autofix.dataflow.partials import takes_shared_value
from autofix.dataflow.pointees import NONE, PointeeKind, may_be_same
from autofix.dataflow.program import Program
from autofix.dataflow.region_analysis import RegionAnalysis
from autofix.dataflow.regions import FROM_CALLER, RegionKind, Regions, RegionState
from autofix.dataflow.rows import passed_iterators
from autofix.dataflow.sequentials import is_insertion, predecessors
from autofix.dataflow.solver import Slot, before
from autofix.dataflow.uses import flows
from autofix.dataflow.variables import liveness


class Hold(Enum):
    VARIABLE = auto()
    """A variable of that name is read later."""
    OPERAND = auto()
    """The instruction's value waits in the same expression, or goes into the same call."""
    KEPT = auto()
    """The instruction stores the tensor, or hands it to code that may."""
    LOADED = auto()
    """The tensor comes from the instruction, and stays where that took it from."""
    CALLER = auto()
    """The instruction is a parameter, and a caller is out of sight."""


class OtherHolder(NamedTuple):
    hold: Hold
    instruction: Instruction
    name: str = ""


class HolderSearch:
    def __init__(self, program: Program) -> None:
        self._program, self._escapes = program, Escapes.of(program)
        self._seen: set[object] = set()

    def after(
        self, point: Instruction, value: Instruction, given_up: Collection[Slot] = ()
    ) -> Iterator[OtherHolder]:
        """The holders of `value` that outlive the instruction `point`, other than its result."""
        analysis = RegionAnalysis(self._escapes, point.procedure, [value], point)
        state = analysis.after(point) if point is value else analysis.before(point)
        if state is not None:
            passed = passed_iterators(self._program, value)
            live = liveness(point.procedure).after(point) - {point, *given_up, *passed}
            yield from self._of_regions(state.of(value), state, live, point)

    def of_variable(self, point: Instruction, load: Instruction) -> Iterator[OtherHolder]:
        """The other holders of a variable's tensor, just before the instruction `point`."""
        stores = before(point, set(point.procedure.stores.get(load.name, ())).__contains__)
        seeds = [load, *filter(None, stores)]
        state = RegionAnalysis(self._escapes, point.procedure, seeds, point).before(point)
        if state is not None:
            passed = passed_iterators(self._program, load)
            live = liveness(point.procedure).before(point) - {load.name, *passed}
            yield from self._of_regions(state.of(load.name), state, live, point)

    def of_member(self, point: Instruction, item: Instruction) -> Iterator[OtherHolder]:
        """The holders of a list's item other than that list, which gets the new tensor."""
        holder = item.operands[0]
        objects = self._program.points_to(holder, None)
        state = RegionAnalysis(self._escapes, point.procedure, [item], point).before(point)
        if state is None:
            return
        lists = state.of(holder)
        if not all(each.kind is PointeeKind.CONTAINER for each in objects) or len(lists) != 1:
            yield OtherHolder(Hold.LOADED, holder)
            return
        live = liveness(point.procedure).after(point) - {point}
        others = [slot for slot in live if state.of(slot) != lists]
        members = state.contents(lists, item.key)
        yield from self._of_regions(members, state, others, point)
        yield from _repeats(members, state)

    def before_store(self, store: Instruction, value: Instruction) -> Iterator[OtherHolder]:
        """The holders of a value besides the field that the instruction stores it in."""
        state = RegionAnalysis(self._escapes, store.procedure, [value], store).before(store)
        if state is not None:
            live = liveness(store.procedure).after(store)
            yield from self._of_regions(state.of(value), state, live, store)

    def _of_regions(
        self, regions: Regions, state: RegionState, live: Collection[Slot], point: Instruction
    ) -> Iterator[OtherHolder]:
        tensors = sorted((r for r in regions), key=lambda r: r.site.position)
        for slot in sorted(live, key=str):
            held = state.reachable(state.of(slot))
            if any(
                a.overlaps(b) and a.kind is not RegionKind.SHARED for a in tensors for b in held
            ):
                if isinstance(slot, Instruction):
                    yield OtherHolder(Hold.OPERAND, slot)
                else:
                    yield OtherHolder(Hold.VARIABLE, point, slot.partition("%")[0])
        for region in tensors:
            if region.kind is RegionKind.SHARED:
                yield OtherHolder(Hold.LOADED, region.site)
            elif cause := state.escaped.get(region.whole):
                yield OtherHolder(Hold.KEPT, cause)
        for region in tensors:
            if region.kind in FROM_CALLER and region.whole not in self._seen:
                self._seen.add(region.whole)
                yield from self._in_callers(region.site, region.kind is RegionKind.CONTENTS)

    def _in_callers(self, parameter: Instruction, is_inside: bool) -> Iterator[OtherHolder]:
        program, procedure = self._program, parameter.procedure
        if len(self._seen) > limits.FOLLOWED_ARGUMENTS:
            yield OtherHolder(Hold.CALLER, parameter)
            return
        for context in known_callers(program, procedure):
            if context is None or context.call is None:
                if is_inside or not is_gathered_for_message(program, parameter):
                    yield OtherHolder(Hold.CALLER, parameter)
                continue
            if (
                parameter is next(iter(procedure.parameters.values()))
                and context.skipped
                and not is_starred(parameter)
            ) or takes_shared_value(program, context.call, parameter, context.skipped):
                yield OtherHolder(Hold.LOADED, parameter)
            for label, argument in arguments_for(context.call, parameter, context.skipped):
                is_spread = label in (Label.SPREAD, Label.KEYWORDS)
                is_deep = is_spread or (is_inside and is_starred(parameter))
                yield from self.of_argument(context.call, argument, is_inside or is_deep, is_deep)
        cls = class_of_method(procedure)
        if cls and procedure.name in CALLED_THROUGH_INSTANCES:
            for made in instances(program, cls):
                yield from self.in_sequentials(made)

    def of_argument(
        self,
        call: Instruction,
        argument: Instruction,
        is_inside: bool = False,
        is_both: bool = False,
    ) -> Iterator[OtherHolder]:
        """Who holds an argument, or what it contains, while the call runs and afterwards."""
        for callee in callees(self._program, call, None):
            if watcher := self._escapes.watcher(callee):
                yield OtherHolder(Hold.KEPT, watcher)
        state = RegionAnalysis(self._escapes, call.procedure, [argument], call).before(call)
        if state is not None:
            given = state.of(argument)
            regions = state.reachable(state.contents(given)) if is_inside else given
            others = [each for each in call.operands[1:] if each is not argument]
            passed = passed_iterators(self._program, argument)
            live = liveness(call.procedure).after(call) - {call, *passed} | {*others}
            yield from self._of_regions(regions | given if is_both else regions, state, live, call)
            if is_inside:
                yield from _repeats(regions, state)

    def of_layer_input(self, made: Instruction) -> Iterator[OtherHolder]:
        """Who else holds the input of a layer, wherever that is called."""
        program, layers = self._program, self._program.points_to(made, None)
        for flow in flows(program, made, None, Following.OBJECT):
            if flow.arrival is Arrival.HANDED:
                yield OtherHolder(Hold.KEPT, flow.value)
            elif flow.arrival is Arrival.CALLEE and not flow.keys:
                called = targets(program, flow.value, flow.context)
                if any(may_be_same(each, layer) for each in called for layer in layers):
                    for argument in flow.value.operands[1:2]:
                        is_spread = flow.value.labels[0] is Label.SPREAD
                        yield from self.of_argument(flow.value, argument, is_spread, is_spread)
        yield from self.in_sequentials(made)

    def in_sequentials(self, made: Instruction) -> Iterator[OtherHolder]:
        """Who else holds what a Sequential passes to the module that the instruction makes."""
        program, found = self._program, flows(self._program, made, None, Following.OBJECT)
        calls = [each for each in found if in_sequential(program, each)]
        if not calls:
            return
        for layer in program.points_to(made, None):
            if watcher := self._escapes.watcher(layer):
                yield OtherHolder(Hold.KEPT, watcher)
        results = [each for each in found if each.arrival is Arrival.RESULT]
        places = [
            (each.value, user)
            for each in results
            for user in each.value.users
            if not each.keys and is_insertion(program, each.value, user)
        ]
        call = calls[0].value
        is_in_order = bool(places) and not any(map(_is_rearranged, results))
        if is_in_order and all(self._follows_fresh_result(call, *each, set()) for each in places):
            return
        for flow in calls:
            for member in items(program, targets(program, flow.value, flow.context)):
                effect = self._escapes.module_effect(flow.value, member)
                if effect.shares_result:
                    yield OtherHolder(Hold.KEPT, effect.shares_result)
                elif effect.keeps and effect.returns_input:
                    yield OtherHolder(Hold.KEPT, effect.keeps)
            for argument in flow.value.operands[1:2]:
                yield from self.of_argument(flow.value, argument)

    def _follows_fresh_result(
        self, call: Instruction, value: Instruction, user: Instruction, seen: set[Instruction]
    ) -> bool:
        earlier = predecessors(value, user)
        for previous, its_user in earlier or ():
            modules = [each for each in self._program.points_to(previous, None) if each != NONE]
            effects = [self._escapes.module_effect(call, each) for each in modules]
            if not effects or any(
                e.shares_result or (e.keeps and e.returns_input) for e in effects
            ):
                return False
            if previous in seen or not any(each.returns_input for each in effects):
                continue
            if not self._follows_fresh_result(call, previous, its_user, seen | {previous}):
                return False
        return earlier is not None


def _repeats(members: Regions, state: RegionState) -> Iterator[OtherHolder]:
    """A tensor that stands in a container twice has a holder that no variable shows."""
    causes = {state.repeated[each.whole] for each in members if each.whole in state.repeated}
    return (
        OtherHolder(Hold.KEPT, cause) for cause in sorted(causes, key=lambda each: each.position)
    )


def _is_rearranged(flow: ValueFlow) -> bool:
    """Whether a list that holds the value is cut or reordered, so that its neighbour may change."""
    if not flow.keys:
        return False
    for user in flow.value.users:
        is_reordered = user.name in ("insert", "pop", "remove", "reverse")
        is_changed = user.opcode is Opcode.SET_ITEM or is_reordered
        if (user.is_sliced or is_changed) and user.operands[0] is flow.value:
            return True
        if user.opcode is Opcode.CALL and user.operands[0].name in ("reversed", "sorted", "filter"):
            return True
    return False
