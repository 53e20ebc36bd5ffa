"""Finding an expression for an object, in terms of a function's own variables."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from autofix import limits
from autofix.domain.tensors import Unknown
from autofix.domain.values import Frame, Instance, Value


def _reachable(frame: Frame) -> Iterator[tuple[str, Value]]:
    scopes = [frame]
    while scopes[-1].enclosing is not None:
        scopes.append(scopes[-1].enclosing)
    level = list({k: v for scope in reversed(scopes) for k, v in scope.variables.items()}.items())
    level.sort(key=lambda pair: pair[0] not in frame.variables)
    seen: set[int] = set()
    for _ in range(limits.NAME_DEPTH):
        deeper = []
        for code, value in level:
            if id(value) not in seen and len(seen) < limits.NAMED_OBJECTS:
                seen.add(id(value))
                yield code, value
                is_ours = isinstance(value, Instance) and _is_described(value)
                if isinstance(value, Instance | Unknown) and not is_ours:
                    attributes = value.attributes.items()
                    deeper += [(f"{code}.{k}", v) for k, v in attributes if k.isidentifier()]
        level = deeper


def _is_described(instance: Instance) -> bool:
    """The attributes of our description of a library need not exist in the real one."""
    scope = instance.cls.scope
    return scope is not None and scope.source.is_model


def expression_for(frame: Frame, is_wanted: Callable[[Value], bool]) -> str | None:
    return next((code for code, value in _reachable(frame) if is_wanted(value)), None)
