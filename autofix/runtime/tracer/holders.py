"""Finding what the training loop can call the values that carry a graph from update to update."""

from __future__ import annotations

import sys
from collections import deque
from itertools import islice
from types import FrameType, FunctionType, ModuleType
from typing import Any, Callable, Iterator, List

import torch

from . import stacks

_MOST_OBJECTS, _MOST_MEMBERS, _DEEPEST = 5000, 64, 5
_CONTAINERS: dict[type, str] = {tuple: "TUPLE", list: "LIST", dict: "DICT"}
Tensors = List[torch.Tensor]
EACH = "[*]"
"""The part of a path that stands for every member of a list."""


def in_running_frames(
    is_carried: Callable[[Any], bool],
) -> Iterator[tuple[dict[str, Any], Tensors]]:
    """Each path that leads to such a tensor, by its frame in the user's stack, innermost first."""
    frame: FrameType | None = sys._getframe(1)
    level = 0
    while frame is not None:
        if stacks.user_file[frame.f_code.co_filename]:
            for path, (form, tensors) in _paths(dict(frame.f_locals)).items():
                if any(map(is_carried, tensors)):
                    yield {"level": level, "path": path, "form": form}, tensors
            level += 1
        frame = frame.f_back


def _paths(variables: dict[str, Any]) -> dict[str, tuple[list[str], Tensors]]:
    found: dict[str, tuple[list[str], Tensors]] = {}
    pending = deque((name, value, 0) for name, value in variables.items())
    seen: set[int] = set()
    while pending and len(seen) < _MOST_OBJECTS:
        path, value, depth = pending.popleft()
        form, tensors = _form(value)
        if form:
            found.setdefault(path, (form, []))[1].extend(tensors)
        elif id(value) not in seen and depth < _DEEPEST:
            seen.add(id(value))
            pending.extend((path + step, part, depth + 1) for step, part in _parts(path, value))
    return found


def _form(value: Any, depth: int = 0) -> tuple[list[str], Tensors]:
    """The containers around a value's tensors, from the outside in; none if members differ."""
    if issubclass(type(value), torch.Tensor):
        return ["TENSOR"], [value]
    is_named = issubclass(type(value), tuple) and hasattr(type(value), "_fields")
    kind = "NAMED_TUPLE" if is_named else _CONTAINERS.get(type(value))
    if kind is None or not value or depth > 1:
        return [], []
    members = islice(value.values() if kind == "DICT" else value, _MOST_MEMBERS)
    forms, tensors = zip(*(_form(each, depth + 1) for each in members))
    is_even = forms[0] and all(each == forms[0] for each in forms)
    return ([kind, *forms[0]], [t for each in tensors for t in each]) if is_even else ([], [])


def _parts(path: str, value: Any) -> list[tuple[str, Any]]:
    """A value's members and attributes, read from storage so that no code of the program runs."""
    kind = type(value)
    if kind in (list, tuple, torch.nn.ModuleList):
        return [] if EACH in path else [(EACH, each) for each in islice(value, _MOST_MEMBERS)]
    if kind is dict:
        return [
            (f"[{key!r}]", part)
            for key, part in islice(value.items(), _MOST_MEMBERS)
            if type(key) is str
        ]
    if issubclass(kind, (type, ModuleType, FunctionType)) or not kind.__dictoffset__:
        return []
    fields = dict(object.__getattribute__(value, "__dict__"))
    for table in ("_modules", "_buffers") if issubclass(kind, torch.nn.Module) else ():
        fields.update(fields.pop(table, {}))
    return [
        (f"[{name}]" if name.isdigit() else f".{name}", part)
        for name, part in fields.items()
        if type(name) is str and (name.isdigit() or name.isidentifier())
    ]
