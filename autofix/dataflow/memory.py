"""The state in which a write is judged: what each variable may hold, and what has befallen that.

After `h = x.exp()`, the variable `h` has one handle, whose root is that call, and the root has an
incident: that line saved it. A view has the handle of its base, so the incident holds for both.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from enum import IntEnum, auto
from typing import NamedTuple, TypeVar

from autofix.dataflow.instructions import Instruction, Key, Label, keys_match
from autofix.model.ledger import Ground, Premise, WriteVerdict

_Member = TypeVar("_Member")
_LONGEST_PATH = 3


class Sort(IntEnum):
    PLAIN = auto()
    """A number, a text, a shape or None."""
    NAMED = auto()
    """Something imported or built in. Its root is its dotted name."""
    ARRAY = auto()
    CONTAINER = auto()
    """A list, tuple, set or dictionary that this function has made."""
    TENSOR = auto()
    """A result that this function has computed. It may be a number or an array too."""
    SUM = auto()
    """A result of `a + b`, which may also be a new list with members from outside."""
    STATE = auto()
    UNSEEN = auto()
    ARGUMENT = auto()


_OUTSIDE = {Sort.STATE: Ground.STATE, Sort.UNSEEN: Ground.UNSEEN, Sort.ARGUMENT: Ground.ARGUMENT}


class Handle(NamedTuple):
    sort: Sort
    root: Hashable
    """The instruction that made it with a number for each of its results, or a variable's name."""
    path: tuple[Key, ...] = ()
    """The attributes, each after a dot, and the keys that lead from a root outside to it."""
    has_graph: bool = True
    """Whether the value may have a graph. If not, only an incident of its root gives it one."""

    def inner(self, key: Key) -> Handle:
        return Handle(self.sort, self.root, (*self.path, key)[:_LONGEST_PATH], self.has_graph)


Handles = frozenset[Handle]
NOTHING: Handles = frozenset()
NUMBER: Handles = frozenset({Handle(Sort.PLAIN, None, has_graph=False)})
SELF = Handle(Sort.STATE, "self")


class Incident(NamedTuple):
    ground: Ground
    """What the incident makes of a later write. FRESH only notes a gradient or a premise."""
    line: int = 0
    path: tuple[Key, ...] = ()
    premise: tuple[Premise, str] | None = None


GAINED_GRAPH = Incident(Ground.FRESH)
_GIVE_GRAPHS = (Ground.HANDED_ON, Ground.LEAF)


class _Members(NamedTuple):
    """The slot of a container's members under one key, or with None of all of them."""

    root: Hashable
    key: Key | None


@dataclass(slots=True)
class Memory:
    slots: dict[Hashable, Handles]
    """Variables, values that wait for another block, members, and fields that were set here."""
    incidents: dict[Hashable, frozenset[Incident]]
    """The incidents that each root has met."""

    @property
    def size(self) -> int:
        return sum(map(len, self.slots.values())) + sum(map(len, self.incidents.values()))

    def copy(self) -> Memory:
        return Memory(self.slots.copy(), self.incidents.copy())

    def joined(self, other: Memory) -> Memory:
        slots, incidents = self.slots.copy(), self.incidents.copy()
        for slot, handles in other.slots.items():
            if (known := slots.get(slot)) is not handles:
                slots[slot] = _union(known, handles)
        for root, noted in other.incidents.items():
            if (earlier := incidents.get(root)) is not noted:
                incidents[root] = _union(earlier, noted)
        return Memory(slots, incidents)

    def forget_unreachable(self) -> None:
        """Forget what no slot reaches, or an arm's replaced tensor would blame the other arm's."""
        if self.incidents:
            held = {each.root for handles in self.slots.values() for each in handles}
            self.incidents = {
                r: e for r, e in self.incidents.items() if r in held or type(r) is str
            }

    def made(
        self, at: Instruction, sort: Sort, number: int = 0, *, has_graph: bool = True
    ) -> Handles:
        """A new object. What an earlier round of a loop made here is moved to a root of its own."""
        root = at, number
        if root in self.incidents and sort is not Sort.CONTAINER:
            older = at, ~number
            self.incidents[older] = self.incidents.pop(root) | self.incidents.get(
                older, frozenset()
            )
            for slot, handles in self.slots.items():
                if any(each.root == root for each in handles):
                    self.slots[slot] = frozenset(
                        each._replace(root=older) if each.root == root else each for each in handles
                    )
        return frozenset({Handle(sort, root, (), has_graph)})

    def note(self, handles: Iterable[Handle], incident: Incident) -> None:
        for each in handles:
            if each.sort >= Sort.ARRAY:
                placed = (
                    Incident(*incident[:2], each.path, incident.premise) if each.path else incident
                )
                self.incidents[each.root] = self.incidents.get(each.root, frozenset()) | {placed}

    def hand_on(self, handles: Handles, line: int) -> None:
        """Note that unseen code may keep, save or change these objects, and all that they hold."""
        self.note(self.within(handles), Incident(Ground.HANDED_ON, line))

    def needs_gradient(self, handles: Iterable[Handle]) -> bool:
        return any(
            each.has_graph
            or any(
                incident == GAINED_GRAPH or incident.ground in _GIVE_GRAPHS
                for incident in self.incidents.get(each.root, ())
            )
            for each in handles
            if each.sort >= Sort.TENSOR or each.sort is Sort.NAMED
        )

    def add(self, container: Handle, key: Key, members: Handles, line: int) -> None:
        for slot in (_Members(container.root, key), _Members(container.root, None)):
            self.slots[slot] = self.slots.get(slot, NOTHING) | members
        if container.root in self.incidents:
            self.hand_on(members, line)

    def members(self, container: Handle, key: Key = Label.ANY) -> Handles:
        keys = [None] if key is Label.ANY else [key, Label.ANY]
        found = NOTHING.union(*(self.slots.get(_Members(container.root, k), ()) for k in keys))
        if container.root in self.incidents:
            found |= {Handle(Sort.STATE, container.root, (key,))}
        return found

    def within(self, handles: Handles) -> Handles:
        """The handles together with their members, at any depth."""
        pending = [each for each in handles if each.sort is Sort.CONTAINER]
        for container in pending:
            new = self.members(container) - handles
            handles |= new
            pending += (each for each in new if each.sort is Sort.CONTAINER)
        return handles

    def verdict(self, target: Handles, line: int) -> WriteVerdict:
        """The verdict on a write to the target in this state."""
        found = WriteVerdict(line, Ground.NO_TENSOR)
        for each in target:
            if each.sort is Sort.NAMED:
                found = found.joined(WriteVerdict(line, Ground.STATE))
            elif each.sort not in (Sort.PLAIN, Sort.CONTAINER):
                found = found.joined(self._verdict_on(each, line))
        return found

    def _verdict_on(self, handle: Handle, line: int) -> WriteVerdict:
        own = Ground.NO_TENSOR if handle.sort is Sort.ARRAY else Ground.FRESH
        found = WriteVerdict(line, _OUTSIDE.get(handle.sort, own))
        for incident in self.incidents.get(handle.root, ()):
            if not _overlap(handle.path, incident.path):
                continue
            if incident.ground < Ground.MAYBE_SAVED and handle.sort is Sort.ARRAY:
                continue
            if incident.ground is Ground.VIEW and not (
                handle.sort < Sort.STATE and self.needs_gradient([handle])
            ):
                continue
            lines = (incident.line,) if incident.line else ()
            premises = (incident.premise,) if incident.premise else ()
            found = found.joined(WriteVerdict(line, incident.ground, lines, premises))
        return found


def _union(known: frozenset[_Member] | None, added: frozenset[_Member]) -> frozenset[_Member]:
    """The union of two sets. It reuses one if it can, as a shared set is free to compare."""
    if not known or known <= added:
        return added
    return known if added <= known else known | added


def _overlap(one: tuple[Key, ...], other: tuple[Key, ...]) -> bool:
    """Whether two paths name the same object, or one of them an item of the other."""
    rest = (*one[len(other) :], *other[len(one) :])
    return all(map(keys_match, one, other)) and not any(str(k).startswith(".") for k in rest)
