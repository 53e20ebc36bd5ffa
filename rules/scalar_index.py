"""`loss.data[0]` indexes a tensor that has no dimension."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from autofix.analysis.hazards import Hazard
from autofix.analysis.observation import Observation
from autofix.domain.values import ProgramPoint
from autofix.index.fallbacks import is_version_guarded
from autofix.index.sites import names_in
from autofix.model.equivalence import Equivalence
from autofix.repair.candidates import Candidate, RepairContext, retraining
from autofix.rewrite import expressions
from autofix.rewrite.edits import replace
from autofix.rule import Explanation, Rule

PAGE = """\
## The bug

Code from before torch 0.4 reads a number out of a loss by indexing it.

```python
total += loss.data[0]
```

## Why

A loss, or the result of `sum()` or `mean()`, used to have shape `[1]`. It is now a scalar, which
cannot be indexed. The same spelling on a vector still works, and is left alone.

## The repair

Use `.item()`.

## The wrong cure

Merely dropping `.data[0]` runs, but a total then keeps every step's graph.

## When the repair is unsafe

When the tensor may have more than one element, since `.item()` would then raise. It is safe for the
result of `mean()` or `sum()`, and for a loss that has just had its `backward` call.
"""
_ERRORS = {
    "tensor": "invalid index of a 0-dim tensor. Use `tensor.item()`",
    "array": "too many indices for array: array is 0-dimensional",
}


class ScalarIndex(Rule):
    name = "scalar-index"
    summary = "`loss.data[0]` indexes a tensor that has no dimension."
    page = PAGE

    def detect(self, run: Observation) -> Iterator[Hazard]:
        by_statement: dict[ast.stmt, dict[ast.AST, ProgramPoint]] = {}
        for point in run.machine.journal.indexed_scalars:
            source = point.frame.source
            if not source.is_model and not is_version_guarded(source, point.node):
                by_statement.setdefault(source.statement(point.node), {})[point.node] = point
        for first, *rest in (each.values() for each in by_statement.values()):
            form = "array" if ".numpy" in names_in(first.frame.source, first.node) else "tensor"
            yield from run.hazard(
                self.name, first, form=form, related=[first, *rest], is_silent=False
            )

    def explain(self, hazard: Hazard) -> Explanation:
        return Explanation(
            "this indexes a tensor that has no dimension",
            "Since torch 0.4, a reduced loss or a full reduction is a scalar, not a vector of one.",
            _ERRORS[hazard.form],
            advice="Use `.item()`.",
        )

    def repairs(self, context: RepairContext) -> Iterator[Candidate]:
        indexed = [(s, node) for s, node in context.related() if isinstance(node, ast.Subscript)]
        numbers = [
            replace(s, node, f"{expressions.operand(s, _tensor(node.value))}.item()")
            for s, node in indexed
        ]
        change = "It then gives a number, where today it raises."
        reason = "It has one element on every path, and `.item()` gives the number that was meant."
        yield Candidate(
            tuple(numbers), "Use `.item()`.", reason, Equivalence.SAME_PARAMETERS, change
        )
        tensors = [replace(s, node, expressions.operand(s, node.value)) for s, node in indexed]
        yield retraining(
            tuple(tensors), "Drop the index.", "The value keeps its graph, as it used to."
        )


def _tensor(node: ast.expr) -> ast.expr:
    """Without the steps that only led to the number."""
    match node:
        case ast.Attribute(inner, "data") | ast.Call(
            ast.Attribute(inner, "cpu" | "numpy" | "detach"), []
        ):
            return _tensor(inner)
    return node


RULE = ScalarIndex()
