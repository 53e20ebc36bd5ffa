"""A tensor that needs a gradient, or a gradient norm, reaches numpy."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from autofix import limits
from autofix.domain.trace import Read
from autofix.model.hazards import Hazard, HazardKind
from autofix.repair.candidates import Candidate, RepairContext, quote
from autofix.repair.detaching import can_detach
from autofix.rewrite import expressions
from autofix.rule import Explanation, Rule

PAGE = """\
## The bug

A loss, a prediction or the result of `clip_grad_norm_` is handed to numpy as it is.

```python
losses.append(loss)
print(np.mean(losses))
```

## Why

numpy cannot keep a graph, so torch refuses the conversion. `clip_grad_norm_` once returned a
float; it now returns a tensor on the parameters' device, which converts on the CPU and fails on
a GPU.

## The repair

`.detach()` before `.numpy()`, `.detach().cpu()` for a tensor given to a numpy function, and
`.item()` for a gradient norm.

## When it is unsafe

The values do not change. A detach that would also cut a gradient that a step uses is not
offered.
"""


class TensorToNumpy(Rule):
    name = "tensor-to-numpy"
    summary = "A tensor that needs a gradient, or a gradient norm, reaches numpy."
    page = PAGE

    def claims(self, hazard: Hazard) -> bool:
        return hazard.kind is HazardKind.TO_NUMPY

    def explain(self, hazard: Hazard) -> Explanation:
        if hazard.saver:
            return Explanation(
                "this gradient norm is a tensor, and reaches numpy",
                "It lives on the parameters' device, so the conversion fails when "
                "training on a GPU.",
                "can't convert cuda:0 device type tensor to numpy",
                advice="Convert the norm with `.item()` before it is logged.",
                saved="a tensor on the parameters' device",
                written="converted here",
            )
        return Explanation(
            "this converts a tensor that needs a gradient to numpy",
            "numpy cannot keep the tensor's graph, so torch refuses the conversion.",
            "Can't call numpy() on Tensor that requires grad",
            advice="Detach the tensor first.",
            saved="it gets its graph here",
            written="converted here",
        )

    def repairs(self, context: RepairContext) -> Iterator[Candidate]:
        if context.diagnosis is None:
            return
        violation, is_norm = context.diagnosis.violations[0], bool(context.hazard.saver)
        reads = [
            read
            for read in context.trace.reads
            if read.storage is violation.storage
            if read.point.time < violation.point.time and can_detach(read)
        ]
        is_method = getattr(getattr(violation.point.node, "func", None), "attr", "") == "numpy"
        call = "item()" if is_norm else "detach()" if is_method else "detach().cpu()"
        # A norm is converted where it is logged; anything else as late as possible.
        ordered = [*reads[1:], *reads[:1]] if is_norm else reads[::-1]
        if not is_method:
            # A shared logger is given plain numbers too, so its parameter must be left alone.
            ordered = [read for read in ordered if not _is_parameter(read)]
        if is_norm and violation.origin is not None:
            ordered = [
                read for read in ordered if read.point.frame.host is violation.origin.frame.host
            ]
        for read in list({read.point.node: read for read in ordered}.values())[
            : limits.DETACH_PLACES
        ]:
            source, node = read.point.frame.source, read.point.node
            assert isinstance(node, ast.expr)
            if not (is_method and source.segment(node).endswith(".cpu()")):
                edits = (expressions.call_method_on(source, node, call),)
                summary = f"Call `.{call}` on {quote(source, node)}."
                yield Candidate(edits, summary, "The values are the same.")


def _is_parameter(read: Read) -> bool:
    function = read.point.frame.definition
    parts = ast.walk(function.args) if function else ()
    return any(getattr(part, "arg", "") == getattr(read.point.node, "id", None) for part in parts)


RULE = TensorToNumpy()
