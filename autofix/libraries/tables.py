"""The tables that `python -m scripts.probe` generates from the real torch."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from functools import cache
from pathlib import Path
from typing import Any


@dataclass(frozen=True, slots=True)
class Spec:
    """What an op or a layer's forward does."""

    name: str
    params: Sequence[str] = ()
    method_params: Sequence[str] = ()
    saves: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """For each differentiable parameter, what is saved when that one needs a gradient."""
    returns: str = "new"
    outputs: Sequence[str] = ()
    fields: Sequence[str] = ()
    dtype: str | None = None
    random: bool = False
    overwrites: bool = False
    bumps: bool = True
    autocast: bool = False
    out_of_place: str | None = None
    init: Sequence[str] = ()
    defaults: Mapping[str, Any] = field(default_factory=dict)
    weights: Sequence[str] = ()
    buffers: Sequence[str] = ()
    op: str | None = None
    stem: str = field(init=False)
    """The name without its overload."""
    family: str = field(init=False)
    """What an op and its in-place form are both called."""

    def __post_init__(self) -> None:
        stem = self.name.partition(".")[0]
        object.__setattr__(self, "stem", stem)
        object.__setattr__(
            self, "family", (self.out_of_place or stem.rstrip("_")).partition(".")[0]
        )


_KEYS = frozenset(each.name for each in fields(Spec) if each.init)


@cache
def _table(name: str) -> dict[str, dict[str, Any]]:
    table: dict[str, dict[str, Any]] = json.loads(Path(__file__).with_name(name).read_bytes())
    return table


def _spec(table: str, name: str) -> Spec | None:
    entry = _table(table).get(name)
    if entry is None:
        return None
    return Spec(name, **{key: value for key, value in entry.items() if key in _KEYS})


@cache
def op(name: str) -> Spec | None:
    return _spec("ops.json", name)


@cache
def has_in_place_form(name: str) -> bool:
    return op(f"{name}_") is not None


@cache
def layer(name: str) -> Spec | None:
    return _spec("layers.json", name)


@cache
def layer_words() -> frozenset[str]:
    """The layers' names in lower case, as a module's fields are often called."""
    return frozenset(name.lower() for name in _table("layers.json"))
