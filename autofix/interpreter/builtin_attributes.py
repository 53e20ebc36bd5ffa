"""The built-in functions that reach attributes and globals by name."""

from __future__ import annotations

from autofix.domain.tensors import Tensor
from autofix.domain.values import (
    FALSE,
    NONE,
    TRUE,
    Arguments,
    Class,
    Const,
    Dict,
    External,
    Instance,
    Namespace,
    NonTensor,
    Super,
    Value,
    constant,
    likely,
)
from autofix.index.project import module_path
from autofix.interpreter import configured, containers, defaults
from autofix.interpreter.classes import has_attribute, member_of
from autofix.interpreter.conditions import note_pick
from autofix.interpreter.machine import Machine
from autofix.interpreter.native import Handler


def _lacks(m: Machine, cls: Class, name: str) -> bool:
    is_plain = name.isidentifier() and not name.startswith("__")
    return is_plain and not cls.is_open and member_of(m, cls, name) is None


def _hasattr(m: Machine, arguments: Arguments) -> Value:
    owner, name = arguments.first(), constant(arguments.get(1))
    if isinstance(owner, Instance) and isinstance(name, str):
        if has_attribute(m, owner, name):
            return TRUE
        if not owner.is_open:
            return FALSE
    if m.frame.source.is_installed and isinstance(owner, External) and owner.name[:5] == "torch":
        return TRUE  # it asks whether torch is new enough
    if isinstance(owner, Dict) and owner.loaded is not None and isinstance(name, str):
        return configured.presence(owner, Const(name))
    if isinstance(owner, Tensor) and isinstance(name, str) and m.library.surely_has(owner, name):
        return TRUE
    return NonTensor(hash(("hasattr", arguments.term())))


def _attribute_name(m: Machine, name: Value) -> str:
    known = m.chooser.constants.get(name.term(), likely(name))
    return known if isinstance(known, str) else f"<{name.term()}>"


def _getattr(m: Machine, arguments: Arguments) -> Value:
    owner, name = arguments.first(), _attribute_name(m, arguments.get(1) or NONE)
    default = arguments.get(2)
    if isinstance(owner, Namespace):
        return containers.member_by_option(m, owner, arguments.get(1) or NONE)
    if default and isinstance(owner, Instance) and not has_attribute(m, owner, name):
        return default
    if default and isinstance(owner, Class) and _lacks(m, owner, name):
        return default
    if default and isinstance(owner, Dict) and owner.loaded is not None:
        return m.invoke(owner, "get", Const(name), default)
    return note_pick(m, arguments.get(1) or NONE, m.attribute(owner, name))


def _vars(m: Machine, arguments: Arguments) -> Value:
    owner = arguments.first()
    if isinstance(owner, (Instance, Namespace)):
        return m.attribute(owner, "__dict__")
    is_plain = isinstance(owner, NonTensor)
    return (is_plain and defaults.parsed_options(m, owner)) or m.unknown("vars")


def _globals(m: Machine, arguments: Arguments) -> Value:
    frame = m.frame
    while frame.enclosing is not None:
        frame = frame.enclosing
    m.note_guess()
    return Namespace(module_path(frame.source.path), frame)


def _setattr(m: Machine, arguments: Arguments) -> Value:
    name = _attribute_name(m, arguments.get(1) or NONE)
    value = arguments.get(2) or NONE
    if not name.isidentifier() and isinstance(value, Tensor):
        m.note_guess()  # Any attribute may now hold the tensor.
    m.set_attribute(arguments.first(), name, value)
    return NONE


def _super(m: Machine, arguments: Arguments) -> Value:
    frame = m.frame.host
    cls = arguments.get(0) or (frame.function and frame.function.owner)
    receiver = arguments.get(1) or next(iter(frame.variables.values()), None)
    return Super(cls, receiver) if isinstance(cls, Class) and receiver else m.unknown("super")


HANDLERS: dict[str, Handler] = {
    "hasattr": _hasattr,
    "getattr": _getattr,
    "setattr": _setattr,
    "globals": _globals,
    "vars": _vars,
    "super": _super,
}
