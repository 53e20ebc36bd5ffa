"""Recording an operation in the graph, as its table entry says."""

from __future__ import annotations

from collections.abc import Collection, Mapping

from autofix.domain.graph import Edge, Node
from autofix.domain.storage import Role
from autofix.domain.tensors import UNSEEN_DTYPE, Layout, Tensor
from autofix.domain.trace import tensors_in
from autofix.domain.values import Dict, Seq, Value
from autofix.interpreter.machine import Machine
from autofix.libraries import read_facts
from autofix.libraries.tables import Spec

HALF = "half"
_CHECKED_BUT_NOT_READ = frozenset({"gather", "masked_select", "nll_loss", "NLLLoss"})
"""The ops whose backward needs only the shape of the input that they save."""
_FOLDS_BATCHES = frozenset({"linear", "Linear", "matmul", "einsum", "MultiheadAttention"})

_OWN_BUFFERS = frozenset({"internal", "result", "result1"})

_NOTHING = None, ()

Operands = Mapping[str, Value]


def _tensors(value: Value | None) -> list[Tensor]:
    if isinstance(value, Tensor):
        return [value]
    return list(tensors_in(value, width=None)) if isinstance(value, (Seq, Dict)) else []


def record(
    m: Machine, spec: Spec, operands: Operands, term: int
) -> tuple[Node | None, Collection[str]]:
    """The operation's node, if it needs one, and which of its results it is going to save."""
    if not m.autograd.grad_enabled:
        return _NOTHING
    spec = _as_run(m, spec, operands)
    edges: list[Edge] = []
    triggers: list[tuple[str, Tensor, bool]] = []
    position = 0
    for name, items in spec.saves.items():
        operand = operands.get(name)
        for tensor in (operand,) if isinstance(operand, Tensor) else _tensors(operand):
            position += 1
            parent = tensor.node
            if parent is not None:
                edges.append((parent, _derivative(spec, operands, name, term, position)))
                if items:
                    triggers.append((name, tensor, parent.is_sure))
                tensor.is_tensor |= parent.is_sure and not m.chooser.is_screening
                if tensor.restriction is not None:
                    m.autograd.check_view(tensor)
    if not edges:
        return _NOTHING
    node = Node(edges, m.here(), spec.stem)
    return node, _save_operands(m, spec, operands, node, triggers) if triggers else ()


def _derivative(spec: Spec, operands: Operands, name: str, term: int, position: int) -> int:
    """The local derivative of an op for one operand, as a number in the prime field.

    Sums and products are kept linear, so that one pass on a mean equals a pass on each share.
    """
    if spec.overwrites and position == 1:
        return 0
    if spec.name in ("add", "add_") and "alpha" not in operands:
        return 1
    is_scaled = spec.family in ("mul", "div") and name != "other" and len(operands) == 2
    if is_scaled and (factor := operands.get("other")) is not None:
        # The factor's graph must not count, or a detach of it would seem to change this gradient.
        return hash((spec.family, factor.term()))
    return hash((term, position))


def _as_run(m: Machine, spec: Spec, operands: Operands) -> Spec:
    """The table's entry, adjusted for the program's kernel, device and release."""
    if spec.name == "scaled_dot_product_attention":
        is_fused = all(each.rank in (None, 4) for each in _tensors(operands.get("query")))
        return read_facts.fused_attention() if is_fused else spec
    release, is_exact = m.project.torch_version or (None, False)
    if not read_facts.differs(spec.name, release):
        return spec
    # With no script in sight, the device is taken to be the one that people train on.
    on_gpu = m.autograd.uses_accelerator or m.entry_function is not None
    return read_facts.spec_for(spec.name, release, is_exact=is_exact, on_gpu=on_gpu)


def is_lowered(m: Machine, spec: Spec) -> bool:
    is_cudas = m.autograd.uses_accelerator and spec.stem in read_facts.LOWERED_UNDER_CUDA_AUTOCAST
    return m.autograd.autocast and (spec.autocast or is_cudas)


def is_raised(m: Machine, spec: Spec) -> bool:
    """Whether autocast runs the op in float32."""
    is_cudas = m.autograd.autocast and m.autograd.uses_accelerator
    return is_cudas and (spec.op or spec.stem) in read_facts.FLOAT32_UNDER_CUDA_AUTOCAST


def _save_operands(
    m: Machine, spec: Spec, operands: Operands, node: Node, triggers: list[tuple[str, Tensor, bool]]
) -> Collection[str]:
    """Save the operands that the backward needs, and return which results it will save.

    Each trigger is an operand that needs a gradient, with whether it surely does.
    """
    results: set[str] = set()
    kept: dict[Tensor, bool] = {}
    for name, trigger, is_sure in triggers:
        for item in spec.saves[name]:
            if item in _OWN_BUFFERS:
                node.holds_buffers = True
                results.add(item)
                continue
            saved = _tensors(operands.get(name if item == "others" else item))
            node.holds_buffers |= item in operands
            for tensor in saved:
                is_itself = tensor is trigger
                if (is_itself and item == "others") or not (is_sure or is_itself):
                    continue
                if not _saves_a_copy(m, spec, tensor):
                    is_read = not (name == "weights" and tensor.storage.role is not Role.ACTIVATION)
                    is_read &= not (spec.name in _CHECKED_BUT_NOT_READ and item == "input")
                    kept[tensor] = kept.get(tensor, False) or is_read
    for tensor, is_read in kept.items():
        m.autograd.save(node, tensor, is_read=is_read)
    return results


def _saves_a_copy(m: Machine, spec: Spec, tensor: Tensor) -> bool:
    if m.autograd.autocast and (
        is_raised(m, spec)
        if tensor.dtype == HALF
        else is_lowered(m, spec) and tensor.dtype in (None, UNSEEN_DTYPE)
    ):
        return True
    if spec.name not in _FOLDS_BATCHES or tensor.layout is Layout.CONTIGUOUS:
        return False
    if spec.name in ("linear", "Linear") and tensor.layout is not Layout.SLICED:
        return tensor.rank != 2
    return (tensor.rank or 0) > (2 if spec.name.lower() == "linear" else 3)


def save_results(m: Machine, node: Node | None, wanted: Collection[str], *results: Tensor) -> None:
    if node is not None and "result" in wanted:
        m.autograd.save(node, results[0], is_result=True)
    if node is not None and "result1" in wanted and len(results) > 1:
        m.autograd.save(node, results[1], is_result=True)
