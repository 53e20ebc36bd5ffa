"""A layer with `inplace=True` overwrites a tensor that was saved for the backward pass."""

from __future__ import annotations

from collections.abc import Iterator

from autofix.analysis.hazards import Hazard, WriteKind
from autofix.repair import clone, out_of_place, package_flags
from autofix.repair.candidates import Candidate, RepairContext
from autofix.rule import Explanation, Rule, saved_by

PAGE = """\
## The bug

An in-place activation or dropout follows an operation that saved the same tensor.

```python
nn.Sequential(nn.ReLU(), nn.Dropout(0.5, inplace=True))  # the ReLU saved its output
```

## Why

The flag makes the layer write over its input. That is fine after a convolution, a norm or a
Linear, which do not save their output.

## The repair

Set `inplace=False` on the layer that writes, here the Dropout.

Some code relies on the write: it reads the layer's input again, or ignores the layer's result.
There `inplace=False` would change the output, so the fix adds a `.clone()` before the layer.
Failing that, it sets `inplace=False` and rewrites each `layer(x)` as `x = layer(x)`.

If a package has built the layer, the fix turns off that package's option. If there is no such
option, the fix sets `inplace = False` on that network's layers after it is built. Use `autofix run`
to check that the values stay the same.

## The wrong cure

`inplace=False` on the ReLU does not help: it saves its output either way. Setting it on every layer
costs memory, and changes the output of code that relies on the write.

## When the repair is unsafe

Seldom. The fix sets `inplace=False` only if no other code may read the layer's input. Otherwise it
adds a `.clone()`. That is unsafe only if the code uses hooks or a compiler, which may treat the
copy differently.
"""


class InplaceLayer(Rule):
    name = "inplace-layer"
    summary = (
        "A layer with `inplace=True` overwrites a tensor that was saved for the backward pass."
    )
    page = PAGE

    def claims(self, hazard: Hazard) -> bool:
        return hazard.is_activation_write and hazard.write is WriteKind.LAYER

    def explain(self, hazard: Hazard) -> Explanation:
        return Explanation(
            "this in-place layer overwrites a tensor that the backward pass needs",
            f"The backward pass needs the old values, because {saved_by(hazard)}.",
            advice="Set `inplace` to false for this layer, in the code or the setting that builds "
            "it. If other code expects the input to change, give that code the layer's output.",
            here="" if hazard.blame in hazard.saved[-1:] else "the layer is made in-place here",
            saved=saved_by(hazard),
            labels_say_why=True,
        )

    def repairs(self, context: RepairContext) -> Iterator[Candidate]:
        yield from out_of_place.clear_flag(context)
        yield from package_flags.clear_option(context)
        yield from clone.anywhere(context)
        yield from package_flags.clear_after_building(context)
        yield from out_of_place.despite_readers(context)


RULE = InplaceLayer()
