"""numpy is given a tensor that needs a gradient, or one on a GPU."""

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
`.item()` for a gradient norm. If several results of one forward pass go to numpy, the fix may put
that pass under `torch.no_grad()` instead.

## The wrong cure

If a loss is computed from the array, `.detach()` ends the error, but that loss then trains nothing.

## When the repair is unsafe

When a loss is computed from numpy's result. The fix then uses torch's function instead, such as
`torch.stack`, and more parameters learn.
"""


class TensorToNumpy(Rule):
    name = "tensor-to-numpy"
    summary = "numpy is given a tensor that needs a gradient, or one on a GPU."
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
