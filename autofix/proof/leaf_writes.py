"""The argument for `no_grad` around a write to a leaf: no gradient was meant to pass through it."""

from __future__ import annotations

import ast
import builtins

from autofix.analysis.runs import Run
from autofix.domain.autograd import Violation
from autofix.domain.graph import consumers_first
from autofix.domain.storage import Role
from autofix.domain.values import Bound, Dict, Function, Instance, Seq
from autofix.index.mentions import imported_name, last_name
from autofix.index.scopes import local_names, scope_of
from autofix.index.sites import lists_weights
from autofix.libraries.pytorch.modules import is_module
from autofix.model.hazards import HazardKind
from autofix.proof.callees import Callees
from autofix.proof.changes import Difference
from autofix.proof.coverage import trace_of
from autofix.proof.doubts import Doubts, code_at
from autofix.proof.sight import Sight
from autofix.proof.stores import assignments, is_from_torch
from autofix.syntax.source import Source

_MAKES_LEAF = ("requires_grad", "requires_grad_", "Parameter", "Variable")
_ABOUT_LEAF = ("grad", "shape", "size", "numel", "dim", "requires_grad")


def no_grad(callees: Callees, change: Difference) -> Doubts:
    coverage = callees.sight.coverage
    if callees.sight.hazard.kind is not HazardKind.LEAF_WRITE:
        yield "a module may compute otherwise when gradients are off"
    for statement in (each for wrapped in change.old for each in _writes_of(wrapped)):
        code, inside = code_at(change.before, statement), set(ast.walk(statement))
        if not _is_bare_write(statement):
            yield f"{code} does more than write"
        yield from (
            f"{code_at(change.before, each)} was not run" for each in coverage.unrun([statement])
        )
        yield from _callee_doubts(callees, change.before, statement)
        refused = [
            (pair.before, each)
            for pair in coverage.pairs
            for each in pair.before.machine.autograd.violations
            if each.kind is HazardKind.LEAF_WRITE and each.point.node in inside
        ]
        if not refused:
            yield f"no run showed {code} to write to a leaf"
        for pair in coverage.pairs:
            for write, target in trace_of(pair.before).writes:
                is_refused = any(each.write is write for _, each in refused)
                if (
                    write.point.node in inside
                    and not is_refused
                    and target.node
                    and not target.history.leaf
                ):
                    yield f"{code} also writes to a tensor that is no leaf"
        for one, violation in refused:
            yield from _write_doubts(one, violation, code, inside)
            yield from _later_read_doubts(callees.sight, one, violation)
        yield from _second_name_doubts(change.before, statement)
        yield from _stored_name_doubts(callees.sight, change.before, statement)
        yield from _owner_doubts(callees.sight, change.before, statement)
        item = getattr(statement, "target", None)
        holders = coverage.values.get(item.value, ()) if isinstance(item, ast.Subscript) else ()
        if any(isinstance(each, (Seq, Dict)) for each in holders):
            yield f"{code} may be meant to put a new value in its container"
    for source, node in callees.sight.library_mentions("functional_call"):
        yield f"{code_at(source, node)} may be meant to get new weights, while the old ones stay"


def _writes_of(statement: ast.AST) -> list[ast.AST]:
    """A module lists the same parameters whether gradients are on or off."""
    if isinstance(statement, ast.For) and lists_weights(statement.iter):
        return [*statement.body, *statement.orelse]
    return [statement]


def _second_name_doubts(source: Source, statement: ast.AST) -> Doubts:
    """`w = net.weight; w -= step` may mean a value of its own, if `w` is then used."""
    root, scope = _written_root(statement), scope_of(source, statement)
    if not isinstance(root, ast.Name) or root.id not in local_names(source, scope):
        return
    uses = [n for n in ast.walk(scope) if isinstance(n, ast.Name) and n.id == root.id]
    if any(_makes_leaf(source, each) for each in uses):
        return  # the leaf's own name
    for use in uses:
        user = source.statement(use)
        is_written = _is_bare_write(user) and last_name(_written_root(user)) == root.id
        is_later = user.lineno > root.lineno and isinstance(use.ctx, ast.Load)
        if (
            is_later
            and not is_written
            and getattr(source.parents[use], "attr", "") not in _ABOUT_LEAF
        ):
            yield f"`{root.id}` is a second name for the leaf, and may mean a new value"


def _later_read_doubts(sight: Sight, one: Run, violation: Violation) -> Doubts:
    """Any function may read the leaf afterwards through a second name, and mean a new value."""
    leaf = next(each for each in one.machine.autograd.leaves if each.storage is violation.storage)
    makers = {node for _, node in leaf.node.point.stack()} if leaf.node else set()
    for read in trace_of(one).reads:
        source, node = read.point.frame.source, read.point.node
        if read.storage is not leaf.storage or read.point.time <= violation.point.time:
            continue
        if source.is_model or node not in source.parents:
            continue
        if not isinstance(node, (ast.Name, ast.Subscript)):
            continue
        root, user = _written_root(node), source.statement(node)
        is_written = _is_bare_write(user) and _written_root(user) is root
        if is_written or getattr(source.parents[node], "attr", "") in _ABOUT_LEAF:
            continue
        values = [each.value for each in assignments(sight, source, root) if each.value]
        is_listed = isinstance(root, ast.Name) and root is not node and not values
        is_made = any(_is_new_leaf(each) or makers.intersection(ast.walk(each)) for each in values)
        if isinstance(root, ast.Name) and (is_listed or (values and not is_made)):
            yield f"{code_at(source, node)} is a second name for the leaf, and may mean a new value"


def _stored_name_doubts(sight: Sight, source: Source, statement: ast.AST) -> Doubts:
    """An attribute or a global outlives the function, so its later uses may be anywhere."""
    root = _written_root(statement)
    if isinstance(root, ast.Name) and root.id in local_names(source, scope_of(source, statement)):
        return
    for home, binding, value in assignments(sight, source, root):
        is_data = any(last_name(each) == "data" for each in getattr(binding, "targets", ()))
        if not (_is_new_leaf(value) or is_from_torch(home, value) or is_data):
            yield f"{code_at(home, binding)} may give the leaf a second name"


def _owner_doubts(sight: Sight, source: Source, statement: ast.AST) -> Doubts:
    root, scope = _written_root(statement), scope_of(source, statement)
    if isinstance(root, ast.Attribute):
        owners = sight.coverage.values.get(root.value, ())
        is_self = last_name(root.value) == "self"
        if not is_self and any(
            isinstance(each, Instance) and not is_module(each) for each in owners
        ):
            yield f"{code_at(source, root)} may be a second name for the leaf"
    elif isinstance(root, ast.Name) and not isinstance(scope, ast.Module):
        spelt = {last_name(each) for each in ast.walk(scope)}
        for home, node in sight.unrun_callers(scope) if "parameters" not in spelt else ():
            yield f"{code_at(home, node)} was not run, and may pass a tensor that is no leaf"


def _written_root(node: ast.AST) -> ast.AST:
    """The `w` of `w[0].mul_(2)`. An attribute, as in `self.w`, is a root too."""
    match node:
        case ast.AugAssign(inner) | ast.Assign([inner]) | ast.Expr(inner) | ast.Subscript(inner):
            return _written_root(inner)
        case ast.Call(ast.Attribute(inner)) | ast.Attribute(inner, "T"):
            return _written_root(inner)
    return node


def _makes_leaf(source: Source, name: ast.Name) -> bool:
    user = source.parents[name]
    if isinstance(user, ast.Assign) and name in user.targets:
        return _is_new_leaf(user.value)
    return last_name(user) == "requires_grad_" or (
        last_name(user) == "requires_grad" and isinstance(source.parents[user], ast.Assign)
    )


def _is_new_leaf(value: ast.expr | None) -> bool:
    spelt = {last_name(n) or getattr(n, "arg", "") for n in ast.walk(value)} if value else set()
    return not spelt.isdisjoint(_MAKES_LEAF)


def _callee_doubts(callees: Callees, source: Source, statement: ast.AST) -> Doubts:
    """What the statement calls runs with gradients off too."""
    for call in ast.walk(statement):
        for callee in dict.fromkeys(callees.sight.coverage.callees.get(call, ())):
            inner = callee.function if isinstance(callee, Bound) else callee
            if isinstance(inner, Function):
                home, calls = inner.scope.source, ast.walk(inner.node)
                names = (
                    imported_name(home, c.func) or last_name(c)
                    for c in calls
                    if isinstance(c, ast.Call)
                )
                if all(name.startswith("math.") or name in vars(builtins) for name in names):
                    continue
            if isinstance(inner, (Function, Instance)):
                yield f"{code_at(source, call)} would run with gradients off too"


def _is_bare_write(statement: ast.AST) -> bool:
    match statement:
        case ast.AugAssign() | ast.Assign([ast.Subscript()]):
            return True
        case ast.Expr(ast.Call() as call):
            return last_name(call).endswith("_")
    return False


def _write_doubts(one: Run, violation: Violation, code: str, inside: set[ast.AST]) -> Doubts:
    autograd, time = one.machine.autograd, violation.point.time
    leaf = next(each for each in autograd.leaves if each.storage is violation.storage)
    is_weight = leaf.is_owned or leaf.storage.role is Role.PARAMETER
    added = consumers_first(violation.sources)
    others = {node.leaf for node in added if node.leaf not in (None, leaf)}
    # An average of weights has a graph too, but all of it is built by the write's own statement.
    is_blend = is_weight and all(
        node.leaf.storage.role is Role.PARAMETER
        if node.leaf
        else node.point.node in inside or node.operation == "view"
        for node in added
    )
    is_trained = all(any(each in b.used for b in autograd.backwards) for each in others)
    if (others and not (is_blend and is_trained)) or any(n.operation == "grad" for n in added):
        yield f"what {code} adds needs a gradient, and would get none"
    if any(frame.name in ("forward", "__call__") for frame, _ in violation.point.stack()):
        yield f"{code} is part of a forward pass, and may mean a new value"
    is_update = any(b.point.time < time and leaf in b.used for b in autograd.backwards)
    if not is_weight and not is_update:
        yield f"a loss reads what {code} writes, which may mean a new value"
