"""What the descriptions of packages may ask about the program, through the `abstract` module."""

from __future__ import annotations

import ast

from autofix.domain.storage import Role
from autofix.domain.tensors import Tensor, Unknown
from autofix.domain.values import (
    NONE,
    Arguments,
    Bound,
    Class,
    Const,
    Dict,
    External,
    Frame,
    Function,
    Instance,
    Kind,
    NonTensor,
    Seq,
    Value,
    constant,
    tuple_of,
)
from autofix.interpreter.calls import bind_parameters
from autofix.interpreter.classes import member_of
from autofix.interpreter.imports import is_importable
from autofix.interpreter.machine import Machine
from autofix.interpreter.native import Handler
from autofix.libraries import tables
from autofix.libraries.package_lookup import look_up
from autofix.libraries.pytorch.modules import is_module, tree_of


def _parameter_names(m: Machine, arguments: Arguments) -> Value:
    """The names of the parameters that a caller gives to a function, a method or a class."""
    callee = arguments.first()
    if isinstance(callee, Class) and callee.scope is None and (spec := tables.layer(callee.name)):
        return Seq([Const(name) for name in spec.init])
    if isinstance(callee, Class):
        callee = Bound(member_of(m, callee, "__init__") or NONE, callee)
    function = callee.function if isinstance(callee, Bound) else callee
    if not isinstance(function, Function):
        return Seq([])
    signature = function.node.args
    names = [each.arg for each in (*signature.args, *signature.kwonlyargs)]
    return Seq([Const(name) for name in names[isinstance(callee, Bound) :]])


def _bound_arguments(m: Machine, arguments: Arguments) -> Value:
    """What a method's parameters would hold in a call, by name and without its receiver."""
    function = arguments.first()
    if not isinstance(function, Function):
        return Dict()
    frame = Frame(function.scope.source)
    bind_parameters(m, frame, function, arguments.rest())
    return Dict.of(dict(list(frame.variables.items())[1:]))


def _declared_class(m: Machine, arguments: Arguments) -> Value:
    """The class with which a class's body annotates a name."""
    cls, name = arguments.first(), constant(arguments.get(1))
    for ancestor in cls.mro if isinstance(cls, Class) else ():
        scope = ancestor.scope and ancestor.scope.enclosing
        for statement in ancestor.node.body if ancestor.node and scope else ():
            if isinstance(statement, ast.AnnAssign) and getattr(statement.target, "id", "") == name:
                assert scope is not None
                frame, m.frame = m.frame, scope
                try:
                    found = m.evaluate(statement.annotation)
                finally:
                    m.frame = frame
                return found if isinstance(found, Class) else NONE
    return NONE


def _children_named(m: Machine, arguments: Arguments) -> Value:
    """Each module in a tree that has a part by one of the names, with that name."""
    root, names = arguments.first(), [*map(constant, m.collect(arguments.get(1) or NONE).items)]
    parts = tree_of(root) if isinstance(root, Instance) else {}
    pairs = ((part, name) for part in parts for name in names)
    return Seq([tuple_of(p, Const(n)) for p, n in pairs if is_module(p.attributes.get(n, NONE))])


def _setting(m: Machine, arguments: Arguments) -> Value:
    """An unknown for an attribute that a record is not known to have. It is the same each time."""
    term = arguments.term()
    return m.globals.externals.setdefault(f"setting {term}", Unknown(term))


def _buffer(m: Machine, arguments: Arguments) -> Value:
    value = arguments.first()
    if isinstance(value, Tensor) and value.storage.role is Role.ACTIVATION:
        value.is_tensor, value.storage.role, value.made = True, Role.BUFFER, None
    return value


def _is_known(m: Machine, arguments: Arguments) -> Value:
    value = arguments.first()
    is_vague = isinstance(value, (Unknown, NonTensor, External))
    return Const(not is_vague and constant(value, value) is not None)


def _module(m: Machine, arguments: Arguments) -> Value:
    name = constant(arguments.first())
    return External(name) if isinstance(name, str) else m.unknown()


INTROSPECTION: dict[str, Handler] = {
    "abstract.bound_arguments": _bound_arguments,
    "abstract.buffer": _buffer,
    "abstract.children_named": _children_named,
    "abstract.declared_class": _declared_class,
    "abstract.identity": lambda m, a: Const(a.first().term()),
    "abstract.is_exact": lambda m, a: Const(getattr(a.first(), "exact", False)),
    "abstract.is_importable": lambda m, a: Const(is_importable(m, str(constant(a.first())))),
    "abstract.is_known": _is_known,
    "abstract.look_up": look_up,
    "abstract.module": _module,
    "abstract.number": lambda m, a: NonTensor(m.unique(hash("number")), Kind.NUMBER),
    "abstract.parameter_names": _parameter_names,
    "abstract.setting": _setting,
}
