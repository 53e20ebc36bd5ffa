"""A total or list that is only logged keeps every step's graph in memory."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from autofix.analysis.hazards import Hazard
from autofix.analysis.observation import Observation, leaves_behind
from autofix.analysis.stacks import StackEntry, route, stack_entries
from autofix.domain.autograd import Action
from autofix.domain.cuts import CutKind
from autofix.domain.graph import Node, consumers_first
from autofix.domain.journal import Kept
from autofix.domain.trace import tensors_in
from autofix.domain.values import ProgramPoint, Seq
from autofix.index.bindings import statements_binding
from autofix.index.sites import names_in
from autofix.libraries.pytorch.unseen import METHOD_CALL, MODULE_CALL, UNSEEN_CALL
from autofix.repair.candidates import Candidate, RepairContext, call_on, retraining
from autofix.rewrite.edits import replace
from autofix.rule import Explanation, Rule
from autofix.syntax.source import Source

PAGE = """\
## The bug

A loss is added to a running total, or put in a list, with its graph still attached.

```python
loss.backward()
optimizer.step()
total += loss  # total now holds this step's graph, and all the earlier ones
```

## Why

A tensor keeps alive the graph that computed it. A backward pass frees the graph's activations, so
in training the leak is some kilobytes a step. In validation, or with `retain_graph=True`, all the
activations stay in memory too. `eval()` does not turn the graph off.

A total that is backpropagated, and a variable that keeps only the latest loss, are left alone.

## The repair

Write `total += loss.detach()`. Unlike `.item()`, that gives a tensor, so a later `torch.stack`
still works. If the value may be a plain number, the fix uses `float(...)`. In validation,
`torch.no_grad()` around the loop saves more still.

## When the repair is unsafe

Always, because code that autofix cannot see may call `backward` on the total. If none does, the
training stays the same.
"""


class GraphLeak(Rule):
    name = "graph-leak"
    summary = "A total or list that is only logged keeps every step's graph in memory."
    page = PAGE
    warns = True

    def detect(self, run: Observation) -> Iterator[Hazard]:
        latest: dict[object, Kept] = {}
        judged, leaking = set(), set[object]()
        for kept in run.machine.journal.kept if run.passes else ():
            place = route(kept.point)
            before, latest[place, kept.container] = latest.get((place, kept.container)), kept
            if before is None or place in judged or not _has_grown(before, kept):
                continue
            if not (start := _round_start(before, kept)):
                continue
            judged.add(place)
            form = _leak(run, before, kept, start)
            if form and leaking.isdisjoint(
                route(node.point) for node in consumers_first(kept.nodes, start[1])
            ):
                leaking.update([] if kept.container else [route(kept.nodes[0].point)])
                yield from run.hazard(
                    self.name,
                    _caller_of_meter(kept),
                    form=form,
                    backward=_nearest_pass(run, kept) if form != "unused" else None,
                    rests_on_callers=form == "unused",
                )

    def explain(self, hazard: Hazard) -> Explanation:
        cost = {
            "freed": "The graphs pile up for as long as this value lives.",
            "retained": "As the backward pass retains the graph, that includes every activation.",
            "unused": "No backward pass frees it, so that includes every activation.",
        }[hazard.form]
        return Explanation(
            "this keeps every iteration's graph in memory, though none is needed again",
            f"A tensor keeps its graph alive. {cost}",
            None,
            advice="Keep `.detach()` or `.item()` of it.",
            here="memory grows here",
            backward="each iteration has its own backward pass",
        )

    def repairs(self, context: RepairContext) -> Iterator[Candidate]:
        match context.locate(context.hazard.blame):
            case _, ast.AugAssign(value=added) | ast.Assign(value=ast.BinOp(right=added)):
                parts = [added]
            case _, ast.Call(_, given, named):
                parts = [*given, *(each.value for each in named)]
            case _:
                return
        kept = dict.fromkeys(e for part in parts for e in context.evidence.with_graph(part))
        edits, code = call_on("detach()", kept)
        summary = f"Detach {code}."
        if any(_may_be_number(*each) for each in kept):
            edits = tuple(replace(s, node, f"float({s.segment(node)})") for s, node in kept)
            summary = f"Keep {code} as a number."
        yield retraining(
            edits,
            summary,
            "The stored value loses its graph, so no later code can backpropagate through it.",
        )


def _may_be_number(source: Source, node: ast.expr) -> bool:
    """Whether a branch decides between a tensor and a plain number, which has no `detach`."""
    if not isinstance(node, ast.Name):
        return False
    scope = list(ast.walk(source.function(node) or source.tree))
    bindings = [
        each
        for each in scope
        if isinstance(each, (ast.Assign, ast.AugAssign)) and statements_binding([each], node.id)
    ]
    values = [arm for each in bindings for arm in _arms(each.value)]
    branches = (set(ast.walk(each)) for each in scope if isinstance(each, ast.If))
    is_branched = len(values) > len(bindings) or any(
        node not in inside and not inside.isdisjoint(bindings) for inside in branches
    )
    return is_branched and any(
        isinstance(each, ast.Constant) and isinstance(each.value, (int, float)) for each in values
    )


def _arms(value: ast.expr) -> list[ast.expr]:
    return [*_arms(value.body), *_arms(value.orelse)] if isinstance(value, ast.IfExp) else [value]


def _has_grown(before: Kept, kept: Kept) -> bool:
    if kept.container is not None:
        return kept.container.limit is None and kept.length > before.length
    return any(parent is before.nodes[0] for parent, _ in kept.nodes[0].edges)


def _round_start(before: Kept, kept: Kept) -> tuple[int, int] | None:
    """When each one's round began, in the outermost loop that has gone on between them."""
    pairs = zip(before.iterations, kept.iterations, strict=False)
    return next((pair for pair in pairs if pair[0] != pair[1]), None)


def _leak(run: Observation, before: Kept, kept: Kept, starts: tuple[int, int]) -> str:
    """The form, if the two rounds have graphs of their own and nothing backpropagates both."""
    graphs = [
        {node for node in consumers_first(each.nodes, since) if node.holds_buffers}
        for each, since in zip((before, kept), starts, strict=True)
    ]
    backwards = run.machine.autograd.backwards
    first, second = ([b for b in backwards if not graph.isdisjoint(b.visited)] for graph in graphs)
    if not all(graphs) or not set(first).isdisjoint(second):
        return ""
    is_same_network = leaves_behind(graphs[0]) == leaves_behind(graphs[1])
    if first and second:
        if not _leads_to({node for each in second for node in each.visited}, kept):
            return ""
        # Once a step has followed, a backward pass from the total could only raise.
        steps = [each.point.time for each in run.updates if each.action is Action.STEP]
        is_stepped = any(first[-1].point.time < time < starts[1] for time in steps)
        is_freed = any(node.freed_by for node in graphs[0])
        is_own = kept.container is None and any(kept.nodes[0] in each.visited for each in second)
        # A loop over several networks is one round of the training, and so is bounded.
        is_repeat = (
            first[-1].gradients.keys() == second[-1].gradients.keys() and first[-1] in run.passes
        )
        return (
            "" if is_own or not (is_stepped and is_repeat) else "freed" if is_freed else "retained"
        )
    return (
        "unused"
        if not (first or second)
        and is_same_network
        and _only_evaluates(run, kept, graphs[1], starts[1])
        else ""
    )


def _leads_to(visited: set[Node], kept: Kept) -> bool:
    """By operations that are known: a function out of sight may return plain numbers."""
    pending, seen = list(kept.nodes), set(kept.nodes)
    for node in pending:
        if node in visited:
            return True
        if node.operation not in (MODULE_CALL, METHOD_CALL, UNSEEN_CALL):
            new = {parent for parent, _ in node.edges} - seen
            pending += new
            seen |= new
    return False


def _only_evaluates(run: Observation, kept: Kept, graph: set[Node], start: int) -> bool:
    """In evaluation mode, by a whole forward pass, in code that never backpropagates."""
    if not kept.is_evaluating or run.was_cut_short or not run.is_closed:
        return False
    inputs = [parent for node in graph for parent, _ in node.edges if parent.point.time < start]
    if any(node.whole for node in kept.nodes):
        return False  # one of an unseen call's results, which may be an index
    if not inputs or any(each.holds_buffers for each in consumers_first(inputs)):
        return False
    entered = run.machine.autograd.cuts.entered
    if any(
        cut.kind is CutKind.VOLATILE
        for node in consumers_first(graph)
        for cut in entered.get(node, ())
    ):
        return False  # that flag is the cause
    scopes = {frame.definition for frame, _ in stack_entries(kept.point)}
    unrun = run.unrun(
        ("backward", "grad", "no_grad", "set_grad_enabled", "requires_grad"), kept.point
    )
    return not any(source.function(node) in scopes for source, node in unrun)


def _nearest_pass(run: Observation, kept: Kept) -> ProgramPoint:
    return min(
        (each.point for each in run.passes), key=lambda each: abs(each.time - kept.point.time)
    )


def _caller_of_meter(kept: Kept) -> ProgramPoint | StackEntry:
    """A helper that is handed the value is given plain numbers too, so its caller is to blame."""
    entries = stack_entries(kept.point)
    while len(entries) > 1 and (function := entries[-1][0].definition):
        frame = entries[-1][0]
        given = [each.arg for each in ast.walk(function.args) if isinstance(each, ast.arg)]
        values = Seq([frame.variables[name] for name in given if name in frame.variables])
        handed = [node for each in tensors_in(values) if (node := each.node) and not node.leaf]
        is_recent = any(node.point.time > kept.iterations[0] for node in handed)
        if not is_recent or ".backward" in names_in(frame.source, function):
            break
        entries.pop()
    return entries[-1] if entries else kept.point


RULE = GraphLeak()
