"""Replacing attributes of torch and Python, so that a live process can have them back."""

from __future__ import annotations

from typing import Any

_INHERITED = object()
_made: list[tuple[Any, str, object, object]] = []
handles: list[Any] = []
"""The handles of the hooks that torch has been given."""


class EngineProxy:
    """Stands in for autograd's engine, and forwards all that a subclass does not define."""

    def __init__(self, engine: Any) -> None:
        self._engine = engine

    def __getattr__(self, name: str) -> Any:
        return getattr(self._engine, name)


def patch(owner: Any, name: str, value: object) -> None:
    _made.append((owner, name, vars(owner).get(name, _INHERITED), value))
    setattr(owner, name, value)


def undo() -> None:
    """What the program has wrapped since must stay, so each replacement has to be harmless."""
    while handles:
        handles.pop().remove()
    while _made:
        owner, name, old, new = _made.pop()
        if vars(owner).get(name) is not new:
            continue
        if old is _INHERITED:
            delattr(owner, name)
        else:
            setattr(owner, name, old)


def keep() -> None:
    """What has been replaced so far is never undone."""
    _made.clear()
