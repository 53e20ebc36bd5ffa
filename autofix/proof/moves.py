"""The argument for statements that trade places."""

from __future__ import annotations

import ast
from collections import Counter
from itertools import combinations

from autofix.analysis.runs import Run
from autofix.analysis.stacks import route
from autofix.domain.autograd import Action
from autofix.domain.storage import possible_aliases
from autofix.domain.tensors import Tensor
from autofix.domain.values import Dict, ProgramPoint, Seq
from autofix.libraries.pytorch.optim import state_of
from autofix.model.hazards import WriteKind
from autofix.proof.callees import Callees
from autofix.proof.changes import Difference
from autofix.proof.closed_world import ClosedWorld
from autofix.proof.coverage import trace_of
from autofix.proof.doubts import Doubts, code_at, code_of
from autofix.syntax.source import Source


def move(callees: Callees, change: Difference) -> Doubts:
    yield from _jump_doubts(change)
    yield from _crossing_doubts(change)
    yield from ClosedWorld(callees.sight, change, change.new).doubts()
    moved = {node for statement in change.new for node in ast.walk(statement)}
    for pair in callees.sight.coverage.pairs:
        yield from _maybe_shared_reads(pair.after, moved)
        if _uses_of_state(pair.before) != _uses_of_state(pair.after):
            yield "a step trades places with a use of an optimizer's `state`"
    if any(
        _final_values(pair.before) - _final_values(pair.after)
        for pair in callees.sight.coverage.pairs
    ):
        yield "some value comes out differently, though no run goes on to use it"


def _maybe_shared_reads(one: Run, moved: set[ast.AST]) -> Doubts:
    """What a run took for a copy sees a moved write in the real program, if it is an alias."""

    def is_moved(point: ProgramPoint) -> bool:
        return any(node in moved for _, node in point.stack())

    for read in trace_of(one).reads:
        if read.storage is not None and read.storage.maybe_shares and is_moved(read.point):
            others = possible_aliases(read.storage) - {read.storage}
            if any(is_moved(write.point) for each in others for write in each.writes):
                yield f"{code_of(read.point)} may share the memory that a moved statement writes"


def _uses_of_state(one: Run) -> list[Counter[object]]:
    """For each use of an optimizer's `state`, which no run models, the steps that precede it."""
    trace, autograd = trace_of(one), one.machine.autograd
    owners = {node for node, value in trace.values if state_of(value)}
    steps = [each.point for each in autograd.events if each.action is Action.STEP]
    return [
        Counter(route(step) for step in steps if step.time < read.point.time)
        for read in trace.reads
        if isinstance(node := read.point.node, ast.Attribute)
        if node.attr == "state" and node.value in owners
    ]


def _final_values(one: Run) -> set[int]:
    """Of all that was computed, whether or not it reached a gradient or the output."""
    seen = {value for _, value in trace_of(one).values if isinstance(value, (Seq, Dict, Tensor))}
    return {each.term() for each in seen}


def _jump_doubts(change: Difference) -> Doubts:
    for statement in change.new:
        for node in ast.walk(statement):
            if isinstance(node, (ast.Return, ast.Yield, ast.YieldFrom, ast.Break, ast.Continue)):
                loops = [
                    n for n in change.after.ancestors(node) if isinstance(n, (ast.For, ast.While))
                ]
                is_inner = isinstance(node, (ast.Break, ast.Continue)) and loops[0] in ast.walk(
                    statement
                )
                if not is_inner:
                    yield f"{code_at(change.after, node)} may leave between the moved statements"


def _crossing_doubts(change: Difference) -> Doubts:
    """On no branch may a statement pass another that sets what it uses."""
    was_at = {change.before.origin(getattr(s, "lineno", 0)): n for n, s in enumerate(change.old)}
    order = [was_at.get(change.after.origin(getattr(each, "lineno", 0)), -1) for each in change.new]
    for (one, first), (other, second) in combinations(zip(change.new, order, strict=True), 2):
        for setter, user in ((one, other), (other, one)) if first > second else ():
            used = {_path(each) for each in ast.walk(user) if _is_whole_path(change.after, each)}
            for node in ast.walk(setter):
                is_set = isinstance(getattr(node, "ctx", None), (ast.Store, ast.Del))
                path = _path(node)
                if is_set and path and any(p[: len(path)] == path[: len(p)] for p in used if p):
                    yield f"{code_at(change.after, user)} passes {code_at(change.after, node)}"


def _is_whole_path(source: Source, node: ast.AST) -> bool:
    parent = source.parents.get(node)
    is_inner = isinstance(parent, (ast.Attribute, ast.Subscript)) and parent.value is node
    is_looped = any(
        isinstance(each, (ast.ListComp, ast.GeneratorExp)) for each in source.ancestors(node)
    )
    is_own = is_looped and isinstance(getattr(node, "ctx", None), ast.Store)
    return (
        isinstance(node, (ast.Name, ast.Attribute, ast.Subscript)) and not is_inner and not is_own
    )


def _path(node: ast.AST) -> tuple[object, ...]:
    """`a.b["c"]` as its parts, up to the first index that is computed."""
    parts: list[object] = []
    while isinstance(node, (ast.Attribute, ast.Subscript)):
        if isinstance(node, ast.Attribute):
            parts.append(node.attr)
        else:
            parts = [*parts, node.slice.value] if isinstance(node.slice, ast.Constant) else []
        node = node.value
    return (node.id, *reversed(parts)) if isinstance(node, ast.Name) else ()


def idles_a_write(one: Run, change: Difference) -> bool:
    """A write that no forward pass sees before the next was most likely meant to be seen."""
    moved = {node for statement in change.new for node in ast.walk(statement)}
    backwards = one.machine.autograd.backwards
    forwards = [node.point.time for each in backwards for node in each.visited if not node.leaf]
    for write, target in trace_of(one).writes:
        route = [node for _, node in write.point.stack()]
        if moved.isdisjoint(route):
            continue
        later = [
            each
            for each in target.storage.writes
            if each.point.time > write.point.time and each.kind is not WriteKind.STEP
            if moved.isdisjoint(node for _, node in each.point.stack())
        ]
        if later and not any(write.point.time < t < later[0].point.time for t in forwards):
            return True
    return False
