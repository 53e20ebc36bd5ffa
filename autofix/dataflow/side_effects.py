"""The kinds of state that code reads and changes, and what it means to touch an object."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from enum import Enum, auto
from typing import NamedTuple

from autofix.dataflow.containers import items
from autofix.dataflow.fields import DETACHED, SETTINGS, is_data, unseen_bases
from autofix.dataflow.groups import (
    ParameterGroup,
    is_optimizer,
    owners_of,
)
from autofix.dataflow.instructions import Instruction
from autofix.dataflow.pointees import (
    TENSORS,
    UNSEEN,
    Placed,
    Pointee,
    PointeeKind,
    may_be_same,
)
from autofix.dataflow.program import Program


class Aspect(Enum):
    VALUE = auto()
    """The numbers in tensors and weights, or the members of a container."""
    FIELD = auto()
    VARIABLE = auto()
    MODE = auto()
    """A module's training flag and running statistics."""
    TRAINABLE = auto()
    """The `requires_grad` flags, which a backward pass reads too."""
    SETTINGS = auto()
    """An optimizer's learning rates and state."""
    RANDOM = auto()
    OUTPUT = auto()
    RAISE = auto()
    """An `assert` or a `raise`, after which the following statements may not run."""
    UNKNOWN = auto()
    BACKWARD = auto()
    ZERO = auto()
    GRADIENTS = auto()
    """A step, a clip or another read of `.grad`. A write changes the gradients."""


class SideEffect(NamedTuple):
    subject: Aspect
    is_write: bool
    where: Placed
    owners: frozenset[Pointee] = frozenset()
    name: object = None
    """The field, the variable or the random generator that the effect concerns."""
    group: ParameterGroup | None = None
    """The parameters of a ZERO or GRADIENTS effect, or of a backward pass that has `inputs=`."""
    is_checked: bool = True
    """Whether the write moves the version counter, so that torch would notice it."""


def random_draw(where: Placed, generator: str = "torch") -> SideEffect:
    return SideEffect(Aspect.RANDOM, True, where, name=generator)


def detached(objects: Iterable[Pointee]) -> Iterator[Pointee]:
    """The tensors among the objects, as `.data` gives them: torch does not notice a write."""
    return (each._replace(name=DETACHED) for each in objects if each.kind in TENSORS)


def read(program: Program, values: Iterable[Instruction], where: Placed) -> Iterator[SideEffect]:
    for value in values:
        yield from touch(program, program.points_to(value, where.context), False, where)


def touch(
    program: Program, objects: Iterable[Pointee], is_write: bool, where: Placed
) -> Iterator[SideEffect]:
    """The effects of reading or writing the contents of the objects."""
    for each in objects:
        if each.kind is PointeeKind.GRADIENT:
            group = ParameterGroup(owners_of(program, [each]))
            yield SideEffect(Aspect.GRADIENTS, is_write, where, group.owners, group=group)
        elif each.root.name == SETTINGS and each.root.kind is PointeeKind.WEIGHTS:
            yield SideEffect(Aspect.SETTINGS, is_write, where, owners_of(program, [each.root]))
        elif each.kind in (PointeeKind.WEIGHT, PointeeKind.WEIGHTS) and each.parent:
            owners = owners_of(program, [each])
            if is_optimizer(program, each.parent):
                yield SideEffect(Aspect.SETTINGS, is_write, where, owners)
            yield SideEffect(
                Aspect.VALUE, is_write, where, owners, is_checked=each.name != DETACHED
            )
            yield SideEffect(Aspect.MODE, is_write, where, owners)
        elif each.kind in TENSORS or each.kind is PointeeKind.ARRAY:
            is_checked = each.name != DETACHED and each.kind is not PointeeKind.ARRAY
            owners = frozenset({each._replace(name="")})
            yield SideEffect(Aspect.VALUE, is_write, where, owners, is_checked=is_checked)
            yield from touch(program, unseen_bases(program, each), is_write, where)
            if each.kind is PointeeKind.ARRAY and each.site and each.site.name == "numpy":
                tensors = program.points_to(each.site.operands[0], each.context)
                yield from touch(program, detached(tensors), is_write, where)
            elif each.kind is PointeeKind.ARRAY and is_write:
                yield from touch(program, detached(_tensors_on(program, each)), True, where)
        elif each.kind is PointeeKind.CONTAINER:
            yield SideEffect(Aspect.FIELD, is_write, where, frozenset({each}), "")
            members = (e for e in items(program, [each]) if e.kind in TENSORS)
            if not is_write:
                yield from touch(program, members, False, where)
        elif each.kind in UNSEEN and (is_write or not is_data(each)):
            yield SideEffect(Aspect.VALUE, is_write, where, frozenset({each}))
            yield SideEffect(Aspect.FIELD, is_write, where, frozenset({each}), "")
        elif each.kind is PointeeKind.LAYER and is_write:
            yield SideEffect(Aspect.MODE, True, where, frozenset({each}))


def _tensors_on(program: Program, array: Pointee) -> Iterator[Pointee]:
    """The tensors that may share the array's memory."""
    for call in program.calls_of("from_numpy", "as_tensor", "asarray"):
        given = (each for value in call.operands[1:2] for each in program.points_to(value, None))
        if any(may_be_same(each, array) for each in given):
            yield from program.points_to(call, None)
