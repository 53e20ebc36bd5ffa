"""Ways in which training can change after the few iterations that a run has."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from autofix.analysis.locations import route
from autofix.domain.autograd import Action
from autofix.domain.reach import reachable
from autofix.domain.storage import Role
from autofix.domain.tensors import Tensor
from autofix.domain.values import Bound, Dict, Function, ProgramPoint, Seq, Value, likely
from autofix.index.mentions import last_name
from autofix.index.scopes import Scope, own_nodes
from autofix.libraries.pytorch.optim import state_of
from autofix.proof.callees import members_of
from autofix.proof.coverage import Branching, Coverage
from autofix.proof.doubts import Doubts, code_at, code_of
from autofix.proof.sight import Sight
from autofix.proof.stores import assignments
from autofix.syntax.source import Source


def late_change_doubts(sight: Sight) -> Doubts:
    yield from _idle_optimizers(sight.coverage)
    yield from _counted_flags(sight)
    yield from _unpicked_members(sight.coverage)
    yield from _rare_zeroing(sight.coverage)


def _idle_optimizers(coverage: Coverage) -> Doubts:
    """One that waits in a list may get its turn, with no statement of its own to show it."""
    built = [
        each for pair in coverage.pairs for each in pair.after.machine.autograd.optimizers.items()
    ]
    stepped = {route(made) for optimizer, made in built if optimizer.steps}
    seen = (value for values in coverage.values.values() for value in values)
    listed = {
        state_of(each)
        for value in seen
        if isinstance(value, (Seq, Dict))
        for each in members_of(value)
    }
    for optimizer, made in built:
        if optimizer in listed and route(made) not in stepped:
            yield f"no run saw {code_of(made)} take a step"


def _counted_flags(sight: Sight) -> Doubts:
    """As in `p.requires_grad = epoch > 5`, which no `if` shows."""
    for source, node in sight.mentions(
        "requires_grad", "requires_grad_", "set_grad_enabled", "set_to_none"
    ):
        user = node if isinstance(node, ast.keyword) else source.parents[node]
        if isinstance(user, ast.Call):
            given = user.args
        else:
            given = [user.value] if isinstance(user, (ast.Assign, ast.keyword)) else []
        for flag in given:
            if flag is not node and _is_counted(sight, source, flag):
                yield f"{code_at(source, source.statement(node))} may switch gradients later on"


def _is_counted(sight: Sight, source: Source, flag: ast.expr, depth: int = 2) -> bool:
    """Whether it is computed from a number, here or where its variables are set."""
    for node in ast.walk(flag):
        if isinstance(node, (ast.Compare, ast.BinOp)):
            seen = (v for each in ast.walk(node) for v in sight.coverage.values.get(each, ()))
            if any(type(likely(each)) in (int, float) for each in seen):
                return True
        for home, _, value in assignments(sight, source, node) if depth else ():
            if value is not None and _is_counted(sight, home, value, depth - 1):
                return True
    return False


def _unpicked_members(coverage: Coverage) -> Doubts:
    """As in `stages[epoch // 5]`, whose later members no run picks."""
    for scope, source in coverage.scopes.items():
        for node in own_nodes(scope):
            match node:
                case ast.Subscript(table, key, ast.Load()) | ast.Call(
                    ast.Attribute(table, "get"), [key, *_]
                ):
                    if any(isinstance(each, ast.Name) for each in ast.walk(key)):
                        holders = dict.fromkeys(coverage.values.get(table, ()))
                        members = [m for each in holders for m in members_of(each) if _can_train(m)]
                        picked = set(reachable(coverage.values.get(node, ()))) if members else set()
                        if not picked.issuperset(members):
                            yield f"{code_at(source, node)} may pick something else later on"


def _can_train(member: Value) -> bool:
    return isinstance(member, (Function, Bound)) or holds_parameters(member)


def holds_parameters(value: Value) -> bool:
    tensors = (each for each in reachable([value]) if isinstance(each, Tensor))
    return any(each.storage.role is Role.PARAMETER for each in tensors)


def _rare_zeroing(coverage: Coverage) -> Doubts:
    """A run takes a test the same way each time, and would miss gradients that pile up."""
    events = [e for pair in coverage.pairs for e in pair.after.machine.autograd.events]
    passes = [set(_guards(e.point)) for e in events if e.action is Action.BACKWARD]
    for event in events:
        guards = set(_guards(event.point)) if event.action is Action.ZERO else set()
        varying = {each for each in guards if _varies(each[0])}
        if varying and not any(varying <= each for each in passes):
            yield f"{code_of(event.point)} runs only sometimes, so gradients may pile up"


def _guards(point: ProgramPoint) -> Iterator[tuple[ast.expr, bool | None]]:
    """The tests that decide whether the point is reached, each with the arm that it lies in."""
    for frame, node in point.user_stack():
        source, inner = frame.source, None
        for outer in source.ancestors(node):
            if isinstance(outer, Branching) and inner is not outer.test:
                body = outer.body if isinstance(outer.body, list) else [outer.body]
                yield outer.test, inner in body
            if isinstance(outer, Scope):
                break
            if isinstance(outer, ast.stmt):
                siblings = source.block(outer)
                for earlier in siblings[: siblings.index(outer)]:
                    yield from ((each.test, None) for each in _jumps_in(earlier))
            inner = outer


def _jumps_in(statement: ast.stmt) -> Iterator[ast.If]:
    """The `if`s in it that skip what follows it, and come back."""
    if isinstance(statement, ast.If) and any(
        isinstance(each, (ast.Continue, ast.Return)) for each in ast.walk(statement)
    ):
        yield statement


def _varies(test: ast.expr) -> bool:
    """Any test may, but `x is None` holds for a whole run."""
    inner = test.operand if isinstance(test, ast.UnaryOp) else test
    is_identity = isinstance(inner, ast.Compare) and isinstance(inner.ops[0], (ast.Is, ast.IsNot))
    return not is_identity and last_name(getattr(test, "left", test)) != "__name__"
