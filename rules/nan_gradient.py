"""An operation has an infinite or NaN derivative, which spoils the weights."""

from __future__ import annotations

from autofix.analysis.hazards import Hazard
from autofix.rule import Explanation, Rule

PAGE = """\
## The bug

The loss looks sound, but one operation is used at a point where its derivative is infinite.

```python
distance = (a - b).pow(2).sum(-1).sqrt()  # zero wherever a equals b
distance.mean().backward()
```

## Why

The backward pass multiplies that infinity by a zero and gets NaN, and the next step writes it into
the weights. `sqrt`, `log`, a division, a fractional power and `std` do so at zero, and `acos` and
`asin` at 1 and -1. Masking the result with `torch.where` does not help: the masked elements get a
gradient of zero, and zero times infinity is NaN too.

Only a run shows this, so the rule reports under `autofix run` and not in a check of the source.
autofix does not report a NaN if a `GradScaler` skips that step, or if the program replaces it
before the step.

## The repair

There is no automatic one. Keep the input away from that point, as in `(x + 1e-12).sqrt()`. To leave
elements out, mask the input and not the result.

## The wrong cure

`nan_to_num` on the gradients hides the NaN, but also throws away the gradient of every element that
was fine.

## When the repair is unsafe

No fix is offered.
"""
_MASK = " To leave elements out, mask the input: masking the result does not help."
_ROOT = (
    "A square root has an infinite derivative at zero, and is NaN for negative inputs.",
    "Write `(x + 1e-12).sqrt()` or `x.clamp_min(1e-12).sqrt()`. For a length, "
    "`torch.linalg.vector_norm` has a gradient of zero at zero." + _MASK,
)
_LOG = (
    "A logarithm has an infinite derivative at zero, and is NaN for negative inputs.",
    "Use `log_softmax`, `logsigmoid` or a loss that takes logits, or take the logarithm of "
    "`x.clamp_min(1e-12)`." + _MASK,
)
_DIVISION = (
    "The divisor is zero in places.",
    "Make the divisor safe before dividing: `d.clamp_min(1e-12)`, or `torch.where(d != 0, d, 1)`. "
    "To scale to unit length, use `F.normalize`." + _MASK,
)
_ARC = (
    "Its derivative is infinite at 1 and -1, and rounding can carry a value past them.",
    "Clamp the input to `(-1 + 1e-6, 1 - 1e-6)`.",
)
_NORM = (
    "A norm or a deviation has no finite derivative where it is zero.",
    "Take the square root yourself, with a small constant: `(x.var() + 1e-12).sqrt()`, "
    "`(x.pow(2).sum() + 1e-12).sqrt()`.",
)
_SOFTMAX = (
    "A row in which everything is masked with minus infinity has no softmax.",
    "Mask with `torch.finfo(x.dtype).min`, or leave one element of each row unmasked.",
)
_DECOMPOSITION = (
    "The derivative of a decomposition divides by the gaps between its values, and two are equal.",
    "Use only the values (`svdvals`, `eigvalsh`), or add a little noise to the diagonal.",
)
_CURES = {
    **dict.fromkeys(("Sqrt", "Rsqrt"), _ROOT),
    **dict.fromkeys(("Log", "Log2", "Log10", "Log1P", "Xlogy", "Logit"), _LOG),
    **dict.fromkeys(("Div", "Reciprocal"), _DIVISION),
    **dict.fromkeys(("Acos", "Asin", "Atanh"), _ARC),
    **dict.fromkeys(("Norm", "LinalgVectorNorm", "Std", "StdMean", "Hypot", "Atan2"), _NORM),
    **dict.fromkeys(("Softmax", "LogSoftmax", "Logsumexp"), _SOFTMAX),
    **dict.fromkeys(("LinalgSvd", "LinalgEigh", "LinalgEig"), _DECOMPOSITION),
    "Pow": (
        "A power below 1 has an infinite derivative at zero, and is NaN for negative inputs.",
        "Raise `x.clamp_min(1e-12)` to the power." + _MASK,
    ),
    "Exp": (
        "The exponential overflows.",
        "Use `softplus`, `sigmoid`, `softmax` or `logsumexp`, or clamp the input from above."
        + _MASK,
    ),
    "function": (
        "Its `backward` returns values that are not finite.",
        "Guard the divisions, roots and logarithms in that method.",
    ),
}
_GIVEN = (
    "An input of this operation already holds NaN or infinity, from an earlier line. Masking "
    "the result later does not remove it from the gradient.",
    "Replace or drop those elements before this operation." + _MASK,
)
_OTHER = (
    "The gradient that comes in is finite, and the one that goes out is not.",
    "Keep its input in the range where it has a derivative. If the values are just too large, "
    "lower the learning rate, or compute it in float32.",
)


class NanGradient(Rule):
    name = "nan-gradient"
    summary = "An operation has an infinite or NaN derivative, which spoils the weights."
    page = PAGE
    needs_run = True

    def explain(self, hazard: Hazard) -> Explanation:
        why, advice = _GIVEN if hazard.form == "given" else _CURES.get(hazard.saver, _OTHER)
        return Explanation(
            "this operation's derivative is infinite or NaN, which spoils the gradients",
            why,
            hazard.subject or None,
            advice,
            here="the bad gradient starts here",
            backward="in this backward pass",
        )


RULE = NanGradient()
