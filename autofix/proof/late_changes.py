"""Ways in which training can change after the few iterations that a run has."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from autofix.analysis.stacks import route
from autofix.domain.assumptions import Gap
from autofix.domain.autograd import Action
from autofix.domain.reach import reachable
from autofix.domain.storage import Role
from autofix.domain.tensors import Tensor
from autofix.domain.values import Bound, Dict, Function, ProgramPoint, Seq, Value
from autofix.index.mentions import last_name
from autofix.index.scopes import Scope, own_nodes, parameters, scope_of
from autofix.libraries.pytorch.optim import state_of
from autofix.proof.callees import members_of
from autofix.proof.coverage import Branching, Coverage, trace_of
from autofix.proof.doubts import Doubts, code_at, code_of
from autofix.proof.sight import Sight, called_as
from autofix.proof.stores import assignments
from autofix.syntax.source import Source

_SWITCHES = ("requires_grad", "requires_grad_", "set_grad_enabled", "set_to_none")


def late_change_doubts(sight: Sight) -> Doubts:
    yield from _idle_optimizers(sight.coverage)
    yield from switch_doubts(sight)
    yield from _rare_zeroing(sight.coverage)


def switch_doubts(sight: Sight) -> Doubts:
    """Other parameters may come to train."""
    yield from _computed_flags(sight)
    yield from _unpicked_members(sight.coverage)
    for each in sight.coverage.assumptions(Gap.SHORT_SAMPLE):
        yield f"{code_of(each.point)} has later rounds or members that were not followed"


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


def _computed_flags(sight: Sight) -> Doubts:
    """As in `p.requires_grad = epoch > 5`, which no `if` shows."""
    in_training = set[ast.AST]()
    for pair in sight.coverage.pairs:
        passes = {
            n for each in pair.after.machine.autograd.backwards for _, n in each.point.stack()
        }
        nodes = [node for node, _ in trace_of(pair.after).values]
        in_training.update(nodes[next((n for n, each in enumerate(nodes) if each in passes), 0) :])
    for source, node in sight.mentions(*_SWITCHES):
        user = node if isinstance(node, ast.keyword) else source.parents[node]
        if isinstance(user, ast.Call):
            given = user.args
        else:
            given = [user.value] if isinstance(user, (ast.Assign, ast.keyword)) else []
        for flag in given:
            if flag is not node and flag in in_training and not _is_literal(sight, source, flag):
                yield f"{code_at(source, source.statement(node))} may switch gradients later on"


def _is_literal(sight: Sight, source: Source, flag: ast.expr) -> bool:
    """Or a parameter, for which each call gives a literal."""
    function = scope_of(source, flag)
    if isinstance(flag, ast.Constant):
        return True
    if not isinstance(function, ast.FunctionDef) or any(assignments(sight, source, flag)):
        return False
    names = [each.arg for each in parameters(function) if each.arg != "self"]
    if last_name(flag) not in names or not isinstance(flag, ast.Name):
        return False
    for home, node in sight.mentions(function.name):
        if call := called_as(home, node):
            given = dict(zip(names, call.args, strict=False)) | {
                k.arg or "": k.value for k in call.keywords
            }
            if not isinstance(given.get(flag.id, ast.Constant(None)), ast.Constant):
                return False
    return True


def _unpicked_members(coverage: Coverage) -> Doubts:
    """As in `stages[epoch // 5]`, whose later members no run picks."""
    for scope, source in coverage.scopes.items():
        for node in own_nodes(scope):
            match node:
                case ast.Call(ast.Name("getattr"), [_, key, *_]) if not isinstance(
                    key, ast.Constant
                ):
                    got = coverage.values.get(node, ())
                    if any(isinstance(each, (Function, Bound)) or state_of(each) for each in got):
                        yield f"{code_at(source, node)} may pick something else later on"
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
            if isinstance(outer, ast.While):
                yield outer.test, True
            if isinstance(outer, ast.For) and _may_shrink(outer.iter):
                yield outer.iter, True
            if isinstance(outer, Scope):
                break
            if isinstance(outer, ast.stmt):
                siblings = source.block(outer)
                for earlier in siblings[: siblings.index(outer)]:
                    yield from ((each.test, None) for each in _jumps_in(earlier))
            inner = outer


def _may_shrink(iterable: ast.expr) -> bool:
    """As against a fixed list of optimizers, or a count of one."""
    if isinstance(iterable, ast.Call) and last_name(iterable) == "range":
        return not all(isinstance(n, ast.Constant) or last_name(n) == "len" for n in iterable.args)
    if isinstance(iterable, ast.Call) and last_name(iterable) in ("enumerate", "zip"):
        return any(map(_may_shrink, iterable.args))
    if isinstance(iterable, ast.Call):
        return last_name(iterable) not in ("values", "items", "parameters", "optimizers")
    return not isinstance(iterable, (ast.Name, ast.Attribute, ast.Constant, ast.List, ast.Tuple))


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
