"""The argument for `no_grad` around a write to a leaf: no gradient was meant to pass through it."""

from __future__ import annotations

import ast

from autofix.analysis.runs import Run
from autofix.domain.autograd import Violation
from autofix.domain.graph import consumers_first
from autofix.domain.storage import Role
from autofix.index.mentions import last_name
from autofix.index.scopes import own_nodes, scope_of
from autofix.model.hazards import HazardKind
from autofix.proof.callees import Callees
from autofix.proof.changes import Difference
from autofix.proof.coverage import trace_of
from autofix.proof.doubts import Doubts, code_at
from autofix.syntax.source import Source


def no_grad(callees: Callees, change: Difference) -> Doubts:
    coverage = callees.sight.coverage
    for statement in change.old:
        code, inside = code_at(change.before, statement), set(ast.walk(statement))
        if not _is_bare_write(statement):
            yield f"{code} does more than write"
        yield from (
            f"{code_at(change.before, each)} was not run" for each in coverage.unrun([statement])
        )
        yield from _second_name_doubts(change.before, statement, change.old)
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


def _second_name_doubts(source: Source, statement: ast.AST, wrapped: tuple[ast.AST, ...]) -> Doubts:
    """`w = net.weight; w -= step` may mean a value of its own, if `w` is then used."""
    if not isinstance(statement, ast.AugAssign) or not isinstance(statement.target, ast.Name):
        return
    name, inside = statement.target.id, {node for each in wrapped for node in ast.walk(each)}
    uses = [n for n in own_nodes(scope_of(source, statement)) if getattr(n, "id", "") == name]
    is_second = any(
        isinstance(assign := source.parents[each], ast.Assign)
        and each in assign.targets
        and isinstance(assign.value, (ast.Name, ast.Attribute, ast.Subscript))
        for each in uses
    )
    for use in uses if is_second else ():
        is_later = use not in inside and getattr(use, "lineno", 0) > statement.lineno
        if is_later and last_name(source.parents[use]) != "grad":
            yield f"`{name}` is a second name for the leaf, and may mean a new value"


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
    if any(frame.name == "forward" for frame, _ in violation.point.stack()):
        yield f"{code} is part of a forward pass, and may mean a new value"
    is_update = any(b.point.time < time and leaf in b.used for b in autograd.backwards)
    if not is_weight and not is_update:
        yield f"a loss reads what {code} writes, which may mean a new value"
