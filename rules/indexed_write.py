"""`x[i] = y` overwrites a tensor that was saved for the backward pass."""

from __future__ import annotations

from collections.abc import Iterator

from autofix.analysis.hazards import Hazard, WriteKind
from autofix.repair import clone
from autofix.repair.candidates import Candidate, RepairContext
from autofix.rule import Explanation, Rule, saved_by

PAGE = """\
## The bug

An assignment to a slice, index or mask writes to a tensor of which some view was saved.

```python
chosen = q[:, :-1].gather(2, actions)  # gather saves a view of q
q[illegal] = -1e7                      # overwrites q
```

## Why

A tensor, its views and its `detach()` share one version counter, so a write to any part counts
against them all.

## The repair

One `q = q.clone()` before the writes. When one statement both saves and writes, or a view taken
earlier must see the write, the clone goes where the tensor is saved.

## The wrong cure

Writing to `q.data` ends the error, but the backward pass then reads the new values. Writing to
`q.detach()` does not even end it.

## When the repair is unsafe

The write is given a new tensor only if nothing else may hold the old one. Otherwise the fix clones
what is saved, which is unsafe only if a hook or a compiler may interfere.
"""


class IndexedWrite(Rule):
    name = "indexed-write"
    summary = "`x[i] = y` overwrites a tensor that was saved for the backward pass."
    page = PAGE

    def claims(self, hazard: Hazard) -> bool:
        return hazard.is_activation_write and hazard.write is WriteKind.INDEXED

    def explain(self, hazard: Hazard) -> Explanation:
        return Explanation(
            "this assignment overwrites a tensor that the backward pass needs",
            f"The backward pass needs the old values, because {saved_by(hazard)}.",
            advice="Clone the tensor, write to the clone, and use the clone from there on.",
            saved=saved_by(hazard),
            labels_say_why=True,
        )

    def repairs(self, context: RepairContext) -> Iterator[Candidate]:
        yield from clone.anywhere(context)


RULE = IndexedWrite()
