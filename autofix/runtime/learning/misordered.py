"""Optimizers whose steps never come, or come with the wrong gradients."""

from __future__ import annotations

from collections.abc import Iterator

from autofix.runtime.learning.causes import FEWEST_STEPS, LearningCause
from autofix.runtime.learning.facts import ProcessFacts, SeenOptimizer

_RULE = "update-order"


def wrong_updates(facts: ProcessFacts) -> Iterator[LearningCause]:
    for optimizer in facts.optimizers:
        if cause := _cause(facts, optimizer):
            yield cause


def _cause(facts: ProcessFacts, optimizer: SeenOptimizer) -> LearningCause | None:
    steps, backward = optimizer.steps, optimizer.backward
    fed = tuple(each for each in facts.held_by(optimizer) if each.is_nonzero)
    if not fed or any(each.is_spoilt for each in fed):
        return None
    is_still = facts.is_complete and not any(each.has_moved for each in fed)
    is_alone = not any(each.steps for each in facts.holders(fed) if each is not optimizer)
    if is_alone and optimizer.wasted_steps == steps >= FEWEST_STEPS:
        return LearningCause(
            _RULE,
            optimizer.zeroed,
            "this drops the gradients before their step, so nothing trains {}",
            "Every step of the run came after the gradients had been zeroed.",
            "Zero the gradients before the backward pass, or after the step.",
            fed,
            backward,
            optimizer.stepped,
            "the step",
        )
    if optimizer.thinned_steps >= max(FEWEST_STEPS, steps - 1):
        return LearningCause(
            _RULE,
            optimizer.zeroed,
            "this drops the accumulated gradients, so the step uses only the last batch",
            "The zeroing runs for every batch, but the step does not.",
            "Zero the gradients only after a step.",
            fed,
            backward,
            optimizer.stepped,
            "the step",
        )
    if optimizer.summed_steps == steps - 1 >= FEWEST_STEPS:
        return LearningCause(
            _RULE,
            optimizer.stepped,
            "this step also uses the gradients of every earlier step",
            "Nothing zeroes them in between, and each backward pass adds to what is there.",
            "Call `zero_grad` once for each step.",
            fed,
            backward,
        )
    if is_still and is_alone and not steps and optimizer.unread_drops >= FEWEST_STEPS:
        return LearningCause(
            _RULE,
            optimizer.made or backward,
            "this optimizer never takes a step, so nothing trains {}",
            "Its gradients are computed and then zeroed, again and again.",
            "Call its `step()` between the backward pass and `zero_grad()`.",
            fed,
            backward,
        )
    if is_still and steps > FEWEST_STEPS and not optimizer.rated:
        return LearningCause(
            _RULE,
            optimizer.made or optimizer.stepped,
            "this optimizer's learning rate is zero at every step, so nothing trains {}",
            "The weights get gradients, and the program ends with them as they were.",
            "If a schedule starts at zero, call its `step()` after each of the optimizer's.",
            fed,
            backward,
        )
    return None


def empty_steps(facts: ProcessFacts) -> Iterator[LearningCause]:
    """The steps that had no gradient, for a run in which nothing learns for no known cause."""
    if any(each.is_nonzero and each.has_moved for each in facts.weights):
        return
    for optimizer in facts.optimizers:
        held = facts.held_by(optimizer)
        is_idle = optimizer.empty_steps == optimizer.steps >= FEWEST_STEPS
        if is_idle and facts.passes >= FEWEST_STEPS and not any(e.has_moved for e in held):
            yield LearningCause(
                "untrained-parameter",
                optimizer.made or optimizer.stepped,
                "no gradient ever reaches what this optimizer holds, so nothing learns",
                "The loss is computed from other tensors than the ones that it was given.",
                "Give it the parameters of the model that computes the loss, once that is final.",
                tuple(held),
                optimizer.backward,
            )
