"""torch.utils.checkpoint: it saves its inputs, and computes all else again."""

from __future__ import annotations

from autofix.domain.graph import consumers_first
from autofix.domain.storage import Role
from autofix.domain.trace import tensors_in
from autofix.domain.values import Arguments, Seq, Value
from autofix.interpreter.machine import Machine


def checkpoint(m: Machine, arguments: Arguments) -> Value:
    start, given = m.here(), arguments.rest()
    writes = {each: len(each.storage.writes) for each in tensors_in(Seq(given.positional), 1)}
    result = m.call(arguments.first(), given)
    roots = [node for each in tensors_in(result) if (node := each.node)]
    inside = consumers_first(roots, since=start.time)
    for node in inside:
        # What the function itself has overwritten is overwritten the second time too.
        node.saved = [
            each
            for each in node.saved
            if each.storage.role is not Role.ACTIVATION or each.storage.writes[each.writes_before :]
        ]
    for node in inside[:1]:
        node.operation = "checkpoint"
        for tensor, before in writes.items():
            if tensor.is_tensor and len(tensor.storage.writes) == before:
                m.autograd.save(node, tensor)
    return result
