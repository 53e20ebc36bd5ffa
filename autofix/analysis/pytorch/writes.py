"""In-place writes, and those that torch refuses on the spot."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from autofix.analysis.autograd.engine import Action, Incident
from autofix.analysis.autograd.graph import Leaf, Node, Write, consumers_first
from autofix.analysis.autograd.tensors import Role, Tensor, fresh
from autofix.analysis.hazards import HazardKind, WriteKind
from autofix.analysis.machine import Machine
from autofix.analysis.pytorch.recording import Operands, record, save_results
from autofix.analysis.values import Site, Value
from autofix.semantics.tables import Spec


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
    flag_site: Site | None = None,
) -> Tensor:
    """Run an in-place operation, and return the tensor that holds its result."""
    target.is_tensor = True
    event = Write(kind, m.here(), target.version, spec.name.partition(".")[0], flag_site)
    if target.memory.role is not Role.ACTIVATION:
        m.autograd.note(Action.WRITE_WEIGHTS)
    elif target.memory.gradient_of is not None:
        m.autograd.note(Action.CLIP)
    tracks = m.autograd.grad_enabled
    if tracks:
        sources = [
            node
            for operand in operands.values()
            if isinstance(operand, Tensor) and operand is not target and (node := operand.node)
        ]
        leaf = target.history.leaf
        if leaf is not None and leaf.requires_grad and not leaf.is_assumed:
            meant = _refuse_leaf(m, target, leaf, event, sources)
            tracks = meant is not None
            if meant is not None and meant is not target:
                operands = {name: meant if v is target else v for name, v in operands.items()}
                target, event.version = meant, meant.version
        elif target.restriction is not None:
            _refuse_view(m, target, event, sources)
    with grad_mode(m, tracks):
        node, results = record(m, spec, operands, term)
        m.autograd.write(target, term, node, event)
        save_results(m, node, results, target)
    return target


def _refuse_view(m: Machine, target: Tensor, event: Write, sources: list[Node]) -> None:
    assert target.restriction is not None
    if any(node is not None and node.is_sure for node in (target.node, *sources)):
        incident = Incident(HazardKind.VIEW_WRITE, event.site, write=event, memory=target.memory)
        incident.origin, incident.operation = target.restriction.site, target.restriction.operation
        m.autograd.incidents.append(incident)


def _refuse_leaf(
    m: Machine, target: Tensor, leaf: Leaf, event: Write, sources: list[Node]
) -> Tensor | None:
    """Note the error, and choose what the code means.

    That is None for an update or initialisation, which belongs outside the graph. Otherwise it is
    the tensor to write: a copy, when the leaf itself must survive the forward pass.
    """
    incident = Incident(HazardKind.LEAF_WRITE, event.site, write=event, memory=target.memory)
    incident.origin = leaf.node and leaf.node.site
    m.autograd.incidents.append(incident)
    learns = any(node.leaf not in (None, leaf) for node in consumers_first(sources))
    is_parameter = target.memory.role is Role.PARAMETER
    if not m.forwards and (is_parameter or not learns):
        return None
    if not (is_parameter or leaf.is_owned):
        return target
    names = [name for name, value in m.frame.variables.items() if value is target]
    is_expression = event.kind is WriteKind.LAYER or (event.kind is WriteKind.AUGMENTED and names)
    if not learns and not is_expression:
        return None
    incident.is_ambiguous = not learns
    copy = m.autograd.clone(target)
    m.frame.variables.update(dict.fromkeys(names, copy))
    return copy


def overwrite(m: Machine, target: Tensor, term: int, kind: WriteKind, operation: str) -> None:
    """A write that a library makes with gradients off."""
    with grad_mode(m, False):
        write(m, target, Spec(operation), {}, term, kind)


def copy_into(
    m: Machine, target: Tensor, value: Value, kind: WriteKind, index: Value | None
) -> None:
    """`target[index] = value`, or without an index `target[...] = value`."""
    operands: dict[str, Value] = {"input": target, "values": value}
    if index is None:
        write(m, target, _ASSIGN, operands, value.term(), kind)
    else:
        term = hash((target.term(), index.term(), value.term()))
        write(m, target, _PUT, {**operands, "indices": index}, term, kind)


def gradient_tensor(leaf: Leaf) -> Tensor:
    tensor = fresh(leaf.gradient or 0)
    tensor.memory.gradient_of = leaf
    return tensor


_ASSIGN = Spec("assignment", saves={"input": (), "values": ()}, overwrites=True)
_PUT = Spec("assignment", saves={"input": ("indices",), "values": ("indices",)})
