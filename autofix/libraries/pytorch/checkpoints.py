"""torch.utils.checkpoint: it saves its inputs, and computes all else again."""

from __future__ import annotations

from autofix.domain.graph import Node, consumers_first
from autofix.domain.reentries import Reentry
from autofix.domain.storage import Role
from autofix.domain.tensors import Tensor
from autofix.domain.trace import tensors_in
from autofix.domain.values import Arguments, ProgramPoint, Seq, Value, constant
from autofix.interpreter.machine import Machine


def checkpoint(m: Machine, arguments: Arguments) -> Value:
    """Run a checkpoint. The first argument is `use_reentrant`, which is on unless it is given."""
    is_reentrant = constant(arguments.first(), False) in (True, None)
    arguments = arguments.rest()
    start, given = m.here(), arguments.rest()
    inputs = [node for each in given.positional if isinstance(each, Tensor) and (node := each.node)]
    writes = {each: len(each.storage.writes) for each in tensors_in(Seq(given.positional), 1)}
    result = m.call(arguments.first(), given)
    roots = [node for each in tensors_in(result) if (node := each.node)]
    inside = consumers_first(roots, since=start.time)
    if is_reentrant and not given.is_open and any(each.is_sure for each in inputs):
        _note_reentry(m, start, inside, inputs)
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


def _note_reentry(m: Machine, start: ProgramPoint, inside: list[Node], inputs: list[Node]) -> None:
    """Note where a checkpoint's own pass goes past its inputs, into what else the function read."""
    own, ends = set(inside), _behind_views(inputs)
    exits = [
        (node, parent)
        for node in inside
        for parent, _ in node.edges
        if parent not in own and any(e.leaf is None for e in _behind_views([parent]) - ends)
    ]
    if exits:
        m.autograd.reentries.append(Reentry(start, exits))


def _behind_views(nodes: list[Node]) -> set[Node]:
    """The nodes that computed the values behind these, past any views."""
    pending, seen = list(nodes), set()
    while pending:
        if (node := pending.pop()) not in seen:
            seen.add(node)
            pending += [parent for parent, _ in node.edges if node.operation == "view"]
    return {node for node in seen if node.operation != "view"}
