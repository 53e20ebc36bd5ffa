"""What a package's names stand for in a run that reads packages."""

from __future__ import annotations

import re

from autofix.domain.values import NONE, Arguments, Class, Const, External, Value, constant
from autofix.interpreter.imports import is_importable
from autofix.interpreter.installed import installed_value
from autofix.interpreter.machine import Machine
from autofix.interpreter.native import Builtin
from autofix.libraries.descriptions import REPLACED, describes, model_value, stand_ins_for

_STANDARD = "replaced/python"
_STANDARD_MODULES = ("collections", "enum", "importlib", "inspect", "torch")
_DICTIONARIES = ("dict", "collections.OrderedDict")
_AVAILABILITY = re.compile(r"_?is_(\w+)_available")


def replacement(m: Machine, dotted: str) -> Value | None:
    """Our description of a part whose source works by introspection, or on files and hubs."""
    package, last = dotted.partition(".")[0], dotted.rpartition(".")[2]
    if package in _STANDARD_MODULES:
        return _described(m, _STANDARD, last) if last != package else None
    if optional := _AVAILABILITY.fullmatch(last):
        answer = Const(is_importable(m, optional[1]))
        return Builtin(lambda m, _: answer, "staticmethod", dotted)
    return _described(m, f"replaced/{package}", last) if package in REPLACED else None


def read_value(m: Machine, dotted: str) -> Value | None:
    """The value of a dotted name, from its package's source or, if that is absent, its stand-in."""
    package, last = dotted.partition(".")[0], dotted.rpartition(".")[2]
    if (model := stand_ins_for(dotted)) and not m.project.installed.has(package):
        return _stand_in(m, model, last)
    return installed_value(m, dotted)


def _described(m: Machine, model: str, name: str) -> Value | None:
    return model_value(m, model, name) if describes(model, name) else None


def _stand_in(m: Machine, model: str, name: str) -> Value | None:
    """Look a name up in a stand-in, which like a module may answer through `__getattr__`."""
    if found := _described(m, model, name):
        return found
    fallback = _described(m, model, "__getattr__")
    found = m.call(fallback, Arguments([Const(name)])) if fallback else NONE
    return None if constant(found, found) is None else found


def described_base(m: Machine, base: Value) -> Class | None:
    """Our description of `dict` as a base, from which packages derive registries and outputs."""
    if m.frame.source.is_installed and isinstance(base, Builtin) and base.name in _DICTIONARIES:
        found = model_value(m, _STANDARD, "dict")
        return found if isinstance(found, Class) else None
    return None


def look_up(m: Machine, arguments: Arguments) -> Value:
    """Tell a description what a computed dotted name stands for, or give it None."""
    name = constant(arguments.first())
    is_name = isinstance(name, str) and all(part.isidentifier() for part in name.split("."))
    found = m.library.imported(m, name) if is_name else NONE
    return NONE if isinstance(found, External) else found
