"""What code could get at, if it were handed some values."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator

from autofix.domain.tensors import OptimizerState, Tensor, Unknown
from autofix.domain.values import Bound, Dict, Frame, Function, Instance, Seq, Value


def reachable(values: Iterable[Value], *, through_functions: bool = True) -> list[Value]:
    """The values, and all that they hold. A function holds the variables that it names."""
    found: dict[int, Value] = {}
    pending = list(values)
    while pending:
        value = pending.pop()
        if id(value) not in found and (through_functions or type(value) is not Function):
            found[id(value)] = value
            pending += held_by(value)
    return list(found.values())


def held_by(value: Value) -> Iterable[Value]:
    match value:
        case Seq():
            return value.items
        case Dict():
            return value.members()
        case Bound():
            return value.function, value.receiver
        case Function():
            return _captured(value)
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


def _captured(function: Function) -> Iterator[Value]:
    for name in {node.id for node in ast.walk(function.node) if isinstance(node, ast.Name)}:
        scope: Frame | None = function.scope
        while scope is not None and name not in scope.variables:
            scope = scope.enclosing
        if scope is not None:
            yield scope.variables[name]
