"""Weights that get gradients, and that no optimizer holds."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator

from autofix.runtime.learning.causes import FEWEST_STEPS, LearningCause
from autofix.runtime.learning.facts import ProcessFacts, SeenOptimizer, SeenWeight, size_of
from autofix.runtime.recording import RecordedStack

_OPTIMIZER_LAST = "Make the optimizer after the last change to the model."
_TEXTS = {
    "replaced": (
        "this makes new weights after the optimizer was made, so nothing trains {}",
        "The optimizer still holds the old ones, which get no gradient.",
        "Make the optimizer afterwards, or copy the values into the weights that it holds.",
    ),
    "stale": (
        "this optimizer holds other weights than those of {}, so nothing trains them",
        "Its own have the same shapes and get no gradient, as if the model had been made again.",
        _OPTIMIZER_LAST,
    ),
    "late": (
        "this adds {} after the optimizer was made, so nothing trains it",
        "An optimizer holds only the parameters that it was created with.",
        _OPTIMIZER_LAST,
    ),
    "thawed": (
        "this unfreezes {}, which the optimizer does not hold",
        "The weights were still frozen when the optimizer's parameters were chosen.",
        "Hand them over with `add_param_group`, or give the optimizer all of them from the start.",
    ),
    "listed": (
        "`parameters()` does not find what is kept here, so nothing trains {}",
        "It finds only modules and `nn.Parameter`s, and does not look into lists or dictionaries.",
        "Use an `nn.ModuleList`, an `nn.ModuleDict`, an `nn.ParameterList` or an `nn.Parameter`.",
    ),
    "converted": (
        "this parameter is not registered in its module, so nothing trains it",
        "Only what `nn.Parameter` returns is registered, and a scaled, cast or moved copy is not.",
        "Call `nn.Parameter` last, on the finished data.",
    ),
    "rebuilt": (
        "this builds new weights at every call, so they never learn",
        "Each call starts from fresh weights, which no optimizer holds.",
        "Build them once, in `__init__`.",
    ),
    "omitted": (
        "this optimizer is not given {}",
        "Those weights get gradients in every step, and never change.",
        "Add them to the optimizer's parameters. If they are meant to stay as they are, say so "
        "with `requires_grad_(False)`.",
    ),
}


def left_out(facts: ProcessFacts) -> Iterator[LearningCause]:
    stepping = [each for each in facts.optimizers if each.steps >= FEWEST_STEPS]
    if not stepping or facts.is_sharded:
        return
    unheld = [e for e in facts.weights if e.is_nonzero and not e.holders and not e.has_moved]
    yield from _rebuilt(unheld)
    unheld = [e for e in unheld if e.passes >= FEWEST_STEPS and e.has_moved is False]
    orphans = _orphans(facts)
    if not any(each.is_given for each in orphans):
        unheld = [each for each in unheld if not each.copies_learner]
    groups: dict[tuple[str, RecordedStack, int], list[SeenWeight]] = defaultdict(list)
    for weight in unheld:
        form, stack = _form(facts, weight, orphans)
        groups[form, stack, weight.model].append(weight)
    for (form, stack, model), weights in groups.items():
        kin = facts.holders(facts.in_model(model)) or facts.holders(orphans)
        optimizer = _nearest(facts, weights, [e for e in kin if e in stepping] or stepping)
        if form == "replaced" and not stack:  # They are older than the tracing.
            form = "stale"
        elif form != "replaced" and facts.is_at_rest(weights):
            continue
        if form != "omitted" or _is_oversight(facts, weights, optimizer):
            yield _cause(form, stack or optimizer.made or optimizer.stepped, weights, optimizer)


def _cause(
    form: str, stack: RecordedStack, weights: list[SeenWeight], optimizer: SeenOptimizer | None
) -> LearningCause:
    made = optimizer.made if optimizer and optimizer.made != stack else ()
    return LearningCause(
        "untrained-parameter",
        stack,
        *_TEXTS[form],
        tuple(weights),
        weights[0].backward,
        made,
        "the optimizer is made here",
    )


def _orphans(facts: ProcessFacts) -> list[SeenWeight]:
    """What an optimizer holds in vain, and no model that learns has any more."""
    active = {each.model for each in facts.learners if each.model >= 0}
    unused = [e for e in facts.weights if e.is_trainable and not (e.is_given or e.has_moved)]
    orphans = [each for each in unused if facts.steps(each) and each.model not in active]
    idle = (each for each in facts.optimizers if each.empty_steps >= FEWEST_STEPS)
    return orphans + [e for each in idle for e in facts.held_by(each) if not e.is_frozen]


def _form(
    facts: ProcessFacts, weight: SeenWeight, orphans: list[SeenWeight]
) -> tuple[str, RecordedStack]:
    fellows = facts.holders(facts.in_model(weight.model))
    newest = max((each.era for each in fellows), default=0)
    former = facts.holders(each for each in orphans if each.shape == weight.shape)
    if weight.joined and weight.joined_era >= newest and (fellows or former):
        return "replaced" if former else "late", weight.joined
    if former and weight.model >= 0 and facts.models[weight.model].era >= former[0].era:
        return "replaced", facts.models[weight.model].made
    if former and weight.model < 0:
        return "replaced", weight.made
    if weight.is_listed and fellows:
        return "listed", weight.listed or weight.made
    if weight.thawed and fellows and weight.thawed_era >= newest > weight.frozen_era:
        return ("thawed", weight.thawed) if weight.frozen else ("omitted", ())
    if weight.model < 0 and weight.in_constructor and weight.path:
        return "converted", weight.made
    return "omitted", ()


def _nearest(
    facts: ProcessFacts, weights: list[SeenWeight], optimizers: list[SeenOptimizer]
) -> SeenOptimizer:
    """The one that steps after their own backward pass, or that the same pass feeds."""
    if _has_own_pass(weights) and weights[0].missed_by[-1] < len(facts.optimizers):
        return facts.optimizers[weights[0].missed_by[-1]]
    own = weights[0].backward
    return max(optimizers, key=lambda e: (e.backward == own, e.first_backward == own, e.era))


def _has_own_pass(weights: list[SeenWeight]) -> bool:
    return len(weights[0].missed_by) >= FEWEST_STEPS


def _is_oversight(facts: ProcessFacts, weights: list[SeenWeight], optimizer: SeenOptimizer) -> bool:
    """Leaving weights out is also a way to freeze them. That suits a large or pretrained part."""
    learners, fellows = facts.learners, facts.in_model(weights[0].model)
    if not learners:
        return False
    # A group is empty if a filter has matched nothing, or a generator was used up.
    if optimizer.has_empty_group or _has_own_pass(weights):
        return True
    frozen = [each for each in fellows if not each.is_trainable]
    if size_of(frozen) > size_of(weights) and any(each.learns for each in fellows):
        return True
    if facts.is_pretrained(weights) or size_of(weights) >= size_of(learners):
        return False
    return all(each.is_bare for each in weights) or not _has_a_fixed_role(facts, weights)


def _has_a_fixed_role(facts: ProcessFacts, weights: list[SeenWeight]) -> bool:
    """What is kept fixed makes a target, prepares the input, or judges the output."""
    is_apart = not any(each.learns for each in facts.in_model(weights[0].model))
    is_network = len({each.layer for each in weights}) > 1
    is_loaded = all(each.is_loaded for each in weights)
    follows = any(each.follows_held for each in weights)
    if not any(each.precedes_held for each in weights):
        # A judge of features sees the data too, and a lone new layer at the end is a head.
        compares = any(each.follows_held and each.follows_data for each in weights)
        return not follows or compares or (is_apart and (is_network or is_loaded))
    first = min((each.order for each in facts.learners if each.order is not None), default=None)
    if follows or (first is not None and any((each.order or 0) >= first for each in weights)):
        return False
    # A lone first layer is a table or a projection, and one statement builds a stack to slice.
    is_sliced = not {e.made for e in weights}.isdisjoint(e.made for e in facts.learners)
    return is_apart or is_loaded or is_sliced or not is_network


def _rebuilt(unheld: list[SeenWeight]) -> Iterator[LearningCause]:
    """Layers that one line makes again and again, each for a single backward pass."""
    passing = [
        e for e in unheld if e.passes == 1 and e.in_forward and not (e.is_copy or e.is_loaded)
    ]
    # A kernel that the program fills in itself is a constant.
    passing = [each for each in passing if each.model >= 0 or not each.path]
    generations = Counter((each.made, each.size) for each in passing)
    again = [e for e in passing if generations[e.made, e.size] > FEWEST_STEPS]
    for stack in dict.fromkeys(each.made for each in again):
        yield _cause("rebuilt", stack, [each for each in again if each.made == stack], None)
