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

Clear the flag on the layer that writes. When the input is read again afterwards, as in a
pre-activation residual, or the layer's result is discarded, clearing it would change the
forward pass, so the fix clones the tensor between the save and the write. If no clone can be
proved safe, it clears the flag and rewrites each `layer(x)` as `x = layer(x)`.

If a package has built the layer, the fix turns off that package's option. Where there is none, it
clears the flags of that one network once it is built, and leaves you or `autofix run` to check that
the values stay the same.

## The wrong cure

Clearing the flag on the ReLU does not help: it saves its output either way. Clearing every flag
unchecked costs memory, and changes the forward pass wherever the code relies on the write.

## When the repair is unsafe

Clearing the flag is safe only if nothing holds the layer's input at any of its calls. Otherwise
the fix clones what is saved, which is unsafe only if a hook or a compiler may interfere.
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
