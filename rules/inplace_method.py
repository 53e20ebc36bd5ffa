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

The out-of-place method, with its result bound to the name: `probs = probs.clamp(0.01, 0.99)`. When
an alias or the caller relies on the write, the fix clones instead.

## The wrong cure

Only dropping the underscore ends the error, but the result is then thrown away and the call has no
effect.

## When the repair is unsafe

The write is given a new tensor only if nothing else may hold the old one. Otherwise the fix clones
what is saved, which is unsafe only if a hook or a compiler may interfere. If no copy keeps the
results, it drops the underscore, and says that later readers lose the write. It also prefers that
to an unsafe copy where the write is a term of a larger expression, as in `relu(x.sub_(y))`.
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
