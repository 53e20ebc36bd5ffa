"""A buffer, list, cache or constructor keeps a graph past its update."""

from __future__ import annotations

from collections.abc import Iterator

from autofix.analysis.hazards import Hazard, HazardKind, Retainer
from autofix.repair import truncate
from autofix.repair.candidates import Candidate, RepairContext
from autofix.rule import MODIFIED, SECOND_TIME, Explanation, Rule

PAGE = """\
## The bug

A network's live output goes into a replay memory, a rollout list or a cache, and a later loss
uses it.

```python
action = actor(state)
memory.append((state, action, reward))  # action keeps the actor's graph
...
critic_loss(memory.sample()).backward()  # runs back into it, after the actor has stepped
```

## Why

A tensor holds the whole graph that computed it. By the time that it is read again, that graph
has been freed, or its weights have been overwritten.

## The repair

- Detach the tensor on the way in.
- Detach between updates a cache that each update writes into and trains through.
- Empty a list that each update consumes whole, when detaching would cut its learning signal.
- Compute in `forward` what the constructor computed once from parameters. A `Parameter` that was
  lost inside that expression, as in `torch.exp(nn.Parameter(x))`, is registered, not detached.

## The wrong cure

`retain_graph=True` keeps every old graph in memory, and then fails with the in-place error, as the
weights have changed since.

## When the repair is unsafe

The detach is safe when no step uses the gradient that it cuts. Otherwise, and for the other two
repairs, training changes. A detach that cuts a loss's only path to its parameters is never
offered.
"""


class StoredGraph(Rule):
    name = "stored-graph"
    summary = "A buffer, list, cache or constructor keeps a graph past its update."
    page = PAGE
    has_choices = True

    def claims(self, hazard: Hazard) -> bool:
        return hazard.kind is HazardKind.OUTLIVED and hazard.retainer is Retainer.STORE

    def explain(self, hazard: Hazard) -> Explanation:
        return Explanation(
            "this stores a tensor together with its graph",
            "A later update reads it, and its backward pass runs back into a graph that has "
            "been freed, or whose weights have changed.",
            SECOND_TIME if hazard.freed else MODIFIED,
            advice="If the tensor is only data, detach it before you store it. If it should train "
            "the network, compute it again in each update that uses it.",
            here="stored here, with its graph",
            saved="the graph is built here",
            written="this backward pass frees the graph"
            if hazard.freed
            else "this overwrites a tensor that the old graph saved",
            backward="the next iteration needs the old graph again",
            labels_say_why=True,
        )

    def repairs(self, context: RepairContext) -> Iterator[Candidate]:
        yield from truncate.outlived_graph(context)


RULE = StoredGraph()
