"""A log of what each expression held, in which the repairs look for their places."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from enum import Enum, auto

from autofix import limits
from autofix.domain.graph import Node
from autofix.domain.storage import Storage, Write
from autofix.domain.tensors import Tensor
from autofix.domain.values import Dict, Instance, ProgramPoint, Seq, Value


class Holder(Enum):
    VARIABLE = auto()
    ATTRIBUTE = auto()
    ITEM = auto()
    APPENDED = auto()


@dataclass(slots=True, eq=False)
class Read:
    point: ProgramPoint
    value: Value
    node: Node | None
    """The value's place in the graph at that moment, if it is a tensor."""
    storage: Storage | None
    nodes: set[Node]
    """The nodes of the tensors inside the value, if it is a container."""


@dataclass(slots=True, eq=False)
class Store:
    point: ProgramPoint
    """The assignment's target, or the call that adds to a container."""
    holder: Holder
    owner: Value | None
    value: Value
    nodes: set[Node]


@dataclass(slots=True)
class Trace:
    reads: list[Read] = field(default_factory=list)
    stores: list[Store] = field(default_factory=list)
    writes: list[tuple[Write, Tensor]] = field(default_factory=list)
    resets: list[ProgramPoint] = field(default_factory=list)
    """Where an attribute is given a value that has no graph."""

    def read(self, here: Callable[[], ProgramPoint], value: Value) -> None:
        if isinstance(value, Tensor):
            self.reads.append(Read(here(), value, value.node, value.storage, set()))
        elif isinstance(value, (Seq, Dict)) or _is_record(value):
            self.reads.append(Read(here(), value, None, None, _nodes_in(value)))

    def store(self, point: ProgramPoint, holder: Holder, owner: Value | None, value: Value) -> None:
        if nodes := _nodes_in(value):
            self.stores.append(Store(point, holder, owner, value, nodes))
        elif holder is Holder.ATTRIBUTE:
            self.resets.append(point)


def _is_record(value: Value) -> bool:
    """Whether an object only bundles values, unlike a network or an agent, which others act on."""
    if (
        not isinstance(value, Instance)
        or value.cls.scope is None
        or len(value.attributes) > limits.CONTAINER_WIDTH
    ):
        return False
    return all(base.scope for base in value.cls.mro) and not any(
        isinstance(each, Instance) or (isinstance(each, Seq) and each.kind == "list")
        for each in value.attributes.values()
    )


def _nodes_in(value: Value) -> set[Node]:
    if isinstance(value, Tensor):
        return {node} if (node := value.node) else set()
    if isinstance(value, Instance) and _is_record(value):
        value = Seq(list(value.attributes.values()))
    elif isinstance(value, Dict):
        value = Seq(
            [
                Seq(list(v.attributes.values())) if isinstance(v, Instance) and _is_record(v) else v
                for v in value.members()
            ]
        )
    return {node for tensor in tensors_in(value) if (node := tensor.node) is not None}


def tensors_in(
    value: Value, depth: int = limits.CONTAINER_DEPTH, width: int | None = limits.CONTAINER_WIDTH
) -> Iterator[Tensor]:
    """The tensors in a value, through lists, tuples and dictionaries."""
    if isinstance(value, Tensor):
        yield value
    elif depth and isinstance(value, (Seq, Dict)):
        for member in (value.items if isinstance(value, Seq) else value.members())[:width]:
            if isinstance(member, Tensor):
                yield member
            elif type(member) is Seq or type(member) is Dict:
                yield from tensors_in(member, depth - 1, width)
