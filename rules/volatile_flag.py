"""`volatile=True` no longer keeps a computation out of the graph."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from itertools import groupby

from autofix.analysis.hazards import Hazard
from autofix.analysis.observation import Observation, parting
from autofix.index.fallbacks import is_version_guarded
from autofix.index.sites import names_in, nodes_in
from autofix.repair.blocks import names
from autofix.repair.candidates import Candidate, RepairContext, edits_of, retraining
from autofix.rewrite import expressions, statements
from autofix.rewrite.edits import Edit
from autofix.rule import Explanation, Rule
from autofix.syntax.source import Source

PAGE = """\
## The bug

Code from before torch 0.4 marks an input so that nothing computed from it is recorded.

```python
following = Variable(following, volatile=True)
target = q_net(following).max(1)[0]
```

## Why

The flag now only prints a warning, and the graph is built. In evaluation that costs the memory of a
training step, or of all of them if the results are kept. In a bootstrap target, the network is also
trained through its own target.

## The repair

Put everything that is computed from that input under `torch.no_grad()`. The block ends where the
code sets `.volatile = False`, if it does.

## The wrong cure

Deleting the flag, or wrapping only its line in `no_grad`, ends the warning, but the graph is still
built.

## When the repair is unsafe

Always, since the program runs today, and gradients that flow now will stop.
"""


class VolatileFlag(Rule):
    name = "volatile-flag"
    summary = "`volatile=True` no longer keeps a computation out of the graph."
    page = PAGE
    warns = True

    def detect(self, run: Observation) -> Iterator[Hazard]:
        for flag in run.machine.autograd.cuts.flags:
            source = flag.point.frame.source
            if flag.met and not source.is_model and not is_version_guarded(source, flag.point.node):
                yield from run.hazard(
                    self.name,
                    flag.point,
                    written=flag.met,
                    related=parting(flag.point, flag.met) or (),
                    rests_on_callers=True,
                )

    def explain(self, hazard: Hazard) -> Explanation:
        return Explanation(
            "`volatile=True` has no effect, so a graph is built for what follows",
            "The graph keeps the activations, and lets gradients flow if the result enters a loss.",
            None,
            advice="Run what is computed from it under `torch.no_grad()`.",
            written="the graph begins here",
        )

    def repairs(self, context: RepairContext) -> Iterator[Candidate]:
        match context.related():
            case [(source, call), (_, use)] | [(source, call as use)] if _is_flagged(call):
                yield retraining(
                    _under_no_grad(source, source.statement(call), use),
                    "Use `torch.no_grad()` in place of the flag.",
                    "No graph is built there, so no gradient flows through it.",
                )


def _is_flagged(node: ast.AST) -> bool:
    flags = (each.value for each in getattr(node, "keywords", ()) if each.arg == "volatile")
    return any(getattr(each, "value", None) is True for each in flags)


def _spread(statement: ast.stmt, flagged: set[str]) -> bool:
    """Whether it computes from a flagged value. If that comes out, what it binds is flagged too."""
    nodes = nodes_in(statement)
    exits = [each for each in nodes if isinstance(each, ast.Attribute) and each.attr in _EXITS]
    reads = [
        each
        for each in nodes
        if _is_flagged(each)
        or (isinstance(getattr(each, "ctx", 0), ast.Load) and ast.unparse(each) in flagged)
        if not any(each is other.value for other in exits)
    ]
    flagged -= names([statement], ast.Store)
    if set(reads) - {part for each in exits for part in nodes_in(each)}:
        flagged |= names([statement], ast.Store)
        for node in nodes:
            match node:
                case ast.Subscript(owner, _, ast.Store()) | ast.Call(
                    ast.Attribute(owner, "append")
                ):
                    flagged.add(ast.unparse(owner))
    return bool(reads)


def _under_no_grad(source: Source, flag: ast.stmt, use: ast.AST) -> tuple[Edit, ...]:
    flagged, chosen, dropped = set[str](), list[ast.stmt](), list[ast.stmt]()
    first = flag
    # A flag in one arm of an `if` reaches the statements after that.
    around_use = set(source.ancestors(use))
    while isinstance(outer := source.parents[first], ast.If) and around_use.isdisjoint(
        source.block(first)
    ):
        first = outer
    block = source.block(first)
    for statement in block[block.index(first) :]:
        match statement:
            case ast.Assign([ast.Attribute(tensor, "volatile")], ast.Constant(False)):
                flagged.discard(ast.unparse(tensor))
                dropped.append(statement)
            case _ if _spread(statement, flagged):
                chosen.append(statement)
    if around_use.isdisjoint(chosen) or any(".backward" in names_in(source, e) for e in chosen):
        return ()
    trains = ".backward" in names_in(source, source.parents[first]) or bool(dropped)
    span = block[block.index(chosen[0]) : block.index(chosen[-1]) + 1]
    runs = [
        list(group) for is_in, group in groupby(span, lambda s: s in chosen or not trains) if is_in
    ]
    name, imports = statements.torch_name(source, "no_grad")
    parts: list[Edit | list[Edit] | None] = [statements.remove(source, each) for each in dropped]
    for group in runs:
        calls = [
            n
            for each in group
            for n in nodes_in(each)
            if isinstance(n, ast.Call) and _is_flagged(n)
        ]
        unflagged = edits_of(
            *(expressions.drop_argument(source, each, "volatile") for each in calls)
        )
        is_only_flag = len(runs) > 1 and len(group) == len(calls)
        parts.append(
            list(unflagged)
            if is_only_flag
            else statements.wrap_in(source, group, f"with {name}():", unflagged)
        )
    return edits_of(*parts, imports)


_EXITS = ("data", "detach", "item", "size", "shape")
"""What these give was never volatile."""
RULE = VolatileFlag()
