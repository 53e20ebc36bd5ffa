"""`x.mul_(y)` or `out=` overwrites a tensor that was saved for the backward pass."""

from __future__ import annotations

from collections.abc import Iterator

from autofix.analysis.hazards import Hazard, WriteKind
from autofix.repair import clone, out_of_place
from autofix.repair.candidates import Candidate, RepairContext
from autofix.rule import Explanation, Rule, saved_by

PAGE = """\
## The bug

A method with a trailing underscore, or an `out=` argument, writes to a saved tensor.

```python
probs = torch.sigmoid(logits)  # sigmoid saves its output
probs.clamp_(0.01, 0.99)       # overwrites it
```

## Why

The operation that saved the tensor computes its gradient from those values.

## The repair

Drop the underscore and assign the result: `probs = probs.clamp(0.01, 0.99)`. If other code must see
the write, the fix adds a `.clone()` instead.

## The wrong cure

If you drop the underscore but do not assign the result, the error ends and the call does nothing.

## When the repair is unsafe

Seldom. The fix computes a new tensor only if no other code may read the old one. Otherwise it adds
a `.clone()`. That is unsafe only if the code uses hooks or a compiler, which may treat the copy
differently. As a last resort, the fix only drops the underscore, as in `relu(x.sub(y))`. That is
unsafe, because later code sees the old `x`.
"""


class InplaceMethod(Rule):
    name = "inplace-method"
    summary = "`x.mul_(y)` or `out=` overwrites a tensor that was saved for the backward pass."
    page = PAGE

    def claims(self, hazard: Hazard) -> bool:
        return hazard.is_activation_write and hazard.write is WriteKind.METHOD

    def explain(self, hazard: Hazard) -> Explanation:
        writer = hazard.writer_as_written or hazard.writer
        return Explanation(
            f"`{writer}` overwrites a tensor that the backward pass needs",
            f"The backward pass needs the old values, because {saved_by(hazard)}.",
            advice="Clone the tensor, write to the clone, and use the clone from there on.",
            saved=saved_by(hazard),
            labels_say_why=True,
        )

    def repairs(self, context: RepairContext) -> Iterator[Candidate]:
        yield from out_of_place.compute_anew(context)
        yield from clone.anywhere(context)
        yield from out_of_place.despite_readers(context)


RULE = InplaceMethod()
