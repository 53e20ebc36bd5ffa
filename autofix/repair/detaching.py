"""Repairs that keep a backward pass out of a part of the graph, or keep that part alive."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from autofix import limits
from autofix.analysis.locations import stack_entries
from autofix.domain.graph import Node, reaching
from autofix.domain.tensors import Tensor
from autofix.domain.trace import Read
from autofix.model.equivalence import Equivalence
from autofix.model.hazards import HazardKind
from autofix.repair.candidates import Candidate, RepairContext, edits_of, quote
from autofix.rewrite import expressions
from autofix.rewrite.edits import Edit

UNUSED = "No step uses the gradient that flowed there."


def can_detach(read: Read) -> bool:
    node, source = read.point.node, read.point.frame.source
    if source.is_model or not (isinstance(read.value, Tensor) and read.value.is_tensor):
        return False
    is_loaded = isinstance(getattr(node, "ctx", ast.Load()), ast.Load)
    parent = source.parents[node]
    is_written = isinstance(getattr(parent, "ctx", None), ast.Store)
    return is_loaded and not is_written and not isinstance(parent, ast.Expr)


def detach(read: Read) -> Edit:
    assert isinstance(read.point.node, ast.expr)
    return expressions.call_method_on(read.point.frame.source, read.point.node, "detach()")


def detach_all(reads: list[Read]) -> tuple[tuple[Edit, ...], str]:
    """The edits, and the expressions that they detach, as words."""
    codes = dict.fromkeys(quote(read.point.frame.source, read.point.node) for read in reads)
    return tuple(dict.fromkeys(detach(read) for read in reads)), " and ".join(codes)


def _ways_in(context: RepairContext, consumer: Node, producer: Node) -> list[Read]:
    """The expressions that hand one node to another, from the updating function inwards."""
    frames = [frame for frame, _ in stack_entries(consumer.point)]
    reads = [
        read
        for read in reversed(context.trace.reads)
        if read.node is producer and read.point.time < consumer.point.time and can_detach(read)
    ]
    last_in_frame = {read.point.frame.host: read for read in reversed(reads)}
    nearest = [last_in_frame[frame] for frame in frames if frame in last_in_frame]
    return list({read.point.node: read for read in (*nearest, *reads[:2])}.values())


def detach_dead_paths(context: RepairContext) -> Iterator[Candidate]:
    """Cut where a backward pass enters a part of the graph whose gradients nothing uses."""
    if context.diagnosis is None:
        return
    first = context.diagnosis.violations[0]
    faulty = [each.node for each in context.diagnosis.violations if each.node]
    for backward in (first.freed_by, first.backward):
        if backward is None:
            continue
        wanted = [*(leaf.node for leaf in backward.used if leaf.node), *backward.asked_for]
        live, tainted = reaching(backward.visited, wanted), reaching(backward.visited, faulty)
        if any(node in live for node in faulty):
            continue
        ways = [
            _ways_in(context, node, parent)
            for node in backward.visited
            if node in live
            for parent, _ in node.edges
            if parent in tainted and parent not in live
        ]
        ways = [each for each in ways if each]
        for choice in range(min(limits.DETACH_PLACES, max(map(len, ways), default=0))):
            edits, codes = detach_all([each[min(choice, len(each) - 1)] for each in ways])
            yield Candidate(edits, f"Detach {codes}.", UNUSED)
        yield from _detach_upstream(context, backward.visited, tainted - live)


def _detach_upstream(
    context: RepairContext, order: list[Node], dead: set[Node]
) -> Iterator[Candidate]:
    """Where a list or a library hides the way in, cut further up."""
    ranks = {node: rank for rank, node in enumerate(order) if node in dead}
    reads = [
        read for read in reversed(context.trace.reads) if read.node in ranks and can_detach(read)
    ]
    reads.sort(key=lambda read: ranks[read.node] if read.node else 0)
    for read in list({read.point.node: read for read in reads}.values())[: limits.DETACH_PLACES]:
        edits, codes = detach_all([read])
        yield Candidate(edits, f"Detach {codes}.", UNUSED)


def detach_shared_term(context: RepairContext) -> Iterator[Candidate]:
    """A term that was added to two losses has done its work in the first."""
    if context.diagnosis is None or context.replay is None:
        return
    first, passes = context.diagnosis.violations[0], context.replay.machine.autograd.backwards
    if first.backward is None:
        return
    earlier = [each for each in passes if each.point.time < first.point.time][-1:]
    tainted = context.tainted
    shared = {term for each in earlier for term in _terms(each.roots)} & set(
        _terms(first.backward.roots)
    )
    reads = [
        read
        for read in context.trace.reads
        if read.node in shared & tainted
        and read.point.time < first.backward.point.time
        and can_detach(read)
    ]
    for read in reads[::-1][:2]:
        edits, code = detach_all([read])
        change = f"{code} then counts in the first update only, not in the second."
        yield Candidate(
            edits, f"Detach {code} in the second loss.", UNUSED, Equivalence.SAME_LOSSES, change
        )


def _terms(roots: list[Node]) -> Iterator[Node]:
    for root in roots:
        yield root
        if root.operation in ("add", "sub", "add_"):
            yield from _terms([parent for parent, _ in root.edges])


def retain_graph(context: RepairContext) -> Iterator[Candidate]:
    """Within one update, the earlier backward pass may simply keep the graph for the later."""
    hazard = context.hazard
    located = hazard.freed and context.locate(hazard.freed[-1])
    others = [diagnosis.hazard for diagnosis in context.replay.diagnoses] if context.replay else []
    is_stepped = any(
        h.kind is HazardKind.OVERWRITTEN and h.backward == hazard.backward for h in others
    )
    if not located or is_stepped or not isinstance(call := located[1], ast.Call):
        return
    given = next((each.value for each in call.keywords if each.arg == "retain_graph"), None)
    name = getattr(call.func, "attr", "") or getattr(call.func, "id", "")
    if name.endswith(("backward", "grad")) and isinstance(given, ast.Constant | None):
        edit = expressions.set_keyword(located[0], call, "retain_graph", "True")
        reason = "Both passes belong to one update, and their shared weights do not change."
        yield Candidate(edits_of(edit), "Keep the graph for the second backward pass.", reason)
