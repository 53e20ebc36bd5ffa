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

`chunk`, `split` and `unbind` return several views of one tensor. Here one of them is changed in
place.

```python
q, k, v = self.in_proj(x).chunk(3, dim=-1)
q *= self.scaling
```

## Why

torch refuses to write to such a view if it needs a gradient. Older releases allowed it. Writing to
a plain slice is fine.

The same error comes from a view that a custom `Function` returns, and from the inputs and outputs
of a module with a full backward hook. Torch also refuses to compute in place on an expanded tensor,
whose elements share their memory.

## The repair

Compute out of place, or clone the view. For `for row in x: row *= 2`, the fix loops over the
indices and writes to `x[i]`. For a loop over the parts of a split, it builds a new list.

## The wrong cure

`unsafe_chunk` and `.data` end the error by turning off the checks that keep the gradients right.

## When the repair is unsafe

When other code may read the whole tensor after the write. With the fix, it would see the old
values.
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
