"""A parameter or another leaf is written with gradients on."""

from __future__ import annotations

from collections.abc import Iterator

from autofix.analysis.hazards import Hazard, HazardKind
from autofix.repair import clone, no_grad, out_of_place
from autofix.repair.candidates import Candidate, RepairContext
from autofix.rule import Explanation, Rule

PAGE = """\
## The bug

A hand-written update, an initialisation or a forward pass writes to a tensor that gradients
accumulate in.

```python
for p in model.parameters():
    p -= lr * p.grad
```

## Why

A leaf has no history for autograd to rewrite, so torch refuses at once. An embedding's output
is such a leaf too, once a hook has made it require a gradient.

## The repair

An update or initialisation goes under `torch.no_grad()`. A value that feeds a loss is computed out
of place or cloned; under `no_grad`, what is written into it would never learn. The inner step of
meta-learning, `fast[name] -= lr * grad`, gives the dictionary a new tensor, and leaves the
optimizer's weights alone.

## The wrong cure

`p = p - lr * p.grad` runs, but it only rebinds the name, so the model keeps its old weights.

## When the repair is unsafe

When a parameter is written under a second name, with an operand that needs no gradient, the
code may mean a temporary value or a lasting change. The fix takes the first reading if the name
is then computed on, and the second if not, or if the write is a `clamp_`, which keeps
weights within bounds.

`no_grad` is unsafe inside a forward pass, and when what is written needs a gradient.
"""


class LeafWrite(Rule):
    name = "leaf-write"
    summary = "A parameter or another leaf is written with gradients on."
    page = PAGE

    def claims(self, hazard: Hazard) -> bool:
        return hazard.kind is HazardKind.LEAF_WRITE

    def explain(self, hazard: Hazard) -> Explanation:
        return Explanation(
            "this writes to a leaf tensor while gradients are on",
            "Autograd forbids in-place changes to a leaf tensor that needs a gradient.",
            "a leaf Variable that requires grad is being used in an in-place operation",
            advice="Put an update under `torch.no_grad()`; compute a value for the loss "
            "out of place.",
            saved=f"`{hazard.saver}` makes this a leaf"
            if hazard.saver
            else "the leaf is made here",
            written="written here",
        )

    def repairs(self, context: RepairContext) -> Iterator[Candidate]:
        yield from no_grad.around_write(context)
        yield from out_of_place.compute_anew(context)
        yield from out_of_place.clear_flag(context)
        yield from clone.before_write(context)
        yield from out_of_place.despite_readers(context)


RULE = LeafWrite()
