"""Where each layer and parameter was given to its module."""

from __future__ import annotations

import weakref
from typing import Any

import torch

from . import patches, stacks
from .stacks import Stack

_members: dict[int, tuple[weakref.ref[torch.nn.Module], dict[str, Stack]]] = {}
"""By the module's id, since a module need not be hashable."""


def watch() -> None:
    modules: Any = torch.nn.modules.module
    patches.handles.append(modules.register_module_module_registration_hook(_note))
    patches.handles.append(modules.register_module_parameter_registration_hook(_note))


def _note(owner: torch.nn.Module, name: str, member: object) -> None:
    key, members = id(owner), _members
    if key not in members:
        members[key] = weakref.ref(owner, lambda _: members.pop(key, None)), {}
    members[key][1][name] = stacks.here()[:1]


def place_of(root: torch.nn.Module, path: str) -> Stack:
    """Of a dotted name. A copied module has no such line, so its nearest owner's stands in."""
    found: Stack = ()
    owner: object = root
    for name in path.split("."):
        found = _members.get(id(owner), (None, {}))[1].get(name) or found
        owner = getattr(owner, name, None)
    return found


def owner_of(parameter: torch.Tensor) -> tuple[torch.nn.Module, str] | None:
    for reference, _ in list(_members.values()):
        owner = reference()
        for name, each in owner._parameters.items() if owner is not None else ():
            if each is parameter and owner is not None:
                return owner, name
    return None
