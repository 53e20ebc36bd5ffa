"""What can be reached from some values, through containers and attributes."""

from __future__ import annotations

from collections.abc import Iterable

from autofix.domain.tensors import OptimizerState, Tensor, Unknown
from autofix.domain.values import Bound, Dict, Instance, Seq, Value


def reachable(values: Iterable[Value]) -> list[Value]:
    """The values, and all that they hold. The variables that a function captures are left out."""
    found: dict[int, Value] = {}
    pending = list(values)
    while pending:
        value = pending.pop()
        if id(value) not in found:
            found[id(value)] = value
            pending += _held_by(value)
    return list(found.values())


def _held_by(value: Value) -> Iterable[Value]:
    match value:
        case Seq():
            return value.items
        case Dict():
            return value.members()
        case Bound():
            return value.function, value.receiver
        case Instance():
            return [*value.attributes.values(), *_state(value.state)]
        case Unknown():
            weights: list[Tensor] = [value.weights] if value.weights else []
            optimized = [*_state(value.optimizer_state), *_state(value.wraps)]
            return [*value.attributes.values(), *value.items.values(), *weights, *optimized]
    return ()


def _state(state: object) -> Iterable[Value]:
    if isinstance(state, OptimizerState):
        return state.parameters
    return [state] if isinstance(state, Value) else []
