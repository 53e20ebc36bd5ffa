"""Sending what went wrong in a backward pass to autofix, once for each distinct cause."""

from __future__ import annotations

from typing import Any, Iterable, NamedTuple

from . import graphs, holders, reference, saves, steps
from .births import made_at, precedes
from .channel import emit
from .graphs import Node
from .saves import Save, Write, next_node_number
from .stacks import Stack, serialised


class Mark(NamedTuple):
    """What is remembered of a pass. It holds no node, so it keeps no graph alive."""

    stack: Stack
    number: int
    clock: int
    """The number of the next node in the thread that started the pass."""
    steps_before: int

    def follows(self, node: Node) -> bool:
        return precedes(node, self.number, self.clock)


class Fault(NamedTuple):
    node: Node
    save: Save | None = None
    write: Write | None = None
    freed_by: Mark | None = None
    is_silent: bool = False


class Pass:
    def __init__(self, stack: Stack, nodes: list[Node], keeps_graph: bool) -> None:
        self.stack, self.nodes, self.keeps_graph = stack, nodes, keeps_graph
        self.is_partial = False
        self.faults: list[Fault] = []
        self.freed: list[Save] = []
        clock = next_node_number() if next_node_number else 0
        saves.passes_begun += 1
        self.mark = Mark(stack, saves.passes_begun, clock, steps.taken())
        self.previous = _latest.get(stack)
        """The last pass that the same chain of calls started."""
        _latest[stack] = self.mark


_MOST_PLACES = 500
_latest: dict[Stack, Mark] = {}
_reported: set[object] = set()


def _is_old(current: Pass, fault: Fault) -> bool:
    """Whether the node dates from before this loop's last update."""
    previous = current.previous
    if previous is None or fault.is_silent:
        return False
    is_updated = current.mark.steps_before > previous.steps_before or not steps.has_optimizers()
    if fault.save is not None:
        return is_updated and fault.save.passes_before < previous.number
    if not previous.clock:
        return is_updated and fault.freed_by is not None and fault.freed_by.stack == current.stack
    return is_updated and previous.follows(fault.node)


def _key(current: Pass, fault: Fault) -> object:
    cause = fault.freed_by or fault.write
    saved = fault.save.stack if fault.save else made_at(fault.node)
    return current.stack, saved, cause and cause.stack, fault.is_silent, _is_old(current, fault)


def is_known(current: Pass, fault: Fault) -> bool:
    return _key(current, fault) in _reported


def report(current: Pass) -> None:
    fresh = {}
    for fault in current.faults:
        key = _key(current, fault)
        if key not in _reported:
            _reported.add(key)
            fresh[key] = fault
    if not fresh:
        return
    old = [fault.node for fault in current.faults if _is_old(current, fault)]
    consumers = graphs.consumers_in(current.nodes)
    crossing: dict[Node, list[Node]] = {}
    if old and current.previous and current.previous.clock:
        crossing = graphs.crossings(
            consumers, graphs.above(consumers, old), current.previous.follows
        )
    if not all(fault.is_silent for fault in fresh.values()):
        reference.note_crash(steps.progress())
    emit(
        "faults",
        backward=serialised(current.stack),
        progress=steps.progress(),
        kept=_places(crossing),
        holders=_holders(crossing),
        reused=_places(user for users in crossing.values() for user in users),
        built=_places(graphs.above(consumers, (fault.node for fault in current.faults))),
        last_stepped=current.previous and steps.optimizer_at(current.previous.steps_before),
        faults=[_described(fault, _is_old(current, fault)) for fault in fresh.values()],
    )
    steps.announce_next()


def _places(nodes: Iterable[Node]) -> list[list[list[object]]]:
    return [serialised(stack) for stack in dict.fromkeys(map(made_at, nodes)) if stack][
        :_MOST_PLACES
    ]


def _holders(crossing: dict[Node, list[Node]]) -> list[dict[str, object]]:
    """Most hold this update's values by now, made where the old ones were, or from those."""
    makers = {made_at(each) for old, users in crossing.items() for each in (old, *users)} - {()}

    def is_carried(tensor: Any) -> bool:
        return tensor.grad_fn is not None and made_at(tensor.grad_fn) in makers

    return [
        {**holder, "is_old": any(each.grad_fn in crossing for each in tensors)}
        for holder, tensors in (holders.in_running_frames(is_carried) if makers else ())
    ]


def _described(fault: Fault, is_old: bool) -> dict[str, object]:
    save, write = fault.save, fault.write
    return {
        "saver": type(fault.node).__name__,
        "saved": serialised(save.stack if save else made_at(fault.node)),
        "is_result": bool(save and save.is_result),
        "is_weight": bool(save and save.is_weight),
        "is_stepped": bool(save and steps.is_stepped(save.storage)),
        "layer": write.layer if write else "",
        "is_silent": fault.is_silent,
        "is_old": is_old,
        "is_lost": bool(save and save.old_values is None and save.tensor._version != save.version),
        "freed": fault.freed_by and serialised(fault.freed_by.stack),
        "written": serialised(write.stack if write else ()),
        "flagged": serialised(write.flagged if write else ()),
        "writer": write.operation if write else "",
        "through": "step" if write and write.is_step else write.through if write else "",
    }
