"""`.cuda(async=True)` is a syntax error."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from autofix.analysis.hazards import Hazard, HazardKind, Location
from autofix.index.mentions import last_name, mentions_in
from autofix.index.project import Project
from autofix.repair.candidates import Candidate, RepairContext
from autofix.rewrite.edits import Edit
from autofix.rule import Explanation, Rule
from autofix.syntax.locating import location
from autofix.syntax.source import Source

PAGE = """\
## The bug

Old code asks for an asynchronous copy with an argument whose name has become a keyword.

```python
target = target.cuda(async=True)
```

## Why

Since Python 3.7 the file does not even parse. torch has renamed the argument to `non_blocking`.

## The repair

Rename it.

## When the repair is unsafe

Never: the two names mean the same.
"""


class AsyncArgument(Rule):
    name = "async-argument"
    summary = "`.cuda(async=True)` is a syntax error."
    page = PAGE
    words = ("async=", "async =")

    def scan(self, project: Project, source: Source) -> Iterator[Hazard]:
        by_statement: dict[ast.stmt, list[Location]] = {}
        for keyword in mentions_in(source, ["async"]):
            call = source.parents[keyword]
            if isinstance(call, ast.Call) and last_name(call) in ("cuda", "to", "type", "copy_"):
                by_statement.setdefault(source.statement(call), []).append(location(source, call))
        for calls in by_statement.values():
            yield Hazard(HazardKind.DETECTED, calls[0], rule=self.name, related=tuple(calls))

    def explain(self, hazard: Hazard) -> Explanation:
        return Explanation(
            "`async` is a keyword, so this file does not parse",
            "torch has renamed the argument to `non_blocking`.",
            "SyntaxError: invalid syntax",
            advice="Pass `non_blocking`.",
        )

    def repairs(self, context: RepairContext) -> Iterator[Candidate]:
        edits = (
            Edit(source.path, start, start + len("async"), "non_blocking")
            for source, call in context.related()
            for keyword in getattr(call, "keywords", ())
            if keyword.arg == "async" and (start := source.offsets(keyword)[0])
        )
        yield Candidate(tuple(edits), "Rename the argument.", "The two names mean the same.")


RULE = AsyncArgument()
