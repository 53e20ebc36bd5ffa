"""`x[i] = y` overwrites a tensor that was saved for the backward pass."""

from __future__ import annotations

from collections.abc import Iterator

from autofix.analysis.hazards import Hazard, WriteKind
from autofix.repair import clone
from autofix.repair.candidates import Candidate, RepairContext
from autofix.rule import Explanation, Rule, saved_by

PAGE = """\
## The bug

An assignment to a slice, index or mask overwrites a tensor that the backward pass needs.

```python
chosen = q[:, :-1].gather(2, actions)  # gather saves a view of q
q[illegal] = -1e7                      # overwrites q
```

## Why

torch tracks writes for the whole tensor, not for each element. So it raises even if you write to
one slice and the backward pass needs another.

## The repair

Put `q = q.clone()` before the writes. If that would hide the write from code that needs it, the fix
clones the saved tensor instead: `q[:, :-1].clone().gather(...)`.

## The wrong cure

Writing to `q.data` ends the error, but the backward pass then reads the new values. Writing to
`q.detach()` still raises the error.

## When the repair is unsafe

Seldom. The fix computes a new tensor only if no other code may read the old one. Otherwise it adds
a `.clone()`. That is unsafe only if the code uses hooks or a compiler, which may treat the copy
differently.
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
