"""`backward` is given a gradient of shape [1] for a scalar."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from autofix.analysis.hazards import Hazard
from autofix.analysis.observation import Observation
from autofix.index.mentions import last_name
from autofix.index.sites import names_in
from autofix.repair.candidates import Candidate, RepairContext, edits_of, retraining
from autofix.rewrite import statements
from autofix.rewrite.edits import replace
from autofix.rule import Explanation, Rule

PAGE = """\
## The bug

Code from before torch 0.4 starts a backward pass with a vector of one, as many WGANs do.

```python
one = torch.FloatTensor([1])
critic(real).mean().backward(-one)
```

## Why

The argument of `backward` must have the shape of the loss. `mean()` used to return shape `[1]`, and
now returns a scalar.

## The repair

Define `one` as a scalar: `torch.tensor(1.0)`. That mends every call that uses it.

## The wrong cure

Dropping the argument ends the error, but a call that passed `-one` then gets gradients of the wrong
sign.

## When the repair is unsafe

Always. The same tensor may also be passed for a loss that really has shape `[1]`, and a scalar
would raise there. If autofix sees such a loss, it offers no fix.
"""


class BackwardSeed(Rule):
    name = "backward-seed"
    summary = "`backward` is given a gradient of shape [1] for a scalar."
    page = PAGE

    def detect(self, run: Observation) -> Iterator[Hazard]:
        seeds = run.machine.journal.seeds
        for point, seed, loss in seeds:
            if loss is not None and loss.rank == 0 and seed.origin is not None:
                others = [each.loss for each in seeds if each.seed.origin is seed.origin]
                is_shared = any(each is None or each.rank for each in others)
                form = "shared" if is_shared else ""
                yield from run.hazard(
                    self.name, seed.origin, form=form, backward=point, is_silent=False
                )

    def explain(self, hazard: Hazard) -> Explanation:
        return Explanation(
            "this gradient has shape [1], but the loss is a scalar",
            "Since torch 0.4 a full reduction is a scalar, and its gradient must be one too.",
            "Mismatch in shape: grad_output[0] has a shape of torch.Size([1]) and output[0] has a "
            "shape of torch.Size([])",
            advice="Give the scalar losses a seed such as `torch.tensor(1.0)`, and keep its sign.",
            backward="it is given to a scalar here",
        )

    def repairs(self, context: RepairContext) -> Iterator[Candidate]:
        match context.locate(context.hazard.blame) if not context.hazard.form else None:
            case source, ast.Call(_, [ast.List([number])] | [ast.Constant(1) as number]) as call:
                name, imports = statements.torch_name(source, "tensor")
                text = {"zeros": "0"}.get(last_name(call), source.segment(number))
                text = f"{text}.0" if text.lstrip("-").isdigit() else text
                rest = "".join(f", {ast.unparse(each)}" for each in call.keywords)
                moved = ".cuda()" if ".cuda" in names_in(source, call.func) else ""
                edits = edits_of(replace(source, call, f"{name}({text}{rest}){moved}"), imports)
                change = (
                    "A loss of shape [1] that is given this gradient would then raise an error."
                )
                yield retraining(
                    edits, "Make the gradient that `backward` is given a scalar.", change
                )


RULE = BackwardSeed()
