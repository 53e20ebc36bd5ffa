"""Which expressions held the tensor at fault, and when."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from autofix.analysis.stacks import stack_entries
from autofix.domain.autograd import Violation
from autofix.domain.tensors import Tensor
from autofix.domain.trace import Read
from autofix.domain.values import ProgramPoint
from autofix.model.hazards import HazardKind
from autofix.repair.evidence import Alias, Cut, Expression, Statement
from autofix.repair.idioms import is_operand
from autofix.repair.interpreted.replay import (
    Replay,
    can_detach,
    cuts_through,
    expression_at,
    expressions_of,
)


def _reads(replay: Replay, violation: Violation, start: int, end: int) -> list[Read]:
    """The user's expressions that held the tensor between two moments, latest first."""
    return [
        read
        for read in reversed(replay.reads_by_storage.get(violation.storage, ()))
        if start < read.point.time < end
        and not read.point.frame.source.is_model
        and isinstance(read.value, Tensor)
    ]


def held_before_write(replay: Replay) -> list[Alias]:
    violation = replay.violation
    origin = violation.node.point if violation.node else violation.origin
    if violation.write is None:
        return []
    frames = {frame for frame, _ in stack_entries(violation.write.point)}
    reads = _reads(replay, violation, origin.time if origin else 0, violation.write.point.time)
    if violation.kind is HazardKind.LEAF_WRITE:
        # Cloned where it is made, it would stay no leaf for the rest of the program.
        reads = [read for read in reads if read.point.frame.host in frames]
    reads.sort(key=lambda read: read.point.frame.host not in frames)
    return [Alias(expression_at(read.point), _is_local(read.point)) for read in reads]


def _is_local(point: ProgramPoint) -> bool:
    node, frame = point.node, point.frame
    return isinstance(node, ast.Name) and node.id in frame.variables and frame.host is frame


def held_at_save(replay: Replay, violation: Violation) -> list[Expression]:
    """The expressions that held the saved tensor, first in the function that also writes."""
    if violation.node is None or violation.write is None:
        return []
    saving = [frame for frame, _ in stack_entries(violation.node.point)]
    writing = {frame for frame, _ in stack_entries(violation.write.point)}
    shared = max((n for n, frame in enumerate(saving) if frame in writing), default=len(saving))
    order = {frame: (n < shared, abs(n - shared)) for n, frame in enumerate(saving)}
    reads = _reads(replay, violation, 0, violation.node.point.time)
    reads = [read for read in reads if read.point.frame.host in order]
    reads.sort(key=lambda read: order[read.point.frame.host])
    return [each for each in expressions_of(reads) if is_operand(*each)]


def held_at_every_save(replay: Replay) -> Iterator[Expression]:
    for diagnosis in replay.diagnoses:
        if diagnosis.hazard.cause == replay.diagnosis.hazard.cause:
            for violation in diagnosis.violations:
                held = held_at_save(replay, violation)
                call = held[0].source.parents[held[0].node] if held else None
                yield from [
                    each for each in held if each.node in getattr(call, "args", ())
                ] or held[:1]


def made_result(replay: Replay) -> list[Expression]:
    violation = replay.violation
    if violation.node is None or violation.write is None:
        return []
    writing = {frame for frame, _ in stack_entries(violation.write.point)}
    saving = set(stack_entries(violation.node.point))
    reads = _reads(replay, violation, violation.node.point.time, violation.write.point.time)
    reads = [r for r in reversed(reads) if (r.point.frame.host, r.point.node) in saving]
    reads.sort(key=lambda read: read.point.frame.host not in writing)
    return expressions_of(reads)


def held_before_every_conversion(replay: Replay) -> Iterator[Cut]:
    violations = {each.storage: each for each in replay.diagnosis.violations}
    ways = [held_before_conversion(replay, each) for each in violations.values()]
    return cuts_through(ways if len(ways) > 1 and all(ways) else [])


def held_before_conversion(replay: Replay, violation: Violation) -> list[Expression]:
    """A norm is best converted where it is logged; anything else as late as possible."""
    reads = [
        read
        for read in replay.trace.reads
        if read.storage is violation.storage or _is_its_norm(read, violation)
        if read.point.time < violation.point.time and can_detach(read)
    ]
    if not replay.diagnosis.hazard.saver:
        return expressions_of(reversed(reads))
    home = violation.origin and violation.origin.frame.host
    ordered = [*reads[1:], *reads[:1]]
    return expressions_of(read for read in ordered if home in (None, read.point.frame.host))


def _is_its_norm(read: Read, violation: Violation) -> bool:
    return bool(violation.origin) and getattr(read.value, "norm_point", None) is violation.origin


def iterating_loop(replay: Replay) -> Statement | None:
    origin = replay.violation.origin
    if replay.violation.operation != "iteration" or origin is None:
        return None
    return Statement(origin.frame.source, origin.frame.source.statement(origin.node))
