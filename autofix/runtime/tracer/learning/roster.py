"""Every weight of the program: its name, its place in a model, and what has happened to it."""

from __future__ import annotations

import ast
import linecache
import math
import re
from typing import Any, Iterator, NamedTuple

import torch
from torch.nn import Module

from ..stacks import Stack, span_of
from . import measures, origins

_MOST_WEIGHTS = 20_000
_MOST_MEMBERS = 256
"""A longer list holds data, not layers."""
_SHARDERS = ("torch.distributed.fsdp", "torch.distributed._composable", "deepspeed", "fairscale")
_ASSIGNMENT = re.compile(r"\s*(?:\w+\.)*(\w+)\s*(?::[^=]+)?=(?!=)")


class Seat(NamedTuple):
    """Where a weight lies in a model."""

    model: int = -1
    path: str = ""
    rank: int = 0
    """The weight's position among all weights, in the order of the models."""
    is_training: bool = True
    is_bare: bool = True
    """Whether the weight is in no layer: in nothing, or directly in a module with children."""
    listed: Stack | None = None
    """Where a container or a plain tensor on its path was set, which `parameters()` skips."""
    joined: tuple[Stack, int] = ((), 0)
    """Where and when the weight came into a module that is older than an optimizer."""
    flagged: Stack = ()
    """Where `requires_grad = True` was set on a module above it, which has no effect."""


class Weight:
    def __init__(self, tensor: torch.Tensor) -> None:
        self.origin = origins.of(tensor)
        self.seat, self.shape = Seat(), [0]
        self.is_trainable = self.is_frozen = self.was_training = self.is_shared = False
        self.holders: set[tuple[int, int]] = set()
        """Each optimizer that has held it, with the group."""
        self.passes = 0
        """How many backward passes had it in their graph."""
        self.backward: Stack = ()
        self.order: int | None = None
        """When a forward pass first used it."""
        self.follows_held = self.follows_data = self.precedes_held = False
        self.missed_by: list[int] = []
        """The optimizers that stepped on nothing, just after a pass for unheld weights alone."""
        self.is_given = self.is_nonzero = self.is_spoilt = self.is_stepped = False
        self.gradient = 0.0
        """The latest finite norm that was not zero."""
        self.mark: tuple[float, ...] | None = None
        self.has_moved: bool | None = None
        self.loss: Any = None
        """Where the weight's gradient is lost, if that has been found."""

    def note_gradient(self, norm: float | None, *, is_at_step: bool) -> None:
        """A gradient that cannot be read is taken to be sound."""
        self.is_given = self.is_trainable = True
        self.is_nonzero |= norm != 0
        self.is_spoilt = norm is not None and not math.isfinite(norm)
        # Before its step a gradient may be partial, or scaled.
        # Nothing zeroes the gradient of a weight that no optimizer holds, so its first one stays.
        is_summed = self.gradient and not self.holders
        if norm and not self.is_spoilt and (is_at_step or not (self.is_stepped or is_summed)):
            self.gradient, self.is_stepped = norm, is_at_step


weights: list[Weight] = []
models: list[dict[str, Any]] = []
_model_numbers: dict[origins.Origin, int] = {}
is_sharded = False


def of(tensor: torch.Tensor) -> Weight:
    origin = origins.of(tensor)
    if origin.weight is None:
        origin.weight = Weight(tensor)
        if len(weights) < _MOST_WEIGHTS:
            weights.append(origin.weight)
    return origin.weight  # type: ignore[no-any-return]


def is_known(tensor: torch.Tensor) -> bool:
    return origins.is_known(tensor) and origins.of(tensor).weight is not None


def living() -> list[tuple[Weight, Any]]:
    pairs = ((each, each.origin.thing()) for each in weights)
    return [(weight, tensor) for weight, tensor in pairs if tensor is not None]


def survey() -> None:
    """Seat each weight in its model, and see which have moved."""
    global is_sharded
    modules = origins.modules()
    kinds = {base for kind in set(map(type, modules)) for base in kind.__mro__}
    is_sharded |= any(each.__module__.startswith(_SHARDERS) for each in kinds)
    children = {id(child) for each in modules for child in each._modules.values()}
    tops = [each for each in modules if id(each) not in children]
    hidden = {id(member) for each in modules for _, _, member in _unregistered(each)}
    seated: dict[Weight, int] = {}
    # A top that only a list holds is part of that list's owner, unless the two refer to each other.
    visited = {id(each) for each in tops if id(each) not in hidden}
    for top in sorted(tops, key=lambda each: id(each) in hidden):
        if id(top) in hidden and id(top) in visited:
            continue
        for tensor, seat in _seats(top, Seat(), {id(top)}, visited, children):
            weight, number = of(tensor), _number_of(top)
            weight.is_shared |= seated.get(weight, number) != number
            if weight not in seated:
                seated[weight], weight.seat = number, seat._replace(model=number, rank=len(seated))
                weight.was_training |= seat.is_training
    _look_at_values()


def _look_at_values() -> None:
    pairs = [(w, t) for w, t in living() if not isinstance(t, torch.nn.UninitializedParameter)]
    for weight, tensor in pairs:
        weight.shape, weight.is_frozen = list(tensor.shape), not tensor.requires_grad
        weight.is_trainable |= tensor.requires_grad
    unmoved = [(weight, tensor) for weight, tensor in pairs if not weight.has_moved]
    for (weight, _), mark in zip(unmoved, measures.marks([tensor for _, tensor in unmoved])):
        if mark is not None and weight.mark is not None:
            weight.has_moved = mark != weight.mark
        weight.mark = weight.mark or mark


def _seats(
    module: Any, seat: Seat, inside: set[int], visited: set[int], children: set[int]
) -> Iterator[tuple[torch.Tensor, Seat]]:
    origin = origins.of(module)
    if vars(module).get("requires_grad") is True:
        seat = seat._replace(flagged=origin.fields.get("requires_grad", ((), 0))[0])
    seat = seat._replace(is_training=module.training, is_bare=bool(module._modules))
    registered = [(n, n, m) for n, m in (*module._parameters.items(), *module._modules.items())]
    for position, (field, name, member) in enumerate([*registered, *_unregistered(module)]):
        if member is None or id(member) in inside:
            continue
        own = origins.of(member)
        stack, era = origin.fields.get(field, (own.made, own.era))
        below = seat._replace(path=f"{seat.path}.{name}" if seat.path else name)
        if position >= len(registered):
            if id(member) in children or id(member) in visited or _is_seated(own):
                continue
            below = below._replace(listed=stack)
        elif era > origin.era and not seat.joined[0]:
            below = below._replace(joined=(stack, era))
        if isinstance(member, Module):
            inside.add(id(member))
            visited.add(id(member))
            yield from _seats(member, below, inside, visited, children)
        else:
            yield member, below


def _is_seated(origin: origins.Origin) -> bool:
    """Many layers keep a second list of the weights that they have registered."""
    weight = origin.weight
    return weight is not None and weight.seat.model >= 0 and weight.seat.listed is None


def _unregistered(module: Any) -> Iterator[tuple[str, str, Any]]:
    for field, value in list(vars(module).items()):
        if field in ("_modules", "_parameters", "_buffers"):
            continue
        if isinstance(value, torch.Tensor):
            if value.is_leaf and value.requires_grad and is_known(value):
                yield field, field, value
        else:
            yield from ((field, name, member) for name, member in _members(field, value, 2))


def _members(name: str, value: Any, depth: int) -> Iterator[tuple[str, Any]]:
    if type(value) in (list, tuple, dict) or type(value).__module__ == "collections":
        if not isinstance(value, (list, tuple, dict)) or not 0 < len(value) <= _MOST_MEMBERS:
            return
        for key, member in list(value.items() if isinstance(value, dict) else enumerate(value)):
            if isinstance(member, torch.nn.Parameter) or (
                isinstance(member, Module) and "_modules" in vars(member)
            ):
                yield f"{name}.{key}", member
            elif depth > 1:
                yield from _members(f"{name}.{key}", member, depth - 1)


def _number_of(top: Module) -> int:
    origin = origins.of(top)
    if origin not in _model_numbers:
        _model_numbers[origin] = len(models)
        name = _variable_at(origin.made) or type(top).__name__
        models.append({"name": name, "made": origin.made, "era": origin.era})
    return _model_numbers[origin]


def own_name(made: Stack) -> str:
    """The variable of a weight in no module. One that a layer once had has none of its own."""
    line = "".join(linecache.getline(code.co_filename, n) for _, n, _, code in made[:1])
    return _variable_at(made) if "Parameter(" in line else ""


def _variable_at(stack: Stack) -> str:
    """The variable that the program keeps a new object in, which is how its author knows it."""
    for _, number, instruction, code in stack:
        line = linecache.getline(code.co_filename, number)
        if not line.lstrip().startswith("return "):
            found = _ASSIGNMENT.match(line)
            return found[1] if found else _paired_target(line, span_of(code, instruction))
    return ""


def _paired_target(line: str, span: list[int] | None) -> str:
    """In `teacher, student = Net(64), Net(8)`, the variable that gets the value at the span."""
    try:
        statement: Any = ast.parse(line.strip()).body[0]
        pairs = list(zip(statement.targets[0].elts, statement.value.elts))
    except (SyntaxError, IndexError, AttributeError):
        return ""
    column = span[1] - (len(line) - len(line.lstrip())) if span else -1
    target = next((t for t, v in pairs if v.col_offset <= column < v.end_col_offset), None)
    return getattr(target, "id", "") or getattr(target, "attr", "")
