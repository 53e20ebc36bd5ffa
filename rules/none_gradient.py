"""A gradient is used after `zero_grad` has set it to None."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from autofix.analysis.hazards import Hazard
from autofix.analysis.observation import Observation
from autofix.analysis.stacks import stack_entries
from autofix.domain.autograd import Action
from autofix.domain.graph import Backward, Leaf
from autofix.domain.storage import Role
from autofix.domain.values import ProgramPoint
from autofix.index.mentions import last_name
from autofix.libraries.pytorch.unseen import METHOD_CALL, MODULE_CALL, UNSEEN_CALL
from autofix.libraries.read_facts import ZERO_GRAD_GIVES_NONE
from autofix.repair.candidates import Candidate, RepairContext, edits_of, retraining
from autofix.rewrite import expressions
from autofix.rule import Explanation, Rule
from autofix.syntax.source import Source

PAGE = """\
## The bug

Code from before torch 2.0 expects zeros in `.grad` after `zero_grad()`.

```python
optimizer.zero_grad()
for p, g in zip(model.parameters(), gradients):
    p.grad += g
```

## Why

`zero_grad()` now sets each gradient to None, and it stays so until a backward pass reaches it. A
project that pins an older torch gets no finding.

## The repair

Pass `set_to_none=False`.

## The wrong cure

Skipping the parameters whose gradient is None ends the error, and they stop learning.

## When the repair is unsafe

Always. With zeros instead of None, momentum and weight decay also move the parameters that got no
gradient. Older releases did the same.
"""


class NoneGradient(Rule):
    name = "none-gradient"
    summary = "A gradient is used after `zero_grad` has set it to None."
    page = PAGE

    def detect(self, run: Observation) -> Iterator[Hazard]:
        if run.machine.project.uses_torch_before(ZERO_GRAD_GIVES_NONE):
            return
        for point, leaf, cleared in run.machine.journal.empty_reads:
            form = _use(point.frame.source, point.node)
            if (
                form
                and cleared
                and _is_plain_zeroing(cleared)
                and _stays_empty(run, cleared, point, leaf)
            ):
                yield from run.hazard(self.name, cleared, form=form, written=point, is_silent=False)

    def explain(self, hazard: Hazard) -> Explanation:
        is_operand = hazard.form == "operand"
        return Explanation(
            "this sets the gradients to None, and later code computes with them",
            "Since torch 2.0, `zero_grad()` leaves None where it used to leave zeros.",
            "unsupported operand type(s)" if is_operand else "'NoneType' object has no attribute",
            advice="Pass `set_to_none=False`.",
            written="it is still None here",
        )

    def repairs(self, context: RepairContext) -> Iterator[Candidate]:
        match context.locate(context.hazard.blame):
            case source, ast.Call() as call:
                edit = expressions.set_keyword(source, call, "set_to_none", "False")
                change = (
                    "A step then also moves parameters that got no gradient, as before torch 2.0."
                )
                yield retraining(edits_of(edit), "Pass `set_to_none=False`.", change)


def _use(source: Source, node: ast.AST) -> str:
    """How the read fails on None, if it does."""
    parent = source.parents.get(node)
    if source.is_model or any(isinstance(each, ast.Try) for each in source.ancestors(node)):
        return ""
    if isinstance(parent, ast.AugAssign | ast.BinOp):
        return "operand"
    return "owner" if isinstance(parent, ast.Attribute) else ""


def _is_plain_zeroing(point: ProgramPoint) -> bool:
    call = point.node
    is_bare = isinstance(call, ast.Call) and not (call.args or call.keywords)
    return is_bare and last_name(call) == "zero_grad" and not point.frame.source.is_model


def _stays_empty(run: Observation, cleared: ProgramPoint, read: ProgramPoint, leaf: Leaf) -> bool:
    """No pass may have reached it, through code out of sight or on another path."""
    between = [each for each in run.passes if cleared.time < each.point.time < read.time]
    for backward in between:
        unseen = leaf.storage.role is Role.PARAMETER and any(
            node.operation in (UNSEEN_CALL, MODULE_CALL, METHOD_CALL) for node in backward.visited
        )
        # A part that one pass leaves out while it reaches others may hang on an option.
        if unseen or not backward.roots or _reaches_siblings(run, backward, leaf):
            return False
    scopes = {frame.definition for each in (cleared, read) for frame, _ in stack_entries(each)}
    return not any(s.function(node) in scopes for s, node in run.unrun(["backward"], cleared, read))


def _reaches_siblings(run: Observation, backward: Backward, leaf: Leaf) -> bool:
    zeros = (
        each.leaves for each in run.updates if each.action is Action.ZERO and leaf in each.leaves
    )
    return any(not backward.gradients.keys().isdisjoint(each) for each in zeros)


RULE = NoneGradient()
