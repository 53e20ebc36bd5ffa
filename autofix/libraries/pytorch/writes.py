"""In-place writes, and those that torch refuses on the spot."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cache

from autofix.domain import strides
from autofix.domain.autograd import Action
from autofix.domain.storage import Role, Write
from autofix.domain.tensors import UNSEEN_DTYPE, Restriction, Tensor
from autofix.domain.values import ProgramPoint, Value, likely
from autofix.interpreter.machine import Machine
from autofix.libraries.op_traits import KEEPS_STRIDES
from autofix.libraries.pytorch import lineage
from autofix.libraries.pytorch.leaves import refuse_leaf
from autofix.libraries.pytorch.saving import Operands, record, save_results
from autofix.libraries.tables import Spec
from autofix.model.hazards import EXPANDED, WriteKind


@contextmanager
def grad_mode(m: Machine, enabled: bool) -> Iterator[None]:
    before, m.autograd.grad_enabled = m.autograd.grad_enabled, enabled
    try:
        yield
    finally:
        m.autograd.grad_enabled = before


def write(
    m: Machine,
    target: Tensor,
    spec: Spec,
    operands: Operands,
    term: int,
    kind: WriteKind,
    flag_point: ProgramPoint | None = None,
) -> Tensor:
    """Run an in-place operation, and return the tensor that holds its result."""
    is_sure = target.is_tensor or kind is not WriteKind.INDEXED or target.storage.is_saved
    target.is_tensor = True
    event = Write(kind, m.here(), target.version, spec.stem, flag_point)
    event.is_projection = _is_projection(spec, operands)
    m.touch(event.point, target, is_sure=is_sure)
    if flag_point is not None:
        m.touch(replace(flag_point, time=m.time), target)
    if m.log.trace is not None:
        m.log.trace.writes.append((event, target))
    if target.storage.role is not Role.ACTIVATION:
        m.autograd.note(Action.WRITE_WEIGHTS)
    elif target.storage in m.autograd.gradient_owners:
        m.autograd.note(Action.CLIP)
    tracks = m.autograd.grad_enabled
    if tracks:
        sources = [
            node
            for operand in operands.values()
            if isinstance(operand, Tensor) and operand is not target and (node := operand.node)
        ]
        _forget_stale_leaf(m, target)
        leaf = target.history.leaf
        if leaf is not None and leaf.requires_grad and not (leaf.is_assumed or leaf.may_be_copy):
            meant = refuse_leaf(m, target, leaf, event, sources)
            tracks = meant is not None
            if meant is not None and meant is not target:
                operands = {name: meant if v is target else v for name, v in operands.items()}
                target, event.version = meant, meant.version
            if target.restriction is not None and meant is not None:
                target.restriction.writes_before = None
        elif (restriction := target.restriction or _overlap(spec, target)) and any(
            node and node.is_sure for node in (target.node, *sources)
        ):
            m.autograd.refuse_view(target, restriction, event)
    before, m.autograd.grad_enabled = m.autograd.grad_enabled, tracks
    node, results = record(m, spec, operands, term)
    inputs = [each for each in operands.values() if each is not target or not spec.overwrites]
    if tracks:
        lineage.follow(m, spec, inputs, target, node)
    m.autograd.write(target, term, node, event)
    save_results(m, node, results, target)
    m.autograd.grad_enabled = before
    return target


def _overlap(spec: Spec, target: Tensor) -> Restriction | None:
    """The refusal of an elementwise write to elements that share memory. Fills are not checked."""
    if target.made is None or target.axes is None or spec.family not in KEEPS_STRIDES:
        return None
    return Restriction(target.made, EXPANDED) if strides.overlaps_itself(target.axes) else None


def _is_projection(spec: Spec, operands: Operands) -> bool:
    if spec.name != "mul_":
        return spec.family in _PROJECTIONS
    mask = operands.get("other")
    return isinstance(mask, Tensor) and (mask.storage.role is Role.BUFFER or mask.dtype == "bool")


def _forget_stale_leaf(m: Machine, target: Tensor) -> None:
    """Forget a leaf of an earlier round: an unknown repeats what a real loader makes anew."""
    leaf = target.history.leaf
    if leaf is None or leaf.node is None or leaf.is_owned or leaf.is_foreign or leaf.is_assumed:
        return
    made, iterations = leaf.node.point, m.nesting.iterations
    is_earlier = bool(iterations) and iterations[0] < made.time < iterations[-1]
    if (
        is_earlier
        and target.dtype == UNSEEN_DTYPE
        and made.frame.definition is not m.frame.definition
    ):
        leaf.requires_grad = False


_PROJECTIONS = frozenset(
    {"abs", "clamp", "clamp_max", "clamp_min", "clip", "masked_fill", "sign", "tril", "triu"}
)
_plain_write = cache(Spec)


def overwrite(m: Machine, target: Tensor, term: int, kind: WriteKind, operation: str) -> None:
    """Make a write on behalf of a library, with gradients off."""
    with grad_mode(m, False):
        write(m, target, _plain_write(operation), {}, term, kind)


def copy_into(
    m: Machine, target: Tensor, value: Value, kind: WriteKind, index: Value | None
) -> None:
    """Run `target[index] = value`, or without an index `target[...] = value`."""
    operands: dict[str, Value] = {"input": target, "values": value}
    if index is None:
        write(m, target, _ASSIGN, operands, value.term(), kind)
    else:
        term = hash((target.term(), index.term(), value.term()))
        write(m, target, _PUT, {**operands, "indices": index}, term, kind)


_ASSIGN = Spec("assignment", saves={"input": (), "values": ()}, overwrites=True)
_PUT = Spec("assignment", saves={"input": ("indices",), "values": ("indices",)})


def renormalise(
    m: Machine, weight: Value | None, max_norm: Value | None, built: ProgramPoint | None = None
) -> None:
    """What an embedding with `max_norm` does to its weight at each call."""
    if isinstance(weight, Tensor) and likely(max_norm) is not None:
        with grad_mode(m, False):
            term = hash((weight.term(), "max_norm"))
            write(m, weight, _plain_write("max_norm"), {}, term, WriteKind.METHOD)
        if built is not None:
            m.touch(replace(built, time=m.time), weight)
