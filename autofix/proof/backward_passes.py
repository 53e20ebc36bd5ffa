"""Arguments for edits that change where gradients flow."""

from __future__ import annotations

import ast
from collections import Counter
from collections.abc import Iterator
from itertools import pairwise

from autofix.analysis.runs import Run
from autofix.domain.graph import Node, addends
from autofix.domain.tensors import Tensor
from autofix.domain.values import Function
from autofix.index.mentions import Mention, imported_name, last_name
from autofix.index.scopes import own_nodes, parameters, scope_of
from autofix.model.hazards import HazardKind
from autofix.model.locations import Line
from autofix.proof.callees import Callees
from autofix.proof.changes import Difference, EditKind
from autofix.proof.closed_world import ClosedWorld, custom_backward_doubts, ranks_doubts
from autofix.proof.conversions import conversion_doubts
from autofix.proof.doubts import Doubts, code_at
from autofix.proof.flow import copy_report
from autofix.proof.receivers import receiver_doubts
from autofix.proof.sight import Sight
from autofix.syntax.source import Source

_CHECKPOINTS = ("checkpoint", "checkpoint_sequential", "gradient_checkpointing")
_CHECKPOINTS_ON = ("gradient_checkpointing_enable", "activation_checkpointing_enable")


def retain_graph(callees: Callees, change: Difference) -> Doubts:
    """Freeing nothing is what the reference does, so only what counts passes can tell."""
    sight = callees.sight
    yield from ranks_doubts(sight)
    yield from custom_backward_doubts(sight)
    for source, node in _compilers(sight):
        yield f"under {code_at(source, node)}, a backward pass may refuse to keep its graph"
    call = change.new[0]
    assert isinstance(call, ast.Call)
    if last_name(call) not in ("backward", "manual_backward", "grad"):
        yield f"it is not known what {code_at(change.after, call)} does with the argument"
    yield from ClosedWorld(sight, change, _until_next_pass(sight, call)).window_doubts()
    records = [
        *sight.trial.analysis.records,
        *(each.before.record for each in sight.coverage.pairs),
    ]
    hazards = (each for record in records for each in record.hazards)
    for other in hazards:
        if other.kind is HazardKind.OVERWRITTEN and other.backward == sight.hazard.backward:
            yield f"on some paths, {other.blame.path}:{other.blame.line} spoils the kept graph"


def _compilers(sight: Sight) -> list[Mention]:
    found = sight.library_mentions("compile", "torch_compile", "dynamo_backend")
    return [each for each in found if (imported_name(*each) or "torch").startswith("torch")]


def cannot_repeat(sight: Sight, one: Run) -> bool:
    """Whether the run keeps a graph that torch would not let it, or that has lost a part."""
    passes = one.machine.autograd.backwards
    visits = Counter(node for each in passes for node in each.visited)
    if any(count > 1 and _uses_up_context(node) for node, count in visits.items()):
        return True
    # A compiled backward that has once run without the flag has donated its buffers for good.
    has_donated = bool(passes) and not passes[0].retains and bool(one.machine.globals.compiled)
    return has_donated and bool(_compilers(sight))


def _uses_up_context(node: Node) -> bool:
    """As in `del ctx.mask` or `ctx.mask = None`, in a custom Function's `backward`."""
    if not isinstance(method := node.backward_method, Function):
        return False
    context = [each.arg for each in parameters(method.node)[:1]]
    uses = [
        each
        for each in ast.walk(method.node)
        if isinstance(each, ast.Attribute) and getattr(each.value, "id", None) in context
    ]
    needed = {each.attr for each in uses if isinstance(each.ctx, ast.Load)}
    return any(each.attr in needed and not isinstance(each.ctx, ast.Load) for each in uses)


def released_graph(callees: Callees, change: Difference) -> Doubts:
    """Freeing a graph changes no value. It only fails a later pass, which the runs must meet."""
    sight = callees.sight
    stands_for_last = any(each.kind is EditKind.DROPPED_PASS for each in sight.trial.differences)
    if not (sight.is_whole_program or stands_for_last):
        yield "a caller out of sight may backpropagate through the graph again"
    yield from ClosedWorld(sight, change).doubts()


def other_gradients(callees: Callees, change: Difference) -> Doubts:
    """The runs show that no step uses what is no longer computed, or is now wiped."""
    yield from ClosedWorld(callees.sight, change).doubts()


def _until_next_pass(sight: Sight, call: ast.Call) -> Iterator[ast.stmt]:
    """The statements that run after the call, on the way to the backward pass that follows it."""
    for pair in sight.coverage.pairs:
        for first, second in pairwise(pair.after.machine.autograd.backwards):
            if first.point.node is call or any(node is call for _, node in first.point.stack()):
                later = dict(second.point.user_stack())
                for frame, node in first.point.user_stack():
                    if later.get(frame) is not node:
                        end = later[frame].lineno if frame in later else None
                        yield from _between(frame.source, node, node.lineno, end)
                for frame, node in later.items() - dict(first.point.user_stack()).items():
                    if frame not in dict(first.point.user_stack()):
                        yield from _between(frame.source, node, 0, node.lineno)


def _between(source: Source, node: ast.AST, start: int, end: int | None) -> Iterator[ast.stmt]:
    if node in source.parents:
        for each in own_nodes(scope_of(source, node)):
            if isinstance(each, ast.stmt) and start < each.lineno < (end or each.lineno + 1):
                yield each


def inputs(callees: Callees, change: Difference) -> Doubts:
    for source, node in callees.sight.mentions(*_CHECKPOINTS, *_CHECKPOINTS_ON):
        is_torchs = (imported_name(source, node) or "").startswith("torch.utils.checkpoint")
        if is_torchs or last_name(node) not in ("checkpoint", ""):
            yield f"`inputs=` fails under reentrant checkpoints, as in {code_at(source, node)}"
    yield from ClosedWorld(callees.sight, change).doubts()


def detach(callees: Callees, change: Difference) -> Doubts:
    sight, call, source = callees.sight, change.new[0], change.after
    assert isinstance(call, ast.Call)
    first = (
        call.func.value
        if last_name(call) == "cpu" and isinstance(call.func, ast.Attribute)
        else call
    )
    assert isinstance(first, ast.Call) and isinstance(first.func, ast.Attribute)
    if _is_converted(source, call):  # only a tensor has `.numpy()`
        yield from conversion_doubts(sight, source, call)
        return
    yield from receiver_doubts(callees, source, first, copy_report(callees, source, first))
    seen = sight.coverage.values.get(first.func.value, ())
    is_norm = bool(seen) and all(isinstance(each, Tensor) and each.norm_point for each in seen)
    if is_norm:
        return  # it has no graph
    yield from (
        conversion_doubts(sight, source, call) if sight.hazard.kind is HazardKind.TO_NUMPY else ()
    )
    if _is_given_to_numpy(source, call):
        return
    yield from ClosedWorld(sight, change).doubts()
    for pair in sight.coverage.pairs:
        for path, line in sorted(_loss_terms(pair.before) - _loss_terms(pair.after)):
            yield f"the loss term at {path}:{line} would be left with no effect"


def reached_parameters(one: Run, *, outside_forward: bool = False) -> set[tuple[Line, ...]]:
    """The calls of `Parameter` whose results a backward pass reaches, each by its stack."""
    found = set()
    for node in {node for each in one.machine.autograd.backwards for node in each.visited}:
        if outside_forward and any(frame.name == "forward" for frame, _ in node.point.stack()):
            continue
        for parent, _ in node.edges:
            made = parent.point.user_stack() if parent.leaf else []
            if made and last_name(made[-1][1]) == "Parameter":
                found.add(tuple((f.source.path, f.source.origin(n.lineno)) for f, n in made))
    return found


def _is_converted(source: Source, call: ast.Call) -> bool:
    node: ast.AST = call
    while isinstance(method := source.parents[node], ast.Attribute) and method.attr == "cpu":
        node = source.parents[method]
    return getattr(method, "attr", "") == "numpy"


def _is_given_to_numpy(source: Source, call: ast.Call) -> bool:
    user = source.parents[call]
    return isinstance(user, ast.Call) and (imported_name(source, user.func) or "").startswith(
        "numpy."
    )


def _loss_terms(one: Run) -> set[Line]:
    """Where the scalars are made that a loss is the sum of."""
    roots = [root for each in one.machine.autograd.backwards for root in each.roots]
    return {
        (frame.source.path, frame.source.origin(node.lineno))
        for root in roots
        for term in addends(root)
        for frame, node in term.point.user_stack()[-1:]
    }
