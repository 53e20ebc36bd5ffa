"""Where tensors meet numpy."""

from __future__ import annotations

from autofix.domain.autograd import Violation
from autofix.domain.cuts import CutKind
from autofix.domain.graph import Node, point_of
from autofix.domain.tensors import Tensor, detached
from autofix.domain.trace import tensors_in
from autofix.domain.values import Arguments, Kind, NonTensor, Seq, Value
from autofix.index.packages import CONVERTS_ITS_ARGUMENT
from autofix.interpreter.machine import Machine
from autofix.libraries.pytorch.unseen import METHOD_CALL, MODULE_CALL, UNSEEN_CALL
from autofix.model.hazards import HazardKind

_ELEMENTWISE = frozenset({"sqrt", "exp", "log", "log2", "power", "ceil", "floor", "cos", "sin"})


def _surely_needs_grad(node: Node | None) -> bool:
    """Whether a parameter that we saw being made is behind it, by steps that we could follow."""
    pending, seen = [node] if node else [], set()
    while pending:
        node = pending.pop()
        if node.leaf is not None and not (node.leaf.is_assumed or node.leaf.is_foreign):
            return True
        if node not in seen and node.operation not in (UNSEEN_CALL, MODULE_CALL, METHOD_CALL):
            seen.add(node)
            pending += [parent for parent, _ in node.edges]
    return False


def convert(m: Machine, tensor: Tensor) -> NonTensor:
    needs_grad = m.autograd.grad_enabled and _surely_needs_grad(tensor.node)
    if tensor.is_tensor and not tensor.may_be_number and (needs_grad or tensor.norm_point):
        violation = Violation(HazardKind.TO_NUMPY, m.here(), tensor.node, storage=tensor.storage)
        violation.origin = tensor.norm_point or (point_of(tensor.node))
        violation.operation = "clip_grad_norm_" if tensor.norm_point else ""
        m.autograd.violations.append(violation)
    return NonTensor(tensor.term(), Kind.ARRAY)


def share(m: Machine, array: Value, tensor: Tensor) -> Value:
    m.autograd.arrays[array] = tensor
    return array


def tensor_on(m: Machine, array: Value, own: Tensor) -> Tensor:
    """A tensor on an array's memory: `own`, unless another is known to be there already."""
    other = m.autograd.arrays.get(array) if isinstance(array, NonTensor) else None
    if other is not None:
        own = detached(other)
        own.version = own  # torch does not know that the two are one
    share(m, array, own)
    return m.autograd.cuts.cut(CutKind.COPY, own, array)


def call(m: Machine, name: str, arguments: Arguments) -> Value:
    if name.removeprefix("numpy.") in CONVERTS_ITS_ARGUMENT:
        for tensor in tensors_in(arguments.first()):
            convert(m, tensor)
    term = hash((name, arguments.term()))
    if ".random." in name:
        term = m.unique(term)
        m.log.effects.append(hash(name))
    is_number = name.endswith(("randint", ".prod", ".argmax")) and len(arguments.all()) < 3
    if name.removeprefix("numpy.") in _ELEMENTWISE:
        is_number = not any(
            getattr(each, "kind", Kind.NUMBER) is not Kind.NUMBER for each in arguments.all()
        )
    is_number &= "size" not in arguments.named
    result = NonTensor(term, Kind.NUMBER if is_number else Kind.ARRAY)
    if name.endswith("_like"):
        return result
    given = [
        each
        for value in arguments.all()
        for each in (value.items if isinstance(value, Seq) else [value])
    ]
    return m.autograd.cuts.cut(CutKind.ARRAY, result, *given)
