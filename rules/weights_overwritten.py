"""Weights or buffers are overwritten between a forward and its backward pass."""

from __future__ import annotations

from collections.abc import Iterator

from autofix.analysis.hazards import Hazard, WriteKind
from autofix.repair import (
    clone,
    detach,
    lightning_hook,
    no_grad,
    out_of_place,
    recompute,
    regroup,
    reorder,
)
from autofix.repair.candidates import Candidate, RepairContext
from autofix.rule import Explanation, Rule

PAGE = """\
## The bug

Parameters or a buffer are written after a forward pass has used them, and before its backward
pass.

```python
old_probs = old_policy(states)                    # saves old_policy's weights
loss = ppo_loss(policy(states), old_probs)
old_policy.load_state_dict(policy.state_dict())   # overwrites them
loss.backward()                                   # needs them
```

## Why

`load_state_dict`, `copy_` and the like write in place, also under `no_grad` and also when the
values stay the same. The backward pass visits every network that the loss depends on, whether
or not an optimizer owns it.

## The repair

- Move the write below the backward pass; in Lightning, to `on_after_backward`.
- Detach the output of a network whose gradient nothing uses.
- Clone the buffer where it is saved, or write to a fresh one.
- First-order meta-learning reloads the weights in a loop over tasks. Call `backward` on each task's
  loss inside that loop, and call `zero_grad` before the loop.

## The wrong cure

Writing through `.data` removes the error and leaves the gradients wrong.

## When the repair is unsafe

When none of the repairs above keeps the results. The fix then computes the loss again after the
write, with the new weights. That is the right repair if you perturb the weights on purpose, as in
adversarial training.

It is also unsafe when other code may see the gradients: a hook, a wrapper such as
DistributedDataParallel, or a package that is handed the network.
"""


class WeightsOverwritten(Rule):
    name = "weights-overwritten"
    summary = "Weights or buffers are overwritten between a forward and its backward pass."
    page = PAGE
    has_choices = True

    def claims(self, hazard: Hazard) -> bool:
        return hazard.is_loud_overwrite and hazard.on_weights and hazard.write is not WriteKind.STEP

    def explain(self, hazard: Hazard) -> Explanation:
        if hazard.writer == "broadcast_buffers":
            return Explanation(
                "DistributedDataParallel overwrites the buffers that an earlier call has saved",
                "Up to torch 2.11, each call broadcasts the buffers in place, and batch norm "
                "saves its running statistics.",
                advice="Pass `broadcast_buffers=False`, or join the inputs and call it once.",
                backward="this backward pass needs the old values",
            )
        name = hazard.writer_as_written or hazard.writer
        writer = "this assignment" if name == "assignment" else f"`{name}`"
        return Explanation(
            f"{writer} overwrites weights or a buffer that a later backward pass needs",
            "The forward pass saved the tensor, and it is written in place before "
            "the backward pass.",
            advice="Move the write below the backward pass, or give the forward pass a copy.",
            backward="this backward pass needs the old values",
            labels_say_why=True,
        )

    def repairs(self, context: RepairContext) -> Iterator[Candidate]:
        if context.hazard.writer == "broadcast_buffers":
            return
        if reorder.is_perturbation(context):
            yield from recompute.after_update(context)
            return
        yield from reorder.write_after_backward(context)
        yield from lightning_hook.after_backward(context)
        yield from detach.unused_paths(context)
        yield from no_grad.around_forward(context)
        yield from clone.at_save(context)
        yield from reorder.swap_updates(context)
        yield from out_of_place.fresh_buffer(context)
        yield from clone.before_write(context, attributes=True)
        yield from regroup.pass_for_each_term(context)
        yield from reorder.defer_step(context)
        yield from recompute.after_update(context)


RULE = WeightsOverwritten()
