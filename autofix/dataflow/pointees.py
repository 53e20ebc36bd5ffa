"""The abstract objects that a value may point to, and the contexts that tell them apart.

An object is named by the instruction that makes it and by the calls that led there. So after
`self.actor, self.critic = mlp(3), mlp(5)` the two networks are distinct, although one line in `mlp`
builds both.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum, auto
from typing import NamedTuple

from autofix.dataflow.instructions import Instruction, Procedure


class PointeeKind(IntEnum):
    NONE = auto()
    NUMBER = auto()
    TEXT = auto()
    DATA = auto()
    """Plain data of some other type, such as a shape, a device or a parsed option."""
    ARRAY = auto()
    TENSOR = auto()
    LEAF = auto()
    """A Parameter or another tensor that is made to need a gradient."""
    WEIGHT = auto()
    """Any parameter or buffer of the parent, which is a module or an optimizer."""
    WEIGHTS = auto()
    """A collection of weights, such as `parameters()`, `state_dict()` or `param_groups`."""
    GRADIENT = auto()
    """The `.grad` of its parent."""
    CONTAINER = auto()
    LAYER = auto()
    """One of torch's own modules, its containers included."""
    OPTIMIZER = auto()
    """One of torch's own optimizers."""
    INSTANCE = auto()
    """An instance's parent is a class of the project. With no site, it stands for any instance."""
    SUPER = auto()
    CLASS = auto()
    FUNCTION = auto()
    """A function with a parent is a method that is bound to that parent."""
    FILE = auto()
    """A module or a package of the project."""
    IMPORTED = auto()
    """What a dotted name outside the project means."""
    OUTSIDE = auto()
    """The result of a call outside the project. It may hold whatever that call was handed."""
    GIVEN = auto()
    """An argument from a caller that is not in sight."""
    MEMBER = auto()
    """An attribute, an item or a method of its parent, about which nothing else is known."""
    ANYTHING = auto()


PLAIN = frozenset({PointeeKind.NONE, PointeeKind.NUMBER, PointeeKind.TEXT, PointeeKind.DATA})
TENSORS = frozenset(
    {PointeeKind.TENSOR, PointeeKind.LEAF, PointeeKind.WEIGHT, PointeeKind.GRADIENT}
)
UNSEEN = frozenset(
    {PointeeKind.OUTSIDE, PointeeKind.GIVEN, PointeeKind.MEMBER, PointeeKind.ANYTHING}
)


class Pointee(NamedTuple):
    kind: PointeeKind
    name: str = ""
    site: Instruction | None = None
    context: CallContext | None = None
    parent: Pointee | None = None
    copied_by: Instruction | None = None
    """The `deepcopy` that made this object from the one that the other fields describe."""

    @property
    def root(self) -> Pointee:
        """The object that this one is a member of, at any depth."""
        return self.parent.root if self.kind is PointeeKind.MEMBER and self.parent else self

    def member(self, name: str) -> Pointee:
        is_deep = self.parent is not None and self.parent.parent is not None
        owner = self.parent if self.kind is PointeeKind.MEMBER and is_deep else self
        return Pointee(PointeeKind.MEMBER, name, parent=owner)


NONE, NUMBER = Pointee(PointeeKind.NONE), Pointee(PointeeKind.NUMBER)
TEXT, DATA = Pointee(PointeeKind.TEXT), Pointee(PointeeKind.DATA)
ANYTHING = Pointee(PointeeKind.ANYTHING)


@dataclass(eq=False, slots=True)
class CallContext:
    """One way to enter a procedure. A context of None stands for all of them."""

    procedure: Procedure
    receiver: Pointee | None
    call: Instruction | None
    """The call that entered the procedure. None stands for any call on this receiver."""
    caller: CallContext | None
    closure: CallContext | None
    """The context in which the function was defined."""
    skipped: int
    """How many of the parameters the call gives no argument for, such as `self`."""
    depth: int


class Placed(NamedTuple):
    """An instruction, as it runs in one context."""

    instruction: Instruction
    context: CallContext | None

    def calls(self) -> Iterator[Instruction]:
        """The instruction, and then the calls that led to it, innermost first."""
        yield self.instruction
        context = self.context
        while context is not None and context.call is not None:
            yield context.call
            context = context.caller


def is_weight(pointee: Pointee) -> bool:
    """Whether the object is a parameter of a layer, or the result of `Parameter(...)`."""
    is_member = pointee.kind is PointeeKind.MEMBER and pointee.name.startswith(("weight", "bias"))
    is_parameter = (
        pointee.kind is PointeeKind.LEAF
        and pointee.site is not None
        and "Parameter" in (pointee.site.name, pointee.site.operands[0].name)
    )
    return pointee.kind is PointeeKind.WEIGHT or is_member or is_parameter


def may_be_same(one: Pointee | None, other: Pointee | None) -> bool:
    """Whether two abstract objects may stand for one real object."""
    if one is None or other is None or one == other:
        return True
    if one.kind is not other.kind or one.name != other.name:
        return False
    if one.kind is PointeeKind.INSTANCE and None in (one.site, other.site):
        return may_be_same(one.parent, other.parent)
    is_one_site = (one.site, one.copied_by) == (other.site, other.copied_by)
    return (
        is_one_site
        and may_meet(one.context, other.context)
        and may_be_same(one.parent, other.parent)
    )


def may_meet(one: CallContext | None, other: CallContext | None) -> bool:
    """Whether two contexts of a procedure may stand for one real call."""
    if one is None or other is None or one is other:
        return True
    if not may_be_same(one.receiver, other.receiver):
        return False
    if one.call is None or other.call is None:
        return True
    return one.call is other.call and may_meet(one.caller, other.caller)
