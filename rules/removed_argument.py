"""`backward(retain_variables=...)` no longer exists."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from autofix.analysis.hazards import Hazard, HazardKind
from autofix.repair.candidates import Candidate, RepairContext, edits_of
from autofix.rewrite import expressions
from autofix.rule import Explanation, Rule

PAGE = """\
## The bug

Code written for the first releases of torch passes an argument that has since been renamed.

```python
loss.backward(retain_variables=True)
```

## Why

`retain_variables` became `retain_graph`, and the old name now raises a TypeError.

## The repair

Rename it. Code this old often has other findings too, which the TypeError was hiding.

## When the repair is unsafe

Never: the two names mean the same.
"""


class RemovedArgument(Rule):
    name = "removed-argument"
    summary = "`backward(retain_variables=...)` no longer exists."
    page = PAGE

    def claims(self, hazard: Hazard) -> bool:
        return hazard.kind is HazardKind.REMOVED_ARGUMENT

    def explain(self, hazard: Hazard) -> Explanation:
        return Explanation(
            "`retain_variables` has been renamed to `retain_graph`",
            "Current torch no longer knows the old name.",
            "backward() got an unexpected keyword argument 'retain_variables'",
            advice="Pass only `retain_graph`.",
            backward="called with the old name here",
        )

    def repairs(self, context: RepairContext) -> Iterator[Candidate]:
        source, call = context.locate(context.hazard.blame) or (None, None)
        if source is not None and isinstance(call, ast.Call):
            edit = expressions.rename_keyword(source, call, "retain_variables", "retain_graph")
            yield Candidate(edits_of(edit), "Rename the argument.", "The two names mean the same.")


RULE = RemovedArgument()
