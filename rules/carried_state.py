"""A value keeps its graph from one update to the next."""

from __future__ import annotations

from collections.abc import Iterator

from autofix.analysis.hazards import Hazard, HazardKind, Retainer
from autofix.repair import truncate
from autofix.repair.candidates import Candidate, RepairContext
from autofix.rule import MODIFIED, SECOND_TIME, Explanation, Rule

PAGE = """\
## The bug

A recurrent state, a running average or a simulator's state is computed in one update and used
in the next.

```python
for window in windows:
    output, hidden = rnn(window, hidden)  # hidden brings the last window's graph
    loss = criterion(output, target)
    optimizer.zero_grad()
    loss.backward()                       # runs back into that graph
    optimizer.step()
```

## Why

The earlier backward pass has freed that graph.

## The repair

Detach the value between updates: `hidden = hidden.detach()`. For a tuple, detach each member.
Gradients still flow through time within one update.

Other values need other repairs:

- For a running average, detach each new value before it is averaged in.
- For a sum of losses, start from zero in each update.
- If the model has a method that resets its state, call it after each update.
- For a cache that is filled under `if cache is None`, empty it after each update. It is then
  computed again from the new weights.

## The wrong cure

With `retain_graph=True` you get the "modified by an inplace operation" error instead, because the
optimizer has changed the weights that the old graph needs. Detaching a cache ends the error too,
but the weights behind it then get no gradient until it is filled again.

## When the repair is unsafe

Nearly always, because gradients no longer flow back into earlier updates. It is safe only if no
optimizer would have used those gradients.
"""


class CarriedState(Rule):
    name = "carried-state"
    summary = "A value keeps its graph from one update to the next."
    page = PAGE

    def claims(self, hazard: Hazard) -> bool:
        return hazard.kind is HazardKind.OUTLIVED and hazard.retainer is Retainer.STATE

    def explain(self, hazard: Hazard) -> Explanation:
        return Explanation(
            "this value carries its graph into the next update",
            "The next backward pass runs back into a graph that an earlier update has freed, "
            "or whose weights it has changed.",
            SECOND_TIME if hazard.freed else MODIFIED,
            advice="If the value is a state, such as an RNN's, detach it between updates. If it "
            "only caches what the weights give, compute it again after each step.",
            here="the result lives on into the next update",
            saved="the graph is built here",
            written="this backward pass frees the graph"
            if hazard.freed
            else "this overwrites a tensor that the old graph saved",
            backward="the next iteration runs back into that graph",
            labels_say_why=True,
        )

    def repairs(self, context: RepairContext) -> Iterator[Candidate]:
        yield from truncate.outlived_graph(context)


RULE = CarriedState()
