"""Where a backward pass could be kept out of the graph at fault."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from autofix import limits
from autofix.analysis.stacks import stack_entries
from autofix.domain.autograd import Violation
from autofix.domain.cuts import CutKind
from autofix.domain.graph import Backward, Node, before_copies, consumers_first, reaching
from autofix.domain.storage import Role
from autofix.domain.tensors import Tensor
from autofix.index.mentions import last_name
from autofix.model.hazards import Hazard, HazardKind
from autofix.repair.evidence import Cut, Expression, Statement
from autofix.repair.interpreted.replay import (
    Replay,
    can_detach,
    cuts_through,
    expression_at,
    expressions_of,
)

_ARITHMETIC = ("add", "sub", "mul", "div")


def _ways_in(replay: Replay, consumer: Node, producer: Node) -> list[Expression]:
    """The expressions that hand one node to another, from the updating function inwards."""
    frames = [frame for frame, _ in stack_entries(consumer.point)]
    reads = [
        read
        for read in reversed(replay.trace.reads)
        if read.node is producer and read.point.time < consumer.point.time and can_detach(read)
    ]
    last_in_frame = {read.point.frame.host: read for read in reversed(reads)}
    nearest = [last_in_frame[frame] for frame in frames if frame in last_in_frame]
    return expressions_of([*nearest, *reads[: limits.LATEST_READS]])


def _arguments(
    replay: Replay, backward: Backward, consumers: list[Node], dead: set[Node]
) -> list[Expression]:
    """What the updating function hands to the calls in which those nodes were made."""
    running = {frame for frame, _ in stack_entries(backward.point)}
    given: set[ast.expr] = set()
    for consumer in consumers:
        outer = [node for frame, node in stack_entries(consumer.point) if frame in running]
        if outer and isinstance(call := outer[-1], ast.Call):
            given.update(call.args, (each.value for each in call.keywords))
    reads = (each for each in replay.trace.reads if each.node in dead and each.point.node in given)
    return expressions_of(filter(can_detach, reads))


def unused_paths(replay: Replay) -> Iterator[Cut]:
    first, faulty = replay.violation, replay.faulty
    for backward in (first.freed_by, first.backward):
        if backward is None:
            continue
        wanted = [*(leaf.node for leaf in backward.used if leaf.node), *backward.asked_for]
        live, tainted = reaching(backward.visited, wanted), reaching(backward.visited, faulty)
        if any(node in live for node in faulty) or replay.has_idle_term(backward):
            continue
        dead = tainted - live
        edges = [
            (node, parent)
            for node in backward.visited
            if node in live
            for parent, _ in node.edges
            if parent in dead
        ]
        yield _arguments(replay, backward, [node for node, _ in edges], dead)
        yield from cuts_through([way for each in edges if (way := _ways_in(replay, *each))])
        yield from _upstream(replay, backward.visited, dead)


def unused_forward(replay: Replay) -> Statement | None:
    backward, first = replay.violation.backward, replay.faulty[:1]
    if not first:
        return None
    if backward is not None:
        live = reaching(backward.visited, [leaf.node for leaf in backward.used if leaf.node])
        if not live.isdisjoint(replay.faulty) or replay.has_idle_term(backward):
            return None
    return _builder(replay.violation, first[0] if backward else before_copies(first[0]))


def _builder(violation: Violation, faulty: Node) -> Statement | None:
    """The assignment that made the node, in a function that is still running at the fault."""
    shared, saving = dict(stack_entries(violation.point)), stack_entries(faulty.point)
    if not saving:
        return None
    frame, node = next((each for each in reversed(saving) if each[0] in shared), saving[0])
    statement = frame.source.statement(node)
    return Statement(frame.source, statement) if isinstance(statement, ast.Assign) else None


def sibling_conversions(replay: Replay) -> list[Hazard]:
    def builder(violation: Violation) -> Statement | None:
        return _builder(violation, before_copies(violation.node)) if violation.node else None

    own = builder(replay.violation)
    return [
        each.hazard
        for each in replay.diagnoses
        if each.hazard.kind is HazardKind.TO_NUMPY
        and each.hazard.key != replay.diagnosis.hazard.key
        if own and builder(each.violations[0]) == own
    ]


def stale_attributes(replay: Replay) -> list[Expression]:
    violation = replay.violation
    cause, backward = violation.freed_by or violation.write, violation.backward
    if cause is None or backward is None:
        return []
    start, end = cause.point.time, backward.point.time
    fresh = {
        (store.point.frame, getattr(store.point.node, "id", "")): store.point.time
        for store in reversed(replay.trace.stores)
        if start < store.point.time < end and store.nodes.isdisjoint(replay.tainted)
    }
    return expressions_of(
        read
        for read in replay.trace.reads
        if read.node in replay.tainted and isinstance(node := read.point.node, ast.Attribute)
        if getattr(node.value, "id", "") == "self"
        if fresh.get((read.point.frame, node.attr), end) < read.point.time < end
    )


def is_derivative_in_loss(replay: Replay) -> bool:
    """Whether a loss holds a derivative, as a residual or a gradient penalty does.

    An attack's gradient does not count, as it goes through the network, nor does MAML's step.
    """
    freeing, backward = replay.violation.freed_by, replay.violation.backward
    if freeing is None or backward is None or any(map(_is_weight, freeing.asked_for)):
        return False
    entered = replay.machine.autograd.cuts.entered
    takers = [
        node
        for node in backward.visited
        for cut in entered.get(node, ())[-1:]
        if cut.kind is CutKind.GRADIENT and cut.point.node is freeing.point.node
    ]
    after = reaching(backward.visited, takers)
    layers = (node for node in after if node.operation not in _ARITHMETIC)
    return bool(takers) and not any(_is_weight(p) for node in layers for p, _ in node.edges)


def is_gradient_handed_on(replay: Replay) -> bool:
    first, second = replay.violation.freed_by, replay.violation.backward
    if first is None or second is None or not first.accumulates or second.seed == 1:
        return False
    inner = {before_copies(each) for each in first.visited} - {*map(before_copies, first.roots)}
    return not inner.isdisjoint(map(before_copies, second.roots))


def _is_weight(node: Node) -> bool:
    return node.leaf is not None and node.leaf.storage.role is Role.PARAMETER


def retaining_passes(replay: Replay) -> list[Expression]:
    passes = [each for each in replay.machine.autograd.backwards if each.retains]
    faulty = set(replay.faulty)
    stacks = (stack_entries(each.point) for each in passes if not faulty.isdisjoint(each.visited))
    calls = (each[-1] for each in stacks if each)
    return list(dict.fromkeys(Expression(f.source, n) for f, n in calls if isinstance(n, ast.Call)))


def _upstream(replay: Replay, order: list[Node], dead: set[Node]) -> Iterator[Cut]:
    """Where a list or a library hides the way in, cut further up."""
    ranks = {node: rank for rank, node in enumerate(order) if node in dead}
    reads = [
        read for read in reversed(replay.trace.reads) if read.node in ranks and can_detach(read)
    ]
    reads.sort(key=lambda read: ranks[read.node] if read.node else 0)
    return cuts_through([expressions_of(reads)])


def shared_terms(replay: Replay) -> list[Expression]:
    first, passes = replay.violation, replay.machine.autograd.backwards
    if first.backward is None:
        return []
    earlier = [each for each in passes if each.point.time < first.point.time][-1:]
    shared = {term for each in earlier for term in _terms(each.roots)}
    shared &= set(_terms(first.backward.roots)) & replay.tainted
    return [
        expression_at(read.point)
        for read in reversed(replay.trace.reads)
        if read.node in shared and read.point.time < first.backward.point.time and can_detach(read)
    ]


def lost_parameter(replay: Replay) -> Statement | None:
    found = [_made_from_lost_parameters(each) for each in replay.faulty]
    return found[0] if found and all(found) else None


def _made_from_lost_parameters(node: Node) -> Statement | None:
    """The constructor's statement that made the node, if only such parameters lie behind it."""
    stack = stack_entries(node.point)
    frame, place = next((e for e in reversed(stack) if e[0].name == "__init__"), (None, None))
    if frame is None or place is None:
        return None
    held = getattr(frame.variables.get("self"), "attributes", {}).values()
    registered = {each.history.leaf for each in held if isinstance(each, Tensor)}
    leaves = [each for each in consumers_first([node]) if each.leaf]
    is_lost = all(
        each.leaf
        and not each.leaf.is_owned
        and each.leaf not in registered
        and last_name(each.point.node) == "Parameter"
        and frame in dict(stack_entries(each.point))
        for each in leaves
    )
    return Statement(frame.source, frame.source.statement(place)) if leaves and is_lost else None


def _terms(roots: list[Node]) -> Iterator[Node]:
    for root in roots:
        yield root
        if root.operation in ("add", "sub", "add_"):
            yield from _terms([parent for parent, _ in root.edges])
