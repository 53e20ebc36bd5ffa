"""Which unseen packages a run would have to read to decide its writes and its updates."""

from __future__ import annotations

import ast
from collections import Counter
from collections.abc import Iterator

from autofix import limits
from autofix.domain.autograd import Action
from autofix.domain.graph import Node
from autofix.domain.storage import Role
from autofix.domain.tensors import Unknown
from autofix.domain.trace import tensors_in
from autofix.domain.values import (
    Arguments,
    Bound,
    Class,
    Dict,
    Function,
    Instance,
    ProgramPoint,
    Seq,
    Value,
    likely,
)
from autofix.index.mentions import last_name
from autofix.index.sites import SiteKind, names_in, sites_in
from autofix.interpreter.machine import Machine
from autofix.interpreter.state import PackageCall
from autofix.model.locations import Line
from autofix.syntax.source import FunctionNode, Source

Need = tuple[str, Line]
"""A dotted name from a package, and the line of the project whose outcome depends on it."""

_DEPTH = limits.CONTAINER_DEPTH + 2
"""How deep a call's arguments are searched, as settings come in dictionaries of dictionaries."""
_ENDS_A_GRAPH = (Action.BACKWARD, Action.STEP, Action.WRITE_WEIGHTS)


def note_call(
    m: Machine, name: str, arguments: Arguments, result: Unknown, receiver: Value | None = None
) -> Unknown:
    """Note a call of a dotted name in a package, or of something that came from there."""
    result.storage.package = name
    if m.packages.are_read:
        return result
    given = Seq([*arguments.positional, Dict.of(arguments.named), *filter(None, [receiver])])
    tensors = list(tensors_in(given))
    for tensor in tensors:
        if tensor.is_tensor or tensor.node:
            tensor.storage.package = tensor.storage.package or name
    has_saved = any(each.node and each.storage.is_saved for each in tensors)
    computes = m.autograd.grad_enabled and any(each.is_tensor for each in tensors)
    m.packages.calls.append(PackageCall(name, m.here(), given, result.node, has_saved, computes))
    return result


def needed_packages(m: Machine) -> frozenset[Need]:
    if m.packages.are_read:
        return frozenset()
    found = (*_written(m), *_taken_apart(m), *_handed(m), *_waiting(m), *_graphless(m), *_lost(m))
    places = ((name, point.user_stack()[-1:]) for name, point in found)
    return frozenset(
        (name, (frame.source.path, frame.source.origin(node.lineno)))
        for name, stack in places
        for frame, node in stack
    )


def _written(m: Machine) -> Iterator[tuple[str, ProgramPoint]]:
    """The packages that made, or were given, a tensor to which the project writes."""
    for touch in m.log.writes:
        target = touch.target
        is_activation = target is not None and target.storage.role is not Role.PARAMETER
        if target and is_activation and target.storage.package and (touch.has_grad or target.node):
            yield target.storage.package, touch.point


def _taken_apart(m: Machine) -> Iterator[tuple[str, ProgramPoint]]:
    """The packages whose network is cut up through `children()`, which may lose all its layers."""
    for call in m.packages.calls:
        if last_name(call.point.node) == "children":
            later = (each for each in m.log.writes if each.point.time > call.point.time)
            if any(e.target and e.target.storage.role is Role.ACTIVATION for e in later):
                yield call.name, call.point


def _handed(m: Machine) -> Iterator[tuple[str, ProgramPoint]]:
    """The packages that may write to a saved tensor, or call a write that has not run."""
    for call in m.packages.calls:
        if call.has_saved_input or any(_brings_write(m, e) for e in _within(call.given, _DEPTH)):
            yield call.name, call.point


def _waiting(m: Machine) -> Iterator[tuple[str, ProgramPoint]]:
    """The packages whose part of a graph waits past a pass, a step, or a call given a network."""
    calls, passes = m.packages.calls, [e for e in m.autograd.backwards if not e.is_assumed]
    made = {call.node: call for call in calls if call.node}
    if not (made and passes):
        return
    times = [each.point.time for each in m.autograd.events if each.action in _ENDS_A_GRAPH]
    times += [e.point.time for e in calls if not e.node and any(map(_is_network, e.given.items))]
    for backward in passes:
        latest = max((each for each in times if each < backward.point.time), default=0)
        for node in backward.visited:
            call = made.get(node) or made.get(_call_behind(node))
            if call and call.point.time < latest:
                yield call.name, backward.point


def _call_behind(node: Node) -> Node:
    """For a part of a call's result at any depth, the node of the call."""
    while node.whole:
        node = node.whole
    return node


def _graphless(m: Machine) -> Iterator[tuple[str, ProgramPoint]]:
    """The packages whose call shows no graph, but runs a network or serves several updates."""
    passes = [each for each in m.autograd.backwards if not each.is_assumed]
    counts = Counter(call.point.node for call in m.packages.calls)
    for call in m.packages.calls if passes else ():
        if call.computes and call.node is None:
            later = sum(each.point.time > call.point.time for each in passes)
            is_shared = later > 1 and counts[call.point.node] == 1
            if is_shared or any(map(_is_network, call.given.items)):
                yield call.name, call.point


def _lost(m: Machine) -> Iterator[tuple[str, ProgramPoint]]:
    """The packages that must have made the graph which a loss lacks, where a write may harm it."""
    ends = [each.point.time for each in m.autograd.backwards if not (each.roots or each.is_assumed)]
    for touch in m.log.writes if ends else ():
        target, time = touch.target, touch.point.time
        if target and target.is_tensor and not target.node and touch.has_grad and time < ends[-1]:
            earlier = [call for call in m.packages.calls if call.point.time < time]
            yield from ((call.name, touch.point) for call in earlier[-1:] if call.node is None)


def _is_network(value: Value) -> bool:
    if isinstance(value, Unknown):
        return value.weights is not None
    return isinstance(value, Instance) and any(each.name == "Module" for each in value.cls.mro)


def _within(value: Value, depth: int) -> Iterator[Value]:
    yield value
    if depth and isinstance(value, (Seq, Dict)):
        members = value.items if isinstance(value, Seq) else value.members()
        for each in members[: limits.CONTAINER_WIDTH]:
            yield from _within(each, depth - 1)


def _brings_write(m: Machine, value: Value) -> bool:
    """Whether the value is an in-place flag, or project code with a write that has not run."""
    match value:
        case Dict():
            return likely(value.named().get("inplace")) is True
        case Instance():
            return likely(value.attributes.get("inplace")) is True or _brings_write(m, value.cls)
        case Class():
            return any(
                _has_waiting_write(m, each.scope.source, method)
                for each in value.mro
                if each.node and each.scope
                for method in each.node.body
                if isinstance(method, FunctionNode)
            )
        case Bound():
            return _brings_write(m, value.function)
        case Function():
            return _has_waiting_write(m, value.scope.source, value.node)
    return False


def _has_waiting_write(m: Machine, source: Source, function: FunctionNode | ast.Lambda) -> bool:
    if source.is_model or function in m.log.functions:
        return False
    if ".init" in names_in(source, function):
        return False  # it only initialises weights
    return any(kind in (SiteKind.WRITE, SiteKind.FLAG) for _, kind in sites_in(source, function))
