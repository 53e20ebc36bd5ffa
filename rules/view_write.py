"""An output of `chunk`, `split`, `unbind` or iteration is written in place."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from autofix.analysis.hazards import EXPANDED, HOOKED, Hazard, HazardKind
from autofix.model.equivalence import Equivalence
from autofix.repair import clone, index_rows, out_of_place
from autofix.repair.candidates import Candidate, RepairContext
from autofix.rule import Explanation, Rule

PAGE = """\
## The bug

One of several views that a single call returned is written while it needs a gradient.

```python
q, k, v = self.in_proj(x).chunk(3, dim=-1)
q *= self.scaling
```

## Why

Autograd cannot rewrite the history of one view out of several, nor of a view that a custom
`Function` returns, so torch refuses at once. Older releases allowed it. A plain slice may be
written.

A module with a full backward hook passes its inputs and outputs through such a `Function`. Torch
also refuses to compute in place on an expanded tensor, whose elements share their memory.

## The repair

Compute out of place, or clone the view. A loop that writes each row so as to change the whole
tensor is made to index the rows instead. One over the parts of a split builds a new list.

## The wrong cure

`unsafe_chunk` and `.data` end the error by turning off the checks that keep the gradients right.

## When the repair is unsafe

When anything else may hold the tensor that was split, and is used after the write: the caller, a
container, or another name. That tensor then no longer shows the write.
"""
_MAKERS = {"custom function": "a custom Function", "iteration": "a loop over a tensor"}
_WITHOUT_FULL_HOOK = (
    "Compute out of place, or set `inplace=False` on the layer that writes. If the write is not "
    "yours to change, drop the full hook, and call `output.register_hook(...)` in a forward hook."
)
_ADVICE = "Compute a new tensor, and pass it on to whatever should see the new values."
_NOT_SHARED = "After the fix, later code that reads the whole tensor gets its old values."


class ViewWrite(Rule):
    name = "view-write"
    summary = "An output of `chunk`, `split`, `unbind` or iteration is written in place."
    page = PAGE

    def claims(self, hazard: Hazard) -> bool:
        return hazard.kind is HazardKind.VIEW_WRITE

    def explain(self, hazard: Hazard) -> Explanation:
        if hazard.saver == EXPANDED:
            return Explanation(
                "this writes to an expanded tensor, whose elements share their memory",
                "Each element would be written several times, so torch refuses the write.",
                "more than one element of the written-to tensor refers to a single memory location",
                advice=_ADVICE,
                saved="the view is made here",
                written="written here",
            )
        if hazard.saver == HOOKED:
            return Explanation(
                "this writes to the input or output of a module with a full backward hook",
                "`register_full_backward_hook` makes those views, whose history autograd cannot "
                "rewrite, so it refuses the write.",
                "Output 0 of BackwardHookFunction is a view and is being modified inplace",
                advice=_WITHOUT_FULL_HOOK,
                saved="the view is made here",
                written="written here",
            )
        maker = _MAKERS.get(hazard.saver, f"`{hazard.saver}`")
        return Explanation(
            f"this writes to a view that {maker} returned",
            "Autograd cannot rewrite the history of such a view, so it refuses the write.",
            "Output 0 is a view and is being modified inplace",
            advice=_ADVICE,
            saved="the view is made here",
            written="written here",
        )

    def repairs(self, context: RepairContext) -> Iterator[Candidate]:
        yield from out_of_place.compute_anew(context)
        yield from out_of_place.clear_flag(context)
        yield from clone.before_write(context)
        yield from index_rows.index_instead_of_iterating(context)
        yield from out_of_place.rebuild_list(context)
        for each in (*out_of_place.compute_anew(context), *clone.before_write(context)):
            yield replace(each, tolerance=Equivalence.SAME_LOSSES, change=_NOT_SHARED)


RULE = ViewWrite()
