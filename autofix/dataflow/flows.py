"""The places that a value reaches when it is followed forwards. `uses.py` finds them."""

from __future__ import annotations

from enum import IntEnum, auto
from typing import NamedTuple

from autofix import limits
from autofix.dataflow.instructions import Instruction, Key, Label, keys_match
from autofix.dataflow.pointees import CallContext


class Following(IntEnum):
    OBJECT = auto()
    GRAPH = auto()
    """Follow also what is computed from the value and keeps its graph."""
    NUMBERS = auto()
    """Follow also whatever is computed from the value, other than by a simulator's `step`."""


class Arrival(IntEnum):
    """What the followed value is to an instruction."""

    RESULT = auto()
    CALLEE = auto()
    FIELD = auto()
    """The instruction stores the value in a field."""
    HANDED = auto()
    """The instruction gives the value to code outside the project."""


class ValueFlow(NamedTuple):
    """An instruction that the followed value reaches."""

    value: Instruction
    context: CallContext | None
    keys: tuple[Key, ...] = ()
    """Where the value stands in the containers around it, outermost first."""
    arrival: Arrival = Arrival.RESULT

    def to(self, instruction: Instruction, arrival: Arrival = Arrival.RESULT) -> ValueFlow:
        return ValueFlow(instruction, self.context, self.keys, arrival)

    def under(self, keys: tuple[Key, ...]) -> ValueFlow:
        return ValueFlow(self.value, self.context, keys, self.arrival)

    def wrapped(self, key: Key = Label.ANY) -> ValueFlow:
        """The flow of a container that holds this one's value. One that is too deep is lost."""
        if len(self.keys) >= limits.FOLLOWED_CONTAINERS:
            return self._replace(arrival=Arrival.HANDED)
        return self.under((key, *self.keys))

    def unwrapped(self, key: Key = Label.ANY) -> list[ValueFlow]:
        """The flow of a member, if the value may be under that key."""
        is_there = bool(self.keys) and keys_match(self.keys[0], key)
        return [self.under(self.keys[1:])] if is_there else []

    def widened(self) -> ValueFlow:
        """This flow in any context and under any keys, so that it stands for many."""
        return ValueFlow(self.value, None, (Label.ANY,) * len(self.keys), self.arrival)

    def shuffled(self) -> ValueFlow:
        """The flow of a container with the same members in other places."""
        return self.under((Label.ANY, *self.keys[1:])) if self.keys else self
