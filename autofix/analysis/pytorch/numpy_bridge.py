"""Where tensors meet numpy."""

from __future__ import annotations

from autofix.analysis.autograd.engine import Incident
from autofix.analysis.autograd.graph import Node, site_of
from autofix.analysis.autograd.tensors import Tensor
from autofix.analysis.hazards import HazardKind
from autofix.analysis.machine import Machine
from autofix.analysis.pytorch.opaque import METHOD_CALL, MODULE_CALL, UNSEEN_CALL
from autofix.analysis.trace import tensors_in
from autofix.analysis.values import Arguments, Kind, Plain, Value

_CONVERTS_ITS_ARGUMENT = frozenset(
    {"array", "asarray", "mean", "average", "median", "std", "var", "sum", "stack", "vstack"}
    | {"hstack", "concatenate", "exp", "log", "sqrt", "isnan", "clip", "max", "min", "percentile"}
)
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


def convert(m: Machine, tensor: Tensor) -> Plain:
    needs_grad = m.autograd.grad_enabled and _surely_needs_grad(tensor.node)
    if tensor.is_tensor and not tensor.may_be_number and (needs_grad or tensor.norm_site):
        incident = Incident(HazardKind.TO_NUMPY, m.here(), tensor.node, memory=tensor.memory)
        incident.origin = tensor.norm_site or (site_of(tensor.node))
        incident.operation = "clip_grad_norm_" if tensor.norm_site else ""
        m.autograd.incidents.append(incident)
    return Plain(tensor.term(), Kind.ARRAY)


def call(m: Machine, name: str, arguments: Arguments) -> Value:
    if name.removeprefix("numpy.") in _CONVERTS_ITS_ARGUMENT:
        for tensor in tensors_in(arguments.first()):
            convert(m, tensor)
    term = hash((name, arguments.term()))
    if ".random." in name:
        term = m.unique(term)
        m.effects.append(hash(name))
    is_number = name.endswith(("randint", ".prod", ".argmax")) and len(arguments.all()) < 3
    if name.removeprefix("numpy.") in _ELEMENTWISE:
        is_number = not any(
            getattr(each, "kind", Kind.NUMBER) is not Kind.NUMBER for each in arguments.all()
        )
    return Plain(term, Kind.NUMBER if is_number and "size" not in arguments.named else Kind.ARRAY)
