"""Weights that are frozen against the program's own intent."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from autofix.runtime.learning import reading
from autofix.runtime.learning.causes import FEWEST_STEPS, LearningCause
from autofix.runtime.learning.facts import ProcessFacts, SeenWeight, size_of
from autofix.runtime.locator import Locator
from autofix.runtime.recording import RecordedStack


def frozen_by_accident(facts: ProcessFacts, locator: Locator) -> Iterator[LearningCause]:
    flagged: dict[RecordedStack, list[SeenWeight]] = defaultdict(list)
    frozen: dict[RecordedStack, list[SeenWeight]] = defaultdict(list)
    for each in facts.weights:
        if each.is_frozen and each.flagged and not each.is_given:
            flagged[each.flagged].append(each)
        elif each.is_frozen and each.frozen and facts.steps(each) >= FEWEST_STEPS:
            frozen[each.frozen].append(each)
    for stack, weights in flagged.items():
        if not any(each.flagged == stack for each in facts.learners):
            yield LearningCause(
                "untrained-parameter",
                stack,
                "this sets an attribute that torch never reads, so it does not unfreeze {}",
                "Only tensors have `requires_grad`. On a module it is a name like any other.",
                "Call `requires_grad_(True)` on the module.",
                tuple(weights),
            )
    yield from _new_layers(facts)
    for stack, all_frozen in frozen.items():
        why = _contradiction(facts, all_frozen, reading.spots(locator, stack))
        if weights := all_frozen if why else _caught_by_a_prefix(facts, all_frozen):
            yield LearningCause(
                "untrained-parameter",
                stack,
                "this freezes {}, which an optimizer was given to train",
                why or "With no dot after it, a name such as `layers.1` also matches `layers.10`.",
                "Freeze only what is meant to stay, or unfreeze it before its own backward pass.",
                tuple(weights),
                other=facts.holders(weights)[0].made,
                label="the optimizer is made here",
            )


def _contradiction(
    facts: ProcessFacts, weights: list[SeenWeight], places: list[reading.Spot]
) -> str:
    """Most frozen weights are in an optimizer only because it got `model.parameters()`."""
    optimizer = facts.holders(weights)[0]
    never_learnt = not any(each.is_given or each.has_moved for each in weights)
    is_late = all(each.frozen_era >= optimizer.era for each in weights)
    if never_learnt and not facts.learners:
        return "No weight of the program learns."
    is_wider = any(each.frozen == weights[0].frozen and not each.holders for each in facts.weights)
    if never_learnt and (is_late or is_wider) and all(each.is_shared for each in weights):
        return "Two models share these weights, so freezing one of them freezes both."
    if never_learnt and facts.is_complete and _are_singled_out(facts, weights):
        return "The optimizer is given these weights, and not the others that this freezes."
    # A condition stands for a setting or a schedule, and a run that was stopped may end a warm-up.
    if any(map(reading.is_conditional, places)) or not facts.is_complete:
        return ""
    if optimizer.empty_steps >= max(FEWEST_STEPS, optimizer.steps - 1):
        return f"{optimizer.kind} goes on taking steps, and has no gradient for any of them."
    groups = {tuple(holder) for each in weights for holder in each.holders}
    others = {tuple(holder) for e in facts.weights if e.is_trainable for holder in e.holders}
    if never_learnt and is_late and any(group in optimizer.rated for _, group in groups - others):
        return "They have a group with a learning rate of its own, and stay frozen to the end."
    return ""


def _new_layers(facts: ProcessFacts) -> Iterator[LearningCause]:
    """A freeze that is meant for a model's old weights has caught a layer that was put in new."""
    caught: dict[RecordedStack, list[SeenWeight]] = defaultdict(list)
    for each in facts.weights if facts.is_complete else ():
        if each.is_frozen and each.frozen and not (each.is_given or each.has_moved):
            caught[each.frozen].append(each)
    training = {each.model for each in facts.learners}
    for stack, idle in caught.items():
        new = [e for e in idle if e.is_replacement and not (e.is_loaded or e.is_copy)]
        new = [each for each in new if each.model in training]
        # A new normalisation has only vectors, which start at values that need no training.
        if len(new) < len(idle) and any(len(each.shape) > 1 for each in new):
            yield LearningCause(
                "untrained-parameter",
                stack,
                "this also freezes {}, which has never been trained",
                "That layer was put in new, and keeps its random weights to the end.",
                "Freeze only what is meant to stay, or put the layer in afterwards.",
                tuple(new),
                other=new[0].made,
                label="the layer is made here",
            )


def _caught_by_a_prefix(facts: ProcessFacts, frozen: list[SeenWeight]) -> list[SeenWeight]:
    idle = [each for each in frozen if not (each.is_given or each.has_moved)]
    learning = {number for each in facts.learners for number in _numbers(facts, each)}
    numbers = {number for each in idle for number in _numbers(facts, each)} - learning
    longer = {
        (parent, number)
        for parent, number in numbers
        if (parent, number // 10) in numbers and number >= 10 and (parent, 9) in learning
    }
    # A prefix such as `layers.1` matches every longer number that begins so, and nothing between.
    missed = [
        (p, n)
        for p, n in learning
        if n >= 10 and any(p == q and n // 10 == m // 10 for q, m in longer)
    ]
    return [] if missed else [each for each in idle if longer.intersection(_numbers(facts, each))]


def _numbers(facts: ProcessFacts, weight: SeenWeight) -> list[tuple[str, int]]:
    """Each numbered module above the weight, with the path of its parent."""
    parts = facts.name(weight).split(".")
    return [(".".join(parts[:n]), int(each)) for n, each in enumerate(parts) if each.isdecimal()]


def _are_singled_out(facts: ProcessFacts, weights: list[SeenWeight]) -> bool:
    """Whether a broad freeze has also caught a few weights that were picked for training."""
    models = {each.model for each in weights}
    unheld = [each for each in facts.weights if each.model in models and not each.holders]
    caught = [each for each in unheld if each.frozen == weights[0].frozen]
    return size_of(caught) > size_of(weights) and all(each.is_frozen for each in unheld)
