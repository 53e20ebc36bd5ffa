"""The one fixpoint over a control-flow graph, and the two classic analyses that use it.

An analysis gives a start, a transfer function for a block, and a join. The solver visits blocks
until no state grows. In `h = a; while c: use(h); h = b`, the loop is visited twice, after which
both stores of `h` reach `use(h)`.
"""

from __future__ import annotations

import heapq
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from autofix.dataflow.instructions import BasicBlock, Instruction, Opcode, Procedure
from autofix.libraries import op_traits

_State = TypeVar("_State")
Slot = str | Instruction
"""A variable, or a value that waits for the instruction that uses it."""


def solve(
    procedure: Procedure,
    start: _State,
    transfer: Callable[[BasicBlock, _State], _State],
    join: Callable[[_State, _State], _State],
    *,
    is_backward: bool = False,
) -> dict[BasicBlock, _State]:
    """The state on entering each block that can be reached. `transfer` must not change its input.

    Going backwards, every block is taken to be a possible end, as an exception may end it.
    """
    blocks, direction = procedure.blocks, -1 if is_backward else 1
    states = dict.fromkeys(blocks if is_backward else blocks[:1], start)
    pending = sorted(direction * block.number for block in states)
    queued = set(pending)
    while pending:
        queued.remove(number := heapq.heappop(pending))
        block = blocks[abs(number)]
        result = transfer(block, states[block])
        for other in block.predecessors if is_backward else block.successors:
            joined = join(states[other], result) if other in states else result
            if other not in states or joined != states[other]:
                states[other] = joined
                if direction * other.number not in queued:
                    queued.add(direction * other.number)
                    heapq.heappush(pending, direction * other.number)
    return states


class Definitions:
    """Reaching definitions: which stores of its own procedure each load may read."""

    def __init__(self, procedure: Procedure) -> None:
        self.stores_of: dict[Instruction, list[Instruction]] = {}
        self.loads_of: dict[Instruction, list[Instruction]] = {}
        stores = [each for named in procedure.stores.values() for each in named]
        bits = {store: 1 << number for number, store in enumerate(stores)}
        masks = {name: sum(map(bits.__getitem__, each)) for name, each in procedure.stores.items()}
        reaching: dict[Instruction, int] = {}

        def transfer(block: BasicBlock, state: int) -> int:
            for each in block.instructions:
                if each.opcode is Opcode.STORE:
                    state = state & ~masks[each.name] | bits[each]
                elif each.opcode is Opcode.LOAD and each.name in masks:
                    reaching[each] = state
            return state

        solve(procedure, 0, transfer, int.__or__)
        for load, state in reaching.items():
            self.stores_of[load] = [s for s in procedure.stores[load.name] if state & bits[s]]
            for store in self.stores_of[load]:
                self.loads_of.setdefault(store, []).append(load)


class Liveness:
    """Which variables and waiting values may still be read. Asking for a shape is no read."""

    def __init__(self, procedure: Procedure) -> None:
        self._procedure = procedure
        self.after_block = solve(
            procedure,
            frozenset[Slot](),
            lambda block, live: self._before(reversed(block.instructions), live),
            frozenset.__or__,
            is_backward=True,
        )

    def after(self, instruction: Instruction) -> frozenset[Slot]:
        block = instruction.block
        later = block.instructions[block.instructions.index(instruction) + 1 :]
        return self._before(reversed(later), self.after_block[block])

    def before(self, instruction: Instruction) -> frozenset[Slot]:
        return self._before([instruction], self.after(instruction))

    def _before(self, backwards: Iterable[Instruction], after: frozenset[Slot]) -> frozenset[Slot]:
        live = set(after)
        for each in backwards:
            live.discard(each)
            if each.opcode is Opcode.STORE:
                live.discard(each.name)
            elif each.opcode is Opcode.LOAD and not all(map(asks_for_shape, each.users)):
                live.add(each.name)
            elif each.opcode is Opcode.UNKNOWN:
                live.update(self._procedure.stores)
            live.update(each.operands)
        return frozenset(live)


def asks_for_shape(user: Instruction) -> bool:
    is_bare_call = user.opcode is Opcode.CALL and all(
        o.literal is not ... for o in user.operands[1:]
    )
    return (user.opcode is Opcode.ATTRIBUTE or is_bare_call) and user.name in op_traits.METADATA


def before(
    start: Instruction, stops: Callable[[Instruction], bool]
) -> Iterator[Instruction | None]:
    """The nearest instruction that `stops` on each path to `start`, or None for the entry."""
    seen: set[BasicBlock] = set()
    pending = [(start.block, start.block.instructions.index(start))]
    while pending:
        block, end = pending.pop()
        if found := next(filter(stops, reversed(block.instructions[:end])), None):
            yield found
        elif block.number == 0:
            yield None
        else:
            new = [each for each in block.predecessors if each not in seen]
            seen.update(new)
            pending += ((each, len(each.instructions)) for each in new)


def leading_to(end: Instruction) -> Iterator[Instruction]:
    """The instructions that may run before `end`. In a loop, it is one of them."""
    yield from end.block.instructions[: end.block.instructions.index(end)]
    for block in blocks_before([end.block]):
        yield from block.instructions


def blocks_before(ends: Iterable[BasicBlock]) -> Iterator[BasicBlock]:
    """The blocks from which a path leads to one of these."""
    seen: set[BasicBlock] = set()
    pending = list(ends)
    while pending:
        for block in pending.pop().predecessors:
            if block not in seen:
                seen.add(block)
                pending.append(block)
                yield block
