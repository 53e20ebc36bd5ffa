"""Where modules and parameters were made, joined, loaded and frozen."""

from __future__ import annotations

import gc
import weakref
from collections import deque
from typing import Any

import torch
from torch.nn import Module, Parameter

from .. import stacks
from ..saves import storage_of
from ..stacks import Stack
from .listening import after

_MOST_REPLACEMENTS = 1000

era = 0
"""How many optimizers have been made, which tells what came too late for one."""


class Origin:
    def __init__(self, thing: Any, made: Stack = ()) -> None:
        key, table = id(thing), _origins
        self.thing = weakref.ref(thing, lambda _: table.pop(key, None))
        self.made, self.era = made, era
        self.fields: dict[str, tuple[Stack, int]] = {}
        """Where and in which era a module's notable attributes were set."""
        self.source: Origin | None = None
        """The origin of the object that this one is a deep copy of."""
        self.is_loaded = self.is_replacement = False
        """The second is for a parameter of a new layer that took another's place in a model."""
        self.children: set[str] = set()
        self.frozen: tuple[Stack, int] = ((), 0)
        self.thawed: tuple[Stack, int] = ((), 0)
        self.weight: Any = None
        """What the roster knows of this parameter."""


_origins: dict[int, Origin] = {}
_replacements: deque[Origin] = deque(maxlen=_MOST_REPLACEMENTS)


def of(thing: Any, made: Stack = ()) -> Origin:
    return _origins.get(id(thing)) or _origins.setdefault(id(thing), Origin(thing, made))


def is_known(thing: Any) -> bool:
    return id(thing) in _origins


def is_field(tensor: Any) -> bool:
    """Whether a module keeps this plain tensor as an attribute."""
    return is_known(tensor) and bool(of(tensor).made)


def modules() -> list[Any]:
    things = (each.thing() for each in list(_origins.values()))
    return [each for each in things if isinstance(each, Module) and "_modules" in vars(each)]


def adopt_existing() -> list[Any]:
    """Take note of what a running process has built already, and return its optimizers."""
    optimizers = []
    for each in gc.get_objects():
        if issubclass(type(each), Module):
            of(each)
        elif issubclass(type(each), torch.optim.Optimizer) and "param_groups" in vars(each):
            optimizers.append(each)
    return optimizers


def watch() -> None:
    after(Module, "__init__", _note_module)
    after(Module, "__setstate__", _note_module)
    after(Module, "__setattr__", _note_field)
    after(Module, "add_module", _note_field)
    after(Module, "load_state_dict", _note_load)
    after(Parameter, "__new__", lambda made, *_: of(made, stacks.here()))
    after(Parameter, "__deepcopy__", _note_copy)
    after(Parameter, "__setattr__", _note_attribute)
    after(Parameter, "requires_grad_", _note_flag)


def _note_module(_: None, module: Module, *__: Any) -> None:
    """A module is made where its class is called, not where that calls `super().__init__`."""
    own = [getattr(vars(each).get("__init__"), "__code__", None) for each in type(module).__mro__]
    stack = stacks.here()
    while stack and stack[0][3] in own:
        stack = stack[1:]
    of(module).made = stack


def _note_field(_: None, module: Module, name: str = "", value: Any = None) -> None:
    if isinstance(value, Module):
        _note_child(of(module), name, value)
    if isinstance(value, (Module, Parameter)):
        is_notable = of(module).era < era
    elif isinstance(value, torch.Tensor):
        if is_notable := value.requires_grad and value.is_leaf:
            of(value, stacks.here())
    else:
        is_notable = isinstance(value, (list, tuple, dict)) or name == "requires_grad"
    if is_notable:
        of(module).fields[name] = stacks.here(), era


def _note_child(parent: Origin, name: str, child: Module) -> None:
    """A layer counts as a replacement if the statement that puts it in has also built it."""
    if name in parent.children and _is_users_own():
        line = [level[:2] for level in stacks.here()[:1]]
        for each in Module.parameters(child):
            of(each).is_replacement = [level[:2] for level in of(each).made[:1]] == line
            _replacements.append(of(each))
    parent.children.add(name)


def _note_load(result: Any, module: Module, *_: Any) -> None:
    missing = set(getattr(result, "missing_keys", ()))
    for name, parameter in Module.named_parameters(module):
        of(parameter).is_loaded |= name not in missing


def note_filling(target: torch.Tensor) -> None:
    """A new layer that values are copied into, as from the one that it replaces, is loaded."""
    for each in _replacements:
        if (own := each.thing()) is not None and storage_of(own) == storage_of(target):
            each.is_loaded = True


def _note_copy(copy: Parameter, original: Parameter, *_: Any) -> None:
    source = of(original)
    of(copy).source = source.source if source.source and source.weight is None else source
    # Copies of copies must not keep an endless chain alive.
    if source.source:
        source.source.source = None


def _note_attribute(_: None, parameter: Parameter, name: str, __: Any) -> None:
    if name == "requires_grad":
        _note_flag(None, parameter)
    elif name == "data":
        # Torch sets it too, to move or cast a module.
        of(parameter).is_loaded |= _is_users_own()


def _is_users_own() -> bool:
    """Whether the user's code has done what is being noted, and not a library that it called."""
    files = (frame.f_code.co_filename for frame in stacks.library_frames())
    return all(each.startswith(stacks.TRACER_FOLDER) for each in files)


def _note_flag(_: Any, parameter: Parameter, *__: Any) -> None:
    if parameter.requires_grad:
        of(parameter).thawed = stacks.here(), era
    else:
        of(parameter).frozen = stacks.here(), era
