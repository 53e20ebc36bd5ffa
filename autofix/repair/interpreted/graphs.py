"""Where a backward pass could be kept out of the graph at fault."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from autofix import limits
from autofix.analysis.stacks import stack_entries
from autofix.domain.graph import Node, reaching
from autofix.repair.evidence import Cut, Expression, Statement
from autofix.repair.interpreted.replay import (
    Replay,
    can_detach,
    cuts_through,
    expression_at,
    expressions_of,
)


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


def unused_paths(replay: Replay) -> Iterator[Cut]:
    first, faulty = replay.violation, replay.faulty
    for backward in (first.freed_by, first.backward):
        if backward is None:
            continue
        wanted = [*(leaf.node for leaf in backward.used if leaf.node), *backward.asked_for]
        live, tainted = reaching(backward.visited, wanted), reaching(backward.visited, faulty)
        if any(node in live for node in faulty) or replay.has_idle_term(backward):
            continue
        ways = [
            _ways_in(replay, node, parent)
            for node in backward.visited
            if node in live
            for parent, _ in node.edges
            if parent in tainted and parent not in live
        ]
        yield from cuts_through([each for each in ways if each])
        yield from _upstream(replay, backward.visited, tainted - live)


def unused_forward(replay: Replay) -> Statement | None:
    backward, first = replay.violation.backward, replay.faulty[:1]
    if backward is None or not first:
        return None
    live = reaching(backward.visited, [leaf.node for leaf in backward.used if leaf.node])
    if not live.isdisjoint(replay.faulty) or replay.has_idle_term(backward):
        return None
    shared, saving = dict(stack_entries(backward.point)), stack_entries(first[0].point)
    frame, node = next((each for each in reversed(saving) if each[0] in shared), saving[0])
    statement = frame.source.statement(node)
    return Statement(frame.source, statement) if isinstance(statement, ast.Assign) else None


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


def _terms(roots: list[Node]) -> Iterator[Node]:
    for root in roots:
        yield root
        if root.operation in ("add", "sub", "add_"):
            yield from _terms([parent for parent, _ in root.edges])
