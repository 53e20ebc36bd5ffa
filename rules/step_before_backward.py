"""An optimizer steps before a backward pass that needs the old weights."""

from __future__ import annotations

from collections.abc import Iterator

from autofix.analysis.hazards import Hazard, WriteKind
from autofix.repair import detach, joint_steps, no_grad, recompute, reorder
from autofix.repair.candidates import Candidate, RepairContext
from autofix.rule import Explanation, Rule

PAGE = """\
## The bug

Two losses are computed, and one optimizer steps before the other loss is backpropagated.

```python
actor_loss = -critic(obs, actor(obs)).mean()  # saves the critic's weights
critic_opt.zero_grad()
critic_loss.backward()
critic_opt.step()                             # overwrites them
actor_opt.zero_grad()
actor_loss.backward()                         # needs them
actor_opt.step()
```

## Why

A layer keeps a reference to its weights for the backward pass, and a step changes them in
place. Before torch 1.5 the optimizers hid their writes from autograd, so such code ran, mixing
old activations with new weights.

## The repair

autofix takes the first repair below that leaves every step's gradients unchanged:

- Backpropagate once, if it is the same loss twice.
- Swap the two updates, each with its `zero_grad`, clipping and scheduler.
- Detach a path whose gradient no step uses, such as the fakes in a discriminator's loss.
- Swap the two updates and add a `zero_grad`, if one of them lacks it.
- Move the step below the later backward pass. Give that pass `inputs=`, so that it computes
  gradients only for its own network (torch 1.8 or later). If one loop handles several optimizers,
  their steps move to a second loop.

You may instead want the later loss to use the updated weights. If the loss is computed in the same
block as the step, the report also offers to compute it after the step.

## The wrong cure

If you only move both steps to the end, the program runs, but the critic is then also trained on the
actor's loss. Detaching the critic's value leaves the actor with no signal.

## When the repair is unsafe

If no reordering keeps the gradients, the fix is unsafe. It does one of these, and says which:

- It keeps one loss's gradients out of the other network's next step.
- It detaches a term that two losses share.
- It computes the loss again after the step.
- It moves a step below its own backward pass.

`inputs=` is unsafe in code that uses checkpointing.

It is also unsafe when other code may see the gradients: a hook, a wrapper such as
DistributedDataParallel, or a package that is handed the network.
"""


class StepBeforeBackward(Rule):
    name = "step-before-backward"
    summary = "An optimizer steps before a backward pass that needs the old weights."
    page = PAGE
    has_choices = True

    def claims(self, hazard: Hazard) -> bool:
        return hazard.is_loud_overwrite and hazard.write is WriteKind.STEP

    def explain(self, hazard: Hazard) -> Explanation:
        is_next_round = any(
            (step.path, step.scope) == (later.path, later.scope) and later.line < step.line
            for step, later in zip(hazard.written[-1:], hazard.backward[-1:], strict=False)
        )
        when = "the next time that it runs, " if is_next_round else ""
        return Explanation(
            "this step changes weights that a later backward pass needs",
            "The forward pass saved the weights, and the optimizer overwrites them in place before "
            "the backward pass that reads them.",
            advice="Run that backward pass before this step. Or, to use the updated weights, "
            "repeat the forward pass that saved them after the step.",
            saved="the weights are saved here",
            written="the step overwrites them",
            backward=f"{when}this backward pass needs the old values",
            labels_say_why=True,
        )

    def repairs(self, context: RepairContext) -> Iterator[Candidate]:
        yield from joint_steps.one_pass(context)
        yield from reorder.swap_updates(context)
        yield from detach.unused_paths(context)
        yield from reorder.step_after_own_backward(context)
        yield from recompute.from_fresh_variable(context)
        yield from detach.shared_term(context)
        yield from reorder.later_pass_first(context)
        yield from no_grad.around_forward(context)
        yield from joint_steps.steps_after_loop(context)
        yield from reorder.defer_step(context)
        yield from recompute.after_update(context)


RULE = StepBeforeBackward()
