"""A parameter is changed in place outside `torch.no_grad()`."""

from __future__ import annotations

from collections.abc import Iterator

from autofix.analysis.hazards import Hazard, HazardKind
from autofix.repair import clone, no_grad, out_of_place
from autofix.repair.candidates import Candidate, RepairContext
from autofix.rule import Explanation, Rule

PAGE = """\
## The bug

A leaf is a tensor that needs a gradient and was not computed from other tensors, such as a
parameter. Here one is changed in place.

```python
for p in model.parameters():
    p -= lr * p.grad
```

## Why

torch refuses such a write at once, unless gradients are off. The output of a frozen embedding also
becomes a leaf if a hook calls `requires_grad_()` on it.

## The repair

It depends on what the write is for:

- Put a weight update or an initialisation under `torch.no_grad()`.
- In a forward pass, compute a new tensor or clone first. `no_grad` would stop the written values
  from learning.
- In the inner step of meta-learning, write `fast[name] = fast[name] - lr * grad`. The model's own
  weights then stay as they are.

## The wrong cure

`p = p - lr * p.grad` runs, but it only rebinds the name, so the model keeps its old weights.

## When the repair is unsafe

When it is unclear whether the write should change the parameter, as in
`w = self.weight; w *= mask`. If `w` is used afterwards, the fix computes a temporary tensor. If
not, or if the write is a `clamp_`, the fix changes the parameter under `no_grad`.

Adding `no_grad` is also unsafe inside a forward pass, or if the written value needs a gradient.
"""


class LeafWrite(Rule):
    name = "leaf-write"
    summary = "A parameter is changed in place outside `torch.no_grad()`."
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
