"""Arguments for edits that give an operation a tensor of its own."""

from __future__ import annotations

import ast

from autofix.domain.assumptions import Gap
from autofix.domain.storage import Role, Storage, possible_aliases
from autofix.index.mentions import imported_name, last_name
from autofix.index.scopes import own_nodes, scope_of
from autofix.libraries import op_traits
from autofix.model.hazards import HazardKind
from autofix.proof.callees import Callees
from autofix.proof.changes import Difference
from autofix.proof.coverage import trace_of
from autofix.proof.doubts import Doubts, code_at, code_of
from autofix.proof.dtypes import dtype_doubts, operands_of, operation_name
from autofix.proof.flow import copy_report
from autofix.proof.holdings import Trait
from autofix.proof.ownership import CopyReport
from autofix.proof.receivers import receiver_doubts
from autofix.proof.sight import Sight, called_as
from autofix.syntax.source import Source

_MAY_KEEP = (Gap.UNSEEN_CALL, Gap.NUMPY_ALIAS, Gap.DEPTH_LIMIT, Gap.CONCURRENCY)
_COMPILERS = ("compile", "script", "trace")


def clone(callees: Callees, change: Difference) -> Doubts:
    """No alias is lost if the copy is only read, or if nothing else holds the original."""
    call, source = change.new[0], change.after
    assert isinstance(call, ast.Call) and isinstance(call.func, ast.Attribute)
    report = copy_report(callees, source, call)
    yield from _compiler_doubts(callees.sight, change)
    yield from receiver_doubts(callees, source, call, report)
    if report.users:
        yield from _alias_doubts(callees, change, call.func.value, report)
        if not isinstance(call.func.value, ast.Call):
            yield from _observer_doubts(callees.sight, change)


def out_of_place(callees: Callees, change: Difference) -> Doubts:
    """Nothing else may hold the tensor, and the result has its dtype and its layout."""
    operation, source = change.new[0], change.after
    assert isinstance(operation, (ast.BinOp, ast.Call))
    report = copy_report(callees, source, operation)
    yield from _alias_doubts(callees, change, operands_of(operation)[0], report)
    yield from dtype_doubts(callees, source, operation)
    name = operation_name(operation)
    if name not in op_traits.KEEPS_STRIDES and Trait.STRIDED in report.traits:
        yield f"`{name}` may lay its result out differently in memory"


def _alias_doubts(
    callees: Callees, change: Difference, original: ast.expr, report: CopyReport
) -> Doubts:
    """The copy will be written, and whatever else holds the original will not see that."""
    sight = callees.sight
    yield from _gradient_doubts(sight, change.after, original)
    if _leaf_must_survive(sight, change):
        return
    if report.sharers and callees.unseen_hook:
        yield from copy_report(callees.without_unseen_hook(), change.after, change.new[0]).sharers
        yield f"the hook of {code_at(*callees.unseen_hook)} may keep the tensor"
    yield from report.sharers
    for pair in sight.coverage.pairs:
        copied: dict[Storage, int] = {}
        for read in trace_of(pair.after).reads:
            if read.point.node is original and read.storage is not None:
                copied |= dict.fromkeys(possible_aliases(read.storage), read.point.time)
        for each in pair.after.machine.log.assumptions:
            if each.gap in _MAY_KEEP and any(
                each.point.time < copied.get(s, 0) for s in each.storages
            ):
                yield f"{code_of(each.point)} may keep the tensor's memory"


def _observer_doubts(sight: Sight, change: Difference) -> Doubts:
    """Until it is written, the copy lacks the gradient from earlier uses of the original."""
    source = change.after
    statement = source.statement(change.new[0])
    following = source.following(statement)[:1]
    lines = {source.origin(each.lineno) for each in (statement, *following) if _is_simple(each)}
    if any(each.path == source.path and each.span[0] in lines for each in sight.hazard.written):
        return
    for home, node in sight.mentions("grad", *op_traits.TENSOR_HOOKS):
        if call := called_as(home, node):
            yield f"{code_at(home, call)} may see the gradient of the copy, not of the original"


def _is_simple(statement: ast.stmt) -> bool:
    return isinstance(statement, (ast.Assign, ast.AugAssign, ast.Expr, ast.Return))


def _leaf_must_survive(sight: Sight, change: Difference) -> bool:
    """Torch refuses to write to a parameter, and the sum that is meant leaves it as it is."""
    hazard = sight.hazard
    if hazard.kind is not HazardKind.LEAF_WRITE or hazard.is_assumed:
        return False
    statement = change.after.statement(change.new[0])
    is_local = all(isinstance(each, ast.Name) for each in getattr(statement, "targets", ()))
    return is_local and any(
        violation.storage is not None
        and (violation.storage.role is Role.PARAMETER or violation.storage in owned)
        for pair in sight.coverage.pairs
        for owned in [
            {leaf.storage for leaf in pair.before.machine.autograd.leaves if leaf.is_owned}
        ]
        for diagnosis in pair.before.diagnoses
        if diagnosis.hazard.key == hazard.key
        for violation in diagnosis.violations
    )


def _gradient_doubts(sight: Sight, source: Source, target: ast.expr) -> Doubts:
    """A leaf's name that is rebound no longer leads to its `.grad`."""
    if sight.hazard.kind is HazardKind.LEAF_WRITE and isinstance(target, ast.Name):
        for node in own_nodes(scope_of(source, target)):
            if last_name(node) == "grad" and last_name(getattr(node, "value", node)) == target.id:
                yield f"{code_at(source, node)} asks the leaf for its gradient"


def _compiler_doubts(sight: Sight, change: Difference) -> Doubts:
    scope, written = scope_of(change.after, change.new[0]), sight.hazard.written
    is_beside_write = any(
        (each.path, each.scope) == (change.after.path, change.after.scope_name(change.new[0]))
        for each in written
    )
    if is_beside_write or isinstance(scope, ast.Module):
        return  # a compiler that sees both keeps them apart
    if any(scope in pair.after.machine.log.compiled_functions for pair in sight.coverage.pairs):
        yield "the function is compiled, and a compiler may drop the clone"
    for source, node in sight.unrun_mentions(_COMPILERS):
        if (imported_name(source, node) or "").startswith(("torch.compile", "torch.jit.")):
            yield f"{code_at(source, node)} may compile the function, and drop the clone"


def indexed_loop(callees: Callees, change: Difference) -> Doubts:
    """A tensor's rows are the same views, whether it is iterated or indexed."""
    old, new = change.old[0], change.new[0]
    assert isinstance(new, ast.For)
    first = new.body[0]
    assert isinstance(first, ast.Assign) and isinstance(first.value, ast.Subscript)
    rows, index = first.value.value, first.value.slice
    if not callees.sight.is_always_tensor(rows):
        yield f"{code_at(change.after, rows)} may be no tensor"
    for node in ast.walk(old):
        if isinstance(getattr(node, "ctx", None), ast.Store) and last_name(node) == last_name(rows):
            yield f"the loop rebinds `{last_name(rows)}`"
    if any(last_name(node) == last_name(index) for node in ast.walk(scope_of(change.before, old))):
        yield f"`{last_name(index)}` is in use"
