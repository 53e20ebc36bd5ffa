"""A tensor that needs a gradient, or a gradient norm, reaches numpy."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from autofix.analysis.hazards import Hazard, HazardKind
from autofix.repair import no_grad, to_numpy
from autofix.repair.candidates import Candidate, RepairContext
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
`.item()` for a gradient norm. Where several results of one forward pass are converted, and a detach
cannot be proved or cannot reach them all, that pass is run under `torch.no_grad()`.

## The wrong cure

If a loss is computed from the array, `.detach()` ends the error, but that loss then trains nothing.

## When the repair is unsafe

The values do not change. Where a loss is computed from numpy's result, the fix uses torch's
function instead, such as `torch.stack`, and is unsafe: more parameters then train.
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
        siblings, targets = context.evidence.sibling_conversions(), context.targets
        if siblings:
            yield from no_grad.around_forward(context)
        left = [each.blame for each in siblings if targets and each.blame.path not in targets]
        doubt = f"The program then fails at {left[0].path}:{left[0].line}." if left else ""
        yield from (replace(each, doubt=doubt) for each in to_numpy.convert(context))


RULE = TensorToNumpy()
