"""What the tracer saw happen to each weight and optimizer of one process."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, fields, replace
from functools import cached_property
from math import prod
from typing import TYPE_CHECKING, TypeVar

from autofix.runtime.recording import Ending, Event, RecordedStack, Recording

if TYPE_CHECKING:
    from _typeshed import DataclassInstance

_Facts = TypeVar("_Facts", bound="DataclassInstance")


@dataclass(frozen=True)
class GradientLoss:
    """A place at which what was computed from a weight stopped passing gradients to it."""

    kind: str
    stack: RecordedStack
    operation: str
    back: RecordedStack
    """Where numbers that left torch may have come back."""
    is_target: bool
    """Whether the value was compared with one that has a graph, and went into no layer."""
    is_idle: bool
    """Whether the value was only added to the loss, so that no gradient shows it."""


@dataclass(frozen=True, eq=False)
class SeenWeight:
    model: int
    """The number of the weight's model. It is negative if the weight belongs to no module."""
    path: str
    rank: int
    """The weight's position in its model."""
    shape: list[int]
    holders: list[list[int]]
    """Each optimizer that has held it, with the group."""
    passes: int
    """How many backward passes had it in their graph."""
    order: int | None
    """When a forward pass first used it."""
    follows_held: bool
    """Whether the weight's layer takes what was computed from weights that an optimizer holds."""
    follows_data: bool
    """Whether the weight's layer, in some call, takes a graph with no optimizer's weights."""
    precedes_held: bool
    missed_by: list[int]
    """The optimizers that stepped on nothing, just after a pass for unheld weights alone."""
    gradient: float
    has_moved: bool | None
    is_trainable: bool
    """Whether the weight needed a gradient at some time. `is_frozen` is about the end."""
    is_frozen: bool
    is_given: bool
    is_nonzero: bool
    is_spoilt: bool
    is_training: bool
    is_bare: bool
    """Whether the weight belongs to no layer."""
    is_shared: bool
    """Whether two models have it."""
    is_loaded: bool
    is_replacement: bool
    """Whether the weight belongs to a new layer that took another's place in a model."""
    is_copy: bool
    copies_learner: bool
    is_listed: bool
    """Whether the weight's module keeps it where `parameters()` does not look."""
    is_blank: bool
    """Whether the weight started as zeros."""
    in_constructor: bool
    in_forward: bool
    joined_era: int
    """An era is the number of optimizers that had been made."""
    frozen_era: int
    thawed_era: int
    made: RecordedStack
    listed: RecordedStack
    joined: RecordedStack
    """Where the weight came into a module that is older than an optimizer."""
    flagged: RecordedStack
    """Where `requires_grad = True` was set on a module above it."""
    frozen: RecordedStack
    thawed: RecordedStack
    backward: RecordedStack
    losses: tuple[GradientLoss, ...]

    @property
    def size(self) -> int:
        return prod(self.shape)

    @property
    def layer(self) -> tuple[int, str]:
        return self.model, self.path.rpartition(".")[0]

    @property
    def learns(self) -> bool:
        return self.is_nonzero and (bool(self.holders) or bool(self.has_moved))


@dataclass(frozen=True, eq=False)
class SeenOptimizer:
    kind: str
    era: int
    steps: int
    empty_steps: int
    """The steps at the end that had no gradient."""
    wasted_steps: int
    """How many steps came after their gradients had been zeroed."""
    thinned_steps: int
    """How many steps had only the last of several batches."""
    summed_steps: int
    """How many steps also had the gradients of the step before."""
    unread_drops: int
    """How often the optimizer's gradients were zeroed with no step, and unread."""
    has_empty_group: bool
    rated: list[int]
    """The groups whose learning rate was not always zero."""
    made: RecordedStack
    stepped: RecordedStack
    backward: RecordedStack
    first_backward: RecordedStack
    zeroed: RecordedStack


@dataclass(frozen=True)
class SeenModel:
    name: str
    made: RecordedStack
    era: int


@dataclass(frozen=True)
class Overflow:
    """The operation at which a gradient first was not finite."""

    operation: str
    stack: RecordedStack
    backward: RecordedStack
    has_finite_operands: bool
    is_half: bool
    """Whether this may be an overflow of float16, which a scaler backs off from."""
    harm: str
    """ "weights" if they are no longer finite, "raised" if anomaly mode ended the pass."""
    error: str
    streak: int
    """The passes with such gradients since the last sound step."""


@dataclass(frozen=True)
class ProcessFacts:
    weights: tuple[SeenWeight, ...]
    optimizers: tuple[SeenOptimizer, ...]
    models: tuple[SeenModel, ...]
    overflow: Overflow | None
    passes: int
    is_sharded: bool
    is_complete: bool
    """Whether the program ran to its end, so that what has not happened never does."""

    @cached_property
    def learners(self) -> list[SeenWeight]:
        return [each for each in self.weights if each.learns]

    def name(self, weight: SeenWeight) -> str:
        model = self.models[weight.model].name if weight.model >= 0 else ""
        nameless = "(not in the model)" if weight.made else "(plain tensor)"
        return ".".join(filter(None, (model, weight.path))) or nameless

    def holders(self, weights: Iterable[SeenWeight]) -> list[SeenOptimizer]:
        numbers = sorted({number for each in weights for number, _ in each.holders})
        return [self.optimizers[number] for number in numbers if number < len(self.optimizers)]

    def held_by(self, optimizer: SeenOptimizer) -> list[SeenWeight]:
        own = self.optimizers.index(optimizer)
        return [each for each in self.weights if any(own == number for number, _ in each.holders)]

    def steps(self, weight: SeenWeight) -> int:
        return max((each.steps for each in self.holders([weight])), default=0)

    def is_at_rest(self, weights: Iterable[SeenWeight]) -> bool:
        """A module in `eval()` beside others that train is a teacher, a critic or a backbone."""
        is_training = any(each.is_training for each in self.learners)
        return is_training and not any(each.is_training for each in weights)

    def is_pretrained(self, weights: Iterable[SeenWeight]) -> bool:
        """Whether these weights were loaded, beside others that learn from scratch."""
        return all(e.is_loaded for e in weights) and not all(e.is_loaded for e in self.learners)

    def in_model(self, model: int) -> list[SeenWeight]:
        return [each for each in self.weights if each.model == model >= 0]


def size_of(weights: Iterable[SeenWeight]) -> int:
    return sum(each.size for each in weights)


def facts_of(recording: Recording) -> list[ProcessFacts]:
    """The facts of each process. A weight that learns in one rank is taken to learn in all."""
    if recording.counts["learning-failed"]:
        return []
    is_over = recording.ending is Ending.EXITED and not recording.has_failed
    processes = [_facts(event, is_over) for event in recording.learning]
    if len(processes) < 2:
        return processes
    best = {(a.name(w), w.made): w for a in processes for w in a.learners}

    def shared(facts: ProcessFacts, weight: SeenWeight) -> SeenWeight:
        twin = best.get((facts.name(weight), weight.made))
        if twin is None or weight.learns:
            return weight
        learnt = {"gradient": twin.gradient, "has_moved": twin.has_moved or not weight.holders}
        return replace(weight, is_given=True, is_nonzero=True, **learnt)  # type: ignore[arg-type]

    return [replace(a, weights=tuple(shared(a, w) for w in a.weights)) for a in processes]


def _facts(event: Event, is_over: bool) -> ProcessFacts:
    def read(kind: type[_Facts], raw: Event) -> _Facts:
        placed = (each.name for each in fields(kind) if each.type == "RecordedStack")
        return kind(**raw | {name: event["stacks"][raw[name]] for name in placed})

    weights = (
        read(SeenWeight, raw | {"losses": tuple(read(GradientLoss, e) for e in raw["losses"])})
        for raw in event["weights"]
    )
    return ProcessFacts(
        tuple(weights),
        tuple(read(SeenOptimizer, each) for each in event["optimizers"]),
        tuple(read(SeenModel, each) for each in event["models"]),
        event["overflow"] and read(Overflow, event["overflow"]),
        event["passes"],
        event["is_sharded"],
        is_over and event["is_final"],
    )
