"""Weights that an optimizer holds and that no gradient reaches, because the graph is cut."""

from __future__ import annotations

import ast
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from itertools import takewhile

from autofix.index.mentions import last_name
from autofix.runtime.learning import reading
from autofix.runtime.learning.causes import FEWEST_STEPS, LearningCause
from autofix.runtime.learning.facts import GradientLoss, ProcessFacts, SeenWeight
from autofix.runtime.locator import Locator

_CUTS = "this cuts the graph, so no gradient reaches {}"
_KEEP = (
    "Compute the value from the tensors, with differentiable torch operations. If these weights "
    "are meant to stay as they are, say so with `requires_grad_(False)`."
)
_THROUGH = (
    "Use a differentiable form, or pass the gradient straight through with "
    "`x + (f(x) - x).detach()`."
)
_TEXTS = {
    "detach": (_CUTS, "The result has the values, and not the graph.", _KEEP),
    "number": (_CUTS, "Python's and numpy's numbers have no graph.", _KEEP),
    "no-grad": (
        _CUTS,
        "The weights are used while gradients are off.",
        "Keep gradients on for this call in training, and sample with `rsample`. If these weights "
        "are meant to stay as they are, say so with `requires_grad_(False)`.",
    ),
    "flat": (
        _CUTS,
        "Indices, integers and truth values have no gradient.",
        "Let the loss depend on the scores too: weight the choice by its probability, or use "
        "`gumbel_softmax(hard=True)`.",
    ),
    "checkpoint": (
        "this checkpoint's result has no graph, so no gradient reaches {}",
        "A reentrant checkpoint joins the graph only if one of its inputs needs a gradient.",
        "Pass `use_reentrant=False`.",
    ),
    "function": (
        "this custom Function passes no gradient on to {}",
        "A Function gives gradients only to its arguments, and only those that `backward` returns.",
        "Pass the tensors as arguments of `apply`, and return a gradient for each from `backward`.",
    ),
    "zero": (
        "the derivative here is always zero, so only zeros reach {}",
        "Every path from the loss to these weights leads through it.",
        _THROUGH,
    ),
    "softmax": (
        "this softmax is over a single element, so only zeros reach {}",
        "Its result is the same whatever goes in.",
        "Name the dimension that holds the alternatives.",
    ),
    "draw": (
        "this draws a sample with no derivative, so only zeros reach {}",
        "Every path from the loss to these weights leads through it.",
        "Write `mean + std * torch.randn_like(std)`, or use a distribution's `rsample`.",
    ),
    "unused": (
        "this result is never used, so no gradient reaches {}",
        "It is computed in every step and then dropped.",
        "Use the result, or return it. A forward hook changes the output only if it returns one.",
    ),
}


def cut_graphs(facts: ProcessFacts, locator: Locator) -> Iterator[LearningCause]:
    starved = [
        each
        for each in facts.weights
        if each.losses and not each.is_nonzero and facts.steps(each) >= FEWEST_STEPS
        # Weight decay moves a weight whose gradient is zero. Any other is an average.
        if each.is_given or not each.has_moved
    ]
    alike: dict[tuple[GradientLoss, ...], list[SeenWeight]] = defaultdict(list)
    for weight in starved:
        alike[weight.losses].append(weight)
    found: dict[GradientLoss, list[SeenWeight]] = defaultdict(list)
    for losses, weights in alike.items():
        if (loss := _likeliest(losses, locator)) is not None:
            found[loss] += weights
    for loss, weights in found.items():
        places = reading.spots(locator, loss.stack)
        if places and (cause := _cause(facts, loss, weights, places)):
            yield cause


def _likeliest(losses: tuple[GradientLoss, ...], locator: Locator) -> GradientLoss | None:
    """A detach on the way to numpy is to blame only as a part of that trip."""
    borne_out = [
        each
        for each in losses
        if each.kind != "number"
        or reading.flows(reading.spots(locator, each.stack), reading.spots(locator, each.back))
    ]
    best = min(borne_out, key=lambda e: (e.is_target, e.kind == "flat", _detour(e)), default=None)
    # A value that has a use on any of its ways to the loss is not idle.
    return best and replace(best, back=(), is_idle=all(each.is_idle for each in borne_out))


def _detour(loss: GradientLoss) -> int:
    """How many lines and calls away from where it left torch a number is a tensor again.

    A check of arguments also makes a number, and is far from where another one comes back.
    """
    pairs = zip(loss.stack, loss.back, strict=False)
    shared = takewhile(lambda pair: str(pair[0]) == str(pair[1]), pairs)
    return len(loss.back) - len(list(shared))


def _cause(
    facts: ProcessFacts, loss: GradientLoss, weights: list[SeenWeight], places: list[reading.Spot]
) -> LearningCause | None:
    kind, stack = loss.kind, loss.stack
    if kind == "unused":
        if (spot := reading.dropping(places)) is None:
            return None
        stack = (reading.frame_of(spot),)
    elif kind == "zero" and "Softmax" in loss.operation:
        # Attention to a single token is no mistake, and it is a library's layer that computes it.
        call = places[0][1]
        if not (isinstance(call, ast.Call) and "softmax" in last_name(call.func).lower()):
            return None
        kind = "softmax"
    elif kind == "zero":
        kind = "draw" if loss.operation in ("Normal", "Bernoulli") else kind
    else:
        stop = reading.stop_of(kind, places)
        if _may_be_meant(facts, loss, weights, stop):
            return None
        stack = (reading.frame_of(stop.spot),) if stop and kind == "no-grad" else stack
    message, why, advice = _TEXTS[kind]
    optimizer = max(facts.holders(weights), key=lambda each: each.steps)
    why += f" {optimizer.kind} holds the weights, and they learnt nothing in any of its steps."
    backward = weights[0].backward or optimizer.backward
    return LearningCause("graph-cut", stack, message, why, advice, tuple(weights), backward)


def _may_be_meant(
    facts: ProcessFacts, loss: GradientLoss, weights: list[SeenWeight], stop: reading.Stop | None
) -> bool:
    """A cut may be meant if it serves what learns, and nothing asks for its weights to learn."""
    if any(each.copies_learner for each in weights):
        return True
    if stop and stop.is_optional and facts.learners:
        return True
    if _is_chosen(facts, weights):
        return False
    if loss.kind != "checkpoint" and facts.is_at_rest(weights):
        return True
    if stop and facts.is_pretrained(weights):
        return True
    is_backbone = not any(each.follows_held for each in weights)
    return not loss.is_idle and (loss.is_target or bool(stop and stop.is_local and is_backbone))


def _is_chosen(facts: ProcessFacts, weights: list[SeenWeight]) -> bool:
    """Whether the program asks for these to learn, and does not just pass `model.parameters()`."""
    if not facts.learners:
        return True
    groups = {tuple(holder) for each in weights for holder in each.holders}
    if groups - {tuple(holder) for each in facts.learners for holder in each.holders}:
        return True
    for model in {each.model for each in weights}:
        fellows = facts.in_model(model)
        if not any(each.learns for each in fellows):
            return True
        # Where a part is frozen or left out by name, the rest is meant to learn.
        if any(not each.is_trainable or not each.holders for each in fellows):
            return not facts.is_at_rest(weights)
    return False


def blank_factors(facts: ProcessFacts) -> Iterator[LearningCause]:
    """The products of two factors that both start at zero, so that neither gets a gradient."""
    blanks = defaultdict(list)
    for each in facts.weights:
        is_stuck = each.is_given and not each.is_nonzero and not each.losses
        if is_stuck and each.is_blank and len(each.shape) > 1 and facts.steps(each) > FEWEST_STEPS:
            blanks[each.model, each.made[:-1]].append(each)
    for weights in blanks.values():
        if len({each.made for each in weights}) > 1:
            yield LearningCause(
                "untrained-parameter",
                weights[0].made,
                "both factors start at zero, so only zeros reach {}",
                "The gradient of each factor is a multiple of the other.",
                "Give one of the two random values.",
                tuple(weights),
                weights[0].backward,
            )
