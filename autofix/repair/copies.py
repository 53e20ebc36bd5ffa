"""Repairs that give the write, or the save, a tensor of its own."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from itertools import islice

from autofix import limits
from autofix.analysis.locations import stack_entries
from autofix.domain.autograd import Violation
from autofix.domain.tensors import Tensor
from autofix.domain.trace import Read
from autofix.libraries import tables
from autofix.model.hazards import WriteKind
from autofix.repair.candidates import Candidate, RepairContext, edits_of, quote
from autofix.rewrite import expressions, statements
from autofix.rewrite.edits import Edit, replace
from autofix.syntax.source import Source

_SAME_VALUES = "The values are the same; the result just lives in a new tensor."


def out_of_place(context: RepairContext) -> Iterator[Candidate]:
    located = context.hazard.written and context.locate(context.hazard.written[-1])
    if not located:
        return
    source, node = located
    if isinstance(node, ast.AugAssign) and context.hazard.write is WriteKind.AUGMENTED:
        target: ast.expr = node.target
        if isinstance(target, ast.Attribute) and target.attr == "data":
            target = target.value
        if _is_repeatable(target):
            edits = edits_of(expressions.expand_augmented(source, node, target))
            summary = f"Compute {quote(source, target)} out of place."
            yield Candidate(edits, summary, _SAME_VALUES, rebinds=True)
    elif isinstance(node, ast.Call):
        yield from _out_of_place_call(source, node)


def _is_repeatable(target: ast.expr) -> bool:
    return not any(isinstance(each, ast.Call | ast.NamedExpr) for each in ast.walk(target))


def _out_of_place_call(source: Source, call: ast.Call) -> Iterator[Candidate]:
    name = getattr(call.func, "attr", "")
    spec, out = tables.op(name), next((k.value for k in call.keywords if k.arg == "out"), None)
    if out is not None:
        edit, written = expressions.drop_argument(source, call, "out"), out
        summary = f"Rebind {quote(source, out)} instead of passing it as `out=`."
    elif spec is not None and spec.out_of_place and isinstance(call.func, ast.Attribute):
        edit, written = expressions.rename_method(source, call, spec.out_of_place), call.func.value
        summary = f"Use `{spec.out_of_place}` instead of `{name}`."
        while isinstance(written, ast.Call) and getattr(written.func, "attr", "").endswith("_"):
            written = getattr(written.func, "value", written)
    else:
        return
    statement = source.statement(call)
    if getattr(written, "attr", "") == "data":
        return  # rebinding `.data` would hide the change from autograd all the same
    is_discarded = (
        isinstance(statement, ast.Expr) and source.offsets(statement)[0] == source.offsets(call)[0]
    )
    if not is_discarded:
        yield Candidate(edits_of(edit), summary, _SAME_VALUES, rebinds=True)
    elif edit and isinstance(written, ast.Name | ast.Attribute) and _is_repeatable(written):
        rebound = Edit(edit.path, edit.start, edit.end, f"{source.segment(written)} = {edit.text}")
        yield Candidate((rebound,), summary, _SAME_VALUES, rebinds=True)


def clear_flag(context: RepairContext) -> Iterator[Candidate]:
    source, node = context.locate(context.hazard.blame) or (None, None)
    if source is None:
        return
    edit = None
    if isinstance(node, ast.Call):
        flag = next((each.value for each in node.keywords if each.arg == "inplace"), None)
        last = node.args[-1] if node.args and flag is None else None
        if isinstance(flag, ast.Constant):
            edit = expressions.drop_argument(source, node, "inplace") or replace(
                source, flag, "False"
            )
        elif flag is not None:
            edit = replace(source, flag, "False")
        elif isinstance(last, ast.Constant) and last.value is True:
            edit = expressions.drop_argument(source, node, len(node.args) - 1)
    elif isinstance(node, ast.Attribute) and isinstance(
        setting := source.parents[node], ast.Assign
    ):
        edit = replace(source, setting.value, "False") if len(setting.targets) == 1 else None
    reason = (
        "The layer computes the same values, and nothing relies on its input being overwritten."
    )
    yield Candidate(edits_of(edit), "Clear the layer's `inplace` flag.", reason, rebinds=True)


def _reads(context: RepairContext, violation: Violation, start: int, end: int) -> list[Read]:
    """The user's expressions that held the tensor between two moments, latest first."""
    return [
        read
        for read in reversed(context.trace.reads)
        if read.storage is violation.storage
        and start < read.point.time < end
        and not read.point.frame.source.is_model
        and isinstance(read.value, Tensor)
    ]


def _is_operand(read: Read) -> bool:
    """Whether the expression is only read, as opposed to being the thing that is written."""
    node, source = read.point.node, read.point.frame.source
    if not isinstance(getattr(node, "ctx", ast.Load()), ast.Load):
        return False
    parent = source.parents[node]
    is_written = isinstance(getattr(parent, "ctx", None), ast.Store) and node is getattr(
        parent, "value", 0
    )
    return not is_written and not isinstance(parent, ast.Expr)


def _wrap(read: Read) -> Edit:
    assert isinstance(read.point.node, ast.expr)
    return expressions.call_method_on(read.point.frame.source, read.point.node, "clone()")


def clone_before_write(context: RepairContext, *, attributes: bool = False) -> Iterator[Candidate]:
    if context.diagnosis is None:
        return
    violation = context.diagnosis.violations[0]
    origin = violation.node.point if violation.node else violation.origin
    if violation.write is None:
        return
    frames = {frame for frame, _ in stack_entries(violation.write.point)}
    reads = _reads(context, violation, origin.time if origin else 0, violation.write.point.time)
    reads.sort(key=lambda read: read.point.frame.host not in frames)
    found = {
        candidate.edits: candidate for read in reads for candidate in _clones(read, attributes)
    }
    yield from islice(found.values(), limits.CLONE_PLACES)


def _clones(read: Read, attributes: bool) -> Iterator[Candidate]:
    node, frame = read.point.node, read.point.frame
    source, reason = (
        frame.source,
        "The write goes to a copy, and everything after it reads that copy.",
    )
    is_local = isinstance(node, ast.Name) and node.id in frame.variables and frame.host is frame
    is_attribute = isinstance(node, ast.Attribute) and node.attr != "data" and _is_repeatable(node)
    if is_attribute if attributes else is_local:
        name, anchor = source.segment(node), source.statement(node)
        if isinstance(outer := source.parents[anchor], ast.Try) and outer.body[0] is anchor:
            anchor = outer  # a handler may well repeat the write
        edit = statements.insert_before(source, anchor, f"{name} = {name}.clone()")
        yield Candidate((edit,), f"Clone `{name}` before it is written.", reason, rebinds=True)
    elif not attributes and _is_operand(read):
        summary = f"Clone {quote(source, node)} before it is written."
        yield Candidate((_wrap(read),), summary, reason, rebinds=True)


def _reads_for_save(context: RepairContext, violation: Violation) -> list[Read]:
    """Where the tensor could be copied: first in the function that also leads to the write."""
    assert violation.node is not None and violation.write is not None
    saving = [frame for frame, _ in stack_entries(violation.node.point)]
    writing = {frame for frame, _ in stack_entries(violation.write.point)}
    shared = max((n for n, frame in enumerate(saving) if frame in writing), default=len(saving))
    order = {frame: (n < shared, abs(n - shared)) for n, frame in enumerate(saving)}
    reads = _reads(context, violation, 0, violation.node.point.time)
    reads = [read for read in reads if read.point.frame.host in order and _is_operand(read)]
    return sorted(reads, key=lambda read: order[read.point.frame.host])


def clone_at_save(context: RepairContext) -> Iterator[Candidate]:
    diagnosis, replay = context.diagnosis, context.replay
    if (
        diagnosis is None
        or replay is None
        or diagnosis.violations[0].node is None
        or diagnosis.hazard.saved_result
    ):
        return
    reason = "The backward pass gets a copy, which the later write leaves alone."
    found: dict[tuple[Edit, ...], str] = {}
    for read in _reads_for_save(context, diagnosis.violations[0]):
        code = quote(read.point.frame.source, read.point.node)
        found.setdefault((_wrap(read),), f"Clone {code} where it is saved.")
    for edits, summary in islice(found.items(), limits.CLONE_PLACES):
        yield Candidate(edits, summary, reason, rebinds=True)
    alike = [each for each in replay.diagnoses if each.hazard.cause == diagnosis.hazard.cause]
    nearest = [_reads_for_save(context, each.violations[0])[:1] for each in alike]
    edits = tuple(dict.fromkeys(_wrap(read) for reads in nearest for read in reads))
    yield Candidate(edits, "Clone the tensor wherever it is saved.", reason, rebinds=True)


def clone_result(context: RepairContext) -> Iterator[Candidate]:
    """Clone a saved result where it is made, which keeps every alias that the program has."""
    violation = context.diagnosis and context.diagnosis.violations[0]
    if not violation or not violation.node or not violation.write:
        return
    if not context.hazard.saved_result:
        return
    writing = {frame for frame, _ in stack_entries(violation.write.point)}
    saving = set(stack_entries(violation.node.point))
    reads = _reads(context, violation, violation.node.point.time, violation.write.point.time)
    reads = [r for r in reversed(reads) if (r.point.frame.host, r.point.node) in saving]
    reads.sort(key=lambda read: read.point.frame.host not in writing)
    for read in filter(_is_operand, reads):
        code = quote(read.point.frame.source, read.point.node)
        reason = "The backward pass keeps the original, and the program goes on with the copy."
        yield Candidate((_wrap(read),), f"Clone the result of {code}.", reason, rebinds=True)


def index_instead_of_iterating(context: RepairContext) -> Iterator[Candidate]:
    """Iteration gives views that may not be written; indexing gives the same ones, writable."""
    violation = context.diagnosis and context.diagnosis.violations[0]
    if not violation or violation.operation != "iteration" or violation.origin is None:
        return
    source = violation.origin.frame.source
    loop = source.statement(violation.origin.node)
    if not isinstance(loop, ast.For):
        return
    taken = {getattr(node, "id", "") for node in ast.walk(source.function(loop) or source.tree)}
    index = next((name for name in ("i", "index", "position") if name not in taken), "row_index")
    for row, rows in _loop_bindings(loop.target, loop.iter):
        name = source.segment(rows)
        edits = (
            replace(source, row, index),
            replace(source, rows, f"range(len({name}))"),
            statements.insert_before(source, loop.body[0], f"{row.id} = {name}[{index}]"),
        )
        reason = "The same parts are written, through views that autograd can follow."
        yield Candidate(
            edits, f"Index `{name}` instead of iterating over it.", reason, rebinds=True
        )


def _loop_bindings(target: ast.expr, iterable: ast.expr) -> Iterator[tuple[ast.Name, ast.expr]]:
    """Each loop variable with what it runs over, through `zip` and `enumerate`."""
    if isinstance(target, ast.Name) and isinstance(iterable, ast.Name | ast.Attribute):
        yield target, iterable
    elif isinstance(target, ast.Tuple) and isinstance(iterable, ast.Call):
        skipped = {"zip": 0, "enumerate": 1}.get(getattr(iterable.func, "id", ""))
        if skipped is not None:
            for inner, source in zip(target.elts[skipped:], iterable.args, strict=False):
                yield from _loop_bindings(inner, source)
