"""A second backward pass runs through a graph that the first has freed."""

from __future__ import annotations

from collections.abc import Iterator

from autofix.analysis.hazards import Hazard, HazardKind, Retainer
from autofix.repair import checkpoint, detach, gradients, recompute, regroup, retain_graph, truncate
from autofix.repair.candidates import Candidate, RepairContext
from autofix.rule import MODIFIED, SECOND_TIME, Explanation, Rule

PAGE = """\
## The bug

Two backward passes share a part of their graph: two losses on one trunk, or a target that is
computed once before the loop.

```python
fake = generator(noise)
d_loss(discriminator(fake)).backward()  # frees the generator's graph too
g_loss(discriminator(fake)).backward()  # needs it
```

## Why

A backward pass frees what every operation on its way had saved.

## The repair

- Detach the shared tensor for the loss that should not train it: `discriminator(fake.detach())`.
- If both losses should train the shared part, pass `retain_graph=True` to the first `backward`. The
  same goes for a loop that computes a Jacobian row by row. autofix never uses it to keep a graph
  for the next update.
- Add up the losses and call `backward` once. This is for graphs that cannot be retained: under
  `torch.compile`, or with a custom `backward` that deletes what it saved.
- Pass `create_graph=True` to an `autograd.grad` whose result is a part of the loss, as in a
  physics residual. `retain_graph=True` would end the error too, but that term would train nothing.
  This fix is marked unsafe.
- In split learning, the first pass computes a gradient that the second pass continues from. Stop
  the first pass at that tensor, or its gradient counts twice. This fix is marked unsafe.
- Pass `use_reentrant=False` to a checkpoint whose function reads a tensor besides its arguments.
  Otherwise the checkpoint runs its own backward pass, which frees that tensor's graph. This fix is
  marked unsafe.

## The wrong cure

`retain_graph=True` on every pass may end the error, but one loss's gradient can then leak into the
other network's step. A `.detach()` in the wrong place also ends the error, but the layers before it
stop learning.

## When the repair is unsafe

When an optimizer updates the shared layers between the two backward passes. The fix then runs those
layers again, so the second loss uses the new weights.

It is also unsafe when other code may see the gradients: a hook, a wrapper such as
DistributedDataParallel, or a package that is handed the network.
"""


class GraphReused(Rule):
    name = "graph-reused"
    summary = "A second backward pass runs through a graph that the first has freed."
    page = PAGE
    has_choices = True

    def claims(self, hazard: Hazard) -> bool:
        return hazard.kind is HazardKind.FREED or hazard.retainer is Retainer.ONCE

    def explain(self, hazard: Hazard) -> Explanation:
        is_once = hazard.retainer is Retainer.ONCE
        if hazard.is_reentrant and not is_once:
            return Explanation(
                "this checkpoint's own backward pass frees a graph that a later one needs",
                "A reentrant checkpoint backpropagates into whatever its function reads besides "
                "its arguments, and frees that graph.",
                SECOND_TIME,
                advice="Pass the shared tensor as an argument, or set `use_reentrant=False`.",
                saved="the shared graph is built here",
                written="this checkpoint frees it",
                backward="this backward pass needs it again",
            )
        return Explanation(
            "this is computed once, but every update backpropagates through it"
            if is_once
            else "this backward pass frees a graph that a later one needs",
            "A backward pass frees what the graph had saved, so a second cannot run through it."
            if hazard.freed
            else "The graph is kept, but a step overwrites the weights that it saved.",
            SECOND_TIME if hazard.freed else MODIFIED,
            advice="If the later loss should not train the shared part, detach that part. "
            "Otherwise compute it again for that loss.",
            here="computed here, with a graph" if is_once else "",
            saved="the shared graph is built here",
            written="this backward pass frees the graph"
            if hazard.freed
            else "this overwrites a tensor that the old graph saved",
            backward="the old graph is needed again here",
            labels_say_why=True,
        )

    def repairs(self, context: RepairContext) -> Iterator[Candidate]:
        if context.hazard.kind is HazardKind.OUTLIVED:
            yield from truncate.outlived_graph(context)
            return
        if context.hazard.is_reentrant:
            yield from checkpoint.without_reentry(context)
            return
        if context.evidence.is_derivative_in_loss():
            yield from gradients.derivative_in_loss(context)
            return
        yield from detach.unused_paths(context)
        if context.evidence.is_gradient_handed_on():
            yield from gradients.handed_on(context)
            return
        yield from retain_graph.for_second_pass(context)
        yield from regroup.single_pass(context)
        yield from recompute.from_fresh_variable(context)
        yield from recompute.after_update(context)


RULE = GraphReused()
