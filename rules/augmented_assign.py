"""`x += y` overwrites a tensor that was saved for the backward pass."""

from __future__ import annotations

from collections.abc import Iterator

from autofix.analysis.hazards import Hazard, WriteKind
from autofix.repair import clone, out_of_place
from autofix.repair.candidates import Candidate, RepairContext
from autofix.rule import Explanation, Rule, saved_by

PAGE = """\
## The bug

An augmented assignment writes to a tensor that an earlier operation saved.

```python
out = torch.relu(conv(x))  # relu saves its output
out += x                   # overwrites it
```

## Why

On a tensor, `+=` is in place. Whether that matters depends on what came before: ReLU, sigmoid,
tanh, softmax and exp save their output, and most layers save their input. `out += x` after a
batch norm is fine, and is not reported.

## The repair

`out = out + x`, with parentheses where precedence needs them. If the operand may have a wider
dtype, the fix adds `.to(out.dtype)`. Sometimes other code reads the same tensor and must see the
write. Then the fix keeps `+=`, and adds a `.clone()` so that the backward pass has its own copy.

Ruff's PLR6104 turns `x = x + y` back into `x += y`; leave it off for torch code.

## The wrong cure

`out.data += x` ends the error by hiding the write from autograd. The gradient is then computed from
the wrong values, and none reaches `x`.

## When the repair is unsafe

Seldom. The fix computes a new tensor only if no other code may read the old one. Otherwise it adds
a `.clone()`. That is unsafe only if the code uses hooks or a compiler, which may treat the copy
differently. As a last resort, `for h in hs: h *= c` becomes `hs = [h * c for h in hs]`, which is
unsafe.
"""


class AugmentedAssign(Rule):
    name = "augmented-assign"
    summary = "`x += y` overwrites a tensor that was saved for the backward pass."
    page = PAGE

    def claims(self, hazard: Hazard) -> bool:
        return hazard.is_activation_write and hazard.write is WriteKind.AUGMENTED

    def explain(self, hazard: Hazard) -> Explanation:
        operator = hazard.writer_as_written
        writer = f"`{operator}`" if operator.endswith("=") else "this write"
        return Explanation(
            f"{writer} overwrites a tensor that the backward pass needs",
            f"The backward pass needs the old values, because {saved_by(hazard)}.",
            advice="Clone the tensor, write to the clone, and use the clone from there on.",
            saved=saved_by(hazard),
            labels_say_why=True,
        )

    def repairs(self, context: RepairContext) -> Iterator[Candidate]:
        yield from out_of_place.compute_anew(context)
        yield from out_of_place.compute_and_cast(context)
        yield from out_of_place.rebuild_list(context)
        yield from clone.anywhere(context)
        yield from out_of_place.despite_readers(context)


RULE = AugmentedAssign()
