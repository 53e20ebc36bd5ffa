"""A stored tensor brings its old graph into a later update."""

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

- Detach the tensor when you store it: `memory.append((state, action.detach(), reward))`.
- If the stored values must train the update that wrote them, detach the cache after that update.
- If the loss is computed from the whole list, as in REINFORCE, empty the list after each update.
  Detaching would stop the learning.
- If `__init__` computes a value from parameters, compute it in `forward` instead. For
  `torch.exp(nn.Parameter(x))`, the fix also stores the `Parameter` itself, so that it learns.

## The wrong cure

`retain_graph=True` keeps every old graph in memory, and then fails with the in-place error, as the
weights have changed since.

## When the repair is unsafe

Usually, because the training changes. A detach is safe only if no optimizer would have used the
gradients that it stops. autofix never offers a detach that leaves a loss with nothing to train.
"""


class StoredGraph(Rule):
    name = "stored-graph"
    summary = "A stored tensor brings its old graph into a later update."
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
            backward="the next iteration runs back into that graph",
            labels_say_why=True,
        )

    def repairs(self, context: RepairContext) -> Iterator[Candidate]:
        yield from truncate.outlived_graph(context)


RULE = StoredGraph()
