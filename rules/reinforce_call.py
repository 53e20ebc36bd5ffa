"""`action.reinforce(reward)` no longer exists."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from autofix.analysis.hazards import Hazard, HazardKind
from autofix.index.fallbacks import is_version_guarded
from autofix.index.mentions import definitions, last_name, mentions_in
from autofix.index.project import Project
from autofix.rule import Explanation, Rule
from autofix.syntax.locating import location
from autofix.syntax.source import Source

PAGE = """\
## The bug

Code from before torch 0.4 hands a sampled action its reward, and backpropagates from the action.

```python
action = probabilities.multinomial()
action.reinforce(reward)
```

## Why

Stochastic functions were replaced by `torch.distributions`. `multinomial()` without a count may
raise before this line does.

## The repair

There is no automatic fix, since both the sampling and the update must change. Sample from
`Categorical(probabilities)`, keep `log_prob(action)`, and backpropagate `-log_prob * reward`.

## The wrong cure

Deleting the call ends the error, and the policy no longer learns from its rewards.

## When the repair is unsafe

No fix is offered.
"""


class ReinforceCall(Rule):
    name = "reinforce-call"
    summary = "`action.reinforce(reward)` no longer exists."
    page = PAGE
    words = (".reinforce(",)

    def scan(self, project: Project, source: Source) -> Iterator[Hazard]:
        if not mentions_in(source, ["torch"]) or any(
            definitions(project, project.paths, "reinforce")
        ):
            return
        for node in mentions_in(source, ["reinforce"]):
            match source.statement(node):
                case ast.Expr(ast.Call(ast.Attribute(owner, "reinforce"), [_], []) as call):
                    if last_name(owner) != "self" and not is_version_guarded(source, call):
                        yield Hazard(HazardKind.DETECTED, location(source, call), rule=self.name)

    def explain(self, hazard: Hazard) -> Explanation:
        return Explanation(
            "`reinforce` has been removed",
            "Sampling no longer records a graph that a reward could be given to.",
            "reinforce() was removed",
            advice="Sample from `torch.distributions.Categorical`, keep each action's `log_prob`, "
            "and backpropagate the sum of `-log_prob * reward`.",
        )


RULE = ReinforceCall()
