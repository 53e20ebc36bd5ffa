"""A write through `.data` or a fused step spoils gradients with no error."""

from __future__ import annotations

from collections.abc import Iterator

from autofix.analysis.hazards import Hazard, HazardKind
from autofix.repair import clone, out_of_place, reorder
from autofix.repair.candidates import Candidate, RepairContext
from autofix.rule import Explanation, Rule, saved_by

PAGE = """\
## The bug

A saved tensor is overwritten in a way that autograd does not notice.

```python
signal = torch.tanh(encoder(x))  # tanh saves its output
signal.data += noise             # the derivative is now taken at the noisy value
```

## Why

torch does not track writes through `.data`, or those of an optimizer with `fused=True`. So there is
no error, and the backward pass computes its gradients from the new values. `p.data = x` is not
reported: spectral norms and quantisers do that on purpose.

## The repair

Compute a new tensor instead of writing in place, or clone first. If an optimizer does the write,
move its step after the backward pass.

## When the repair is unsafe

Always. The program runs today, and trains differently once its gradients are right.
"""


class SilentWrite(Rule):
    name = "silent-write"
    summary = "A write through `.data` or a fused step spoils gradients with no error."
    page = PAGE

    def claims(self, hazard: Hazard) -> bool:
        return hazard.kind is HazardKind.OVERWRITTEN and hazard.is_silent

    def explain(self, hazard: Hazard) -> Explanation:
        return Explanation(
            "autograd misses this write to a saved tensor, so the gradients are wrong",
            f"The backward pass takes the new values for the old ones, because {saved_by(hazard)} "
            "and this write bypasses autograd's check.",
            None,
            advice="Move the write below the backward pass, or give the forward pass a copy.",
            saved=saved_by(hazard),
            backward="this backward pass reads the wrong values",
            labels_say_why=True,
        )

    def repairs(self, context: RepairContext) -> Iterator[Candidate]:
        if not context.hazard.on_weights:
            yield from out_of_place.compute_anew(context)
            yield from clone.before_write(context)
        yield from reorder.write_after_backward(context)
        yield from reorder.swap_updates(context)
        yield from clone.at_save(context)
        yield from clone.result(context)
        yield from clone.before_write(context, attributes=True)
        yield from reorder.defer_step(context)


RULE = SilentWrite()
