"""Classes, instances and attributes."""

from __future__ import annotations

import ast
from dataclasses import replace
from typing import NamedTuple

from autofix.domain.tensors import Tensor, Unknown
from autofix.domain.trace import Holder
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
    Namespace,
    NonTensor,
    Seq,
    Super,
    Value,
    likely,
    tuple_of,
)
from autofix.index.packages import may_be_read
from autofix.interpreter.machine import Machine
from autofix.interpreter.namesakes import sole_function
from autofix.interpreter.native import Builtin
from autofix.interpreter.registries import register
from autofix.syntax.source import FunctionNode, Source, per_source

_EMPTY_BASES = ("object", "abc.ABC", "typing.Generic", "typing.Protocol", "typing.NamedTuple")


class _ClassBody(NamedTuple):
    members: dict[str, ast.stmt]
    annotated: list[str]
    is_dataclass: bool
    is_frozen: bool
    setters: dict[str, FunctionNode]


def define_class(m: Machine, node: ast.ClassDef) -> None:
    bases: list[Class] = []
    is_open = is_tuple = False
    package = ""
    for base in [m.evaluate(expression) for expression in node.bases]:
        base = m.library.as_base(m, base)
        if isinstance(base, Class):
            bases.append(base)
            is_open |= base.is_open
            package = package or base.package
        elif isinstance(base, External) and base.name in _EMPTY_BASES:
            is_tuple |= base.name == "typing.NamedTuple"
        else:
            is_open = True
            package = package or _package_of(m.frame.source, base)
    if is_open and (implied := m.library.implied_base(node)) is not None:
        bases.append(implied)
    cls = Class(node.name, {}, bases, is_open, Frame(m.frame.source, enclosing=m.frame))
    members, annotated, is_dataclass, cls.is_frozen, cls.setters = _read_body(m.frame.source, node)
    cls.pending.update(members)
    cls.node, cls.package = node, package
    if is_tuple or is_dataclass:
        inherited = [name for base in bases for name in base.fields]
        cls.fields, cls.is_tuple = list(dict.fromkeys(inherited + annotated)), is_tuple
    assert cls.scope is not None
    cls.scope.defines = cls
    m.frame.variables[node.name] = cls
    if node.decorator_list:
        # Only a registry's is worth running, for a class that is to be looked up there.
        m.globals.unregistered[cls] = node
        if node.name in m.chooser.wanted_names:
            register(m, cls)


def _package_of(source: Source, base: Value) -> str:
    """The dotted name of an unseen base's package, or "" if that cannot be read.

    A description that leaves members unseen is named after the package that has them.
    """
    name = base.name if isinstance(base, External) else ""
    name = source.path.strip("<>") if name == "abstract.Unseen" else name
    return name if may_be_read(name) else ""


@per_source
def _read_body(source: Source, node: ast.ClassDef) -> _ClassBody:
    members: dict[str, ast.stmt] = {}
    annotated = []
    for statement in node.body:
        if isinstance(statement, (FunctionNode, ast.ClassDef)):
            members.setdefault(statement.name, statement)  # a property's getter comes first
            if not any(isinstance(each, ast.Attribute) for each in statement.decorator_list):
                members[statement.name] = statement
        elif isinstance(statement, ast.Assign) and isinstance(statement.targets[0], ast.Name):
            members[statement.targets[0].id] = statement
        elif isinstance(statement, ast.AnnAssign) and isinstance(statement.target, ast.Name):
            annotated.append(statement.target.id)
            if statement.value is not None:
                members[statement.target.id] = statement
    is_dataclass = any("dataclass" in ast.unparse(each) for each in node.decorator_list)
    options = [each for call in node.decorator_list for each in getattr(call, "keywords", ())]
    is_frozen = any(k.arg == "frozen" and getattr(k.value, "value", True) for k in options)
    setters = {
        statement.name: statement
        for statement in node.body
        if isinstance(statement, FunctionNode)
        if any(getattr(each, "attr", "") == "setter" for each in statement.decorator_list)
    }
    return _ClassBody(members, annotated, is_dataclass, is_frozen, setters)


def own_member(m: Machine, cls: Class, name: str) -> Value | None:
    if name in cls.pending and cls.scope is not None:
        statement, frame, node = cls.pending.pop(name), m.frame, m.node
        m.frame = cls.scope
        try:
            m.execute([statement])
        finally:
            m.frame, m.node = frame, node
        cls.members.update(cls.scope.variables)
        cls.scope.variables.clear()
    return cls.members.get(name)


def member_of(m: Machine, cls: Class, name: str, start: int = 0) -> Value | None:
    for ancestor in cls.mro[start:] if start else cls.mro:
        if m.globals.patches and (ancestor, name) in m.globals.patches:
            return m.globals.patches[ancestor, name]
        if name in ancestor.members:
            return ancestor.members[name]
        if name in ancestor.pending:
            return own_member(m, ancestor, name)
    return None


def new_instance(m: Machine, cls: Class) -> Instance:
    return Instance(cls, m.unique(hash(cls.name)))


def instantiate(m: Machine, cls: Class, arguments: Arguments) -> Value:
    constructor = member_of(m, cls, "__init__")
    fields = next((ancestor.fields for ancestor in cls.mro if ancestor.fields), [])
    if cls.is_tuple:
        record = tuple_of(*_field_values(m, cls, fields, arguments).values())
        record.fields = tuple(fields)
        return record
    if m.packages.are_read and (make := member_of(m, cls, "__new__")) and _is_described(make):
        return m.call(make, arguments.after(cls))
    instance = new_instance(m, cls)
    if fields and "__init__" not in cls.members:
        instance.attributes.update(_field_values(m, cls, fields, arguments))
        if member_of(m, cls, "__post_init__"):
            m.invoke(instance, "__post_init__")
    elif constructor is not None:
        m.call(constructor, arguments.after(instance))
    if instance.is_open and not isinstance(constructor, Function):
        # Records such as a model's output keep their keywords.
        instance.attributes.update(arguments.named)
    return instance


def _is_described(function: Value) -> bool:
    source = function.scope.source if isinstance(function, Function) else None
    return source is not None and source.is_model and not source.is_installed


def _field_values(
    m: Machine, cls: Class, fields: list[str], arguments: Arguments
) -> dict[str, Value]:
    values = {}
    for position, name in enumerate(fields):
        value = arguments.get(position, name) or member_of(m, cls, name) or m.unknown(name)
        if isinstance(value, Seq) and any(each.members.get(name) is value for each in cls.mro):
            value = Seq(list(value.items), value.kind)  # a default factory's list is not shared
        values[name] = value
    return values


def _bind(m: Machine, member: Value, receiver: Value, cls: Class) -> Value:
    if type(member) is Builtin or type(member) is Function:
        if member.binding == "method" and isinstance(receiver, Instance):
            return Bound(member, receiver)
        if member.binding == "property" and isinstance(receiver, Instance):
            return m.call(member, Arguments([receiver]))
        if member.binding == "classmethod":
            return Bound(member, cls)
    return member


def attribute(m: Machine, owner: Value, name: str) -> Value:
    if type(owner) is Instance:
        return owner.attributes.get(name) or _inherited(m, owner, name)
    if type(owner) is External:
        return m.library.imported(m, f"{owner.name}.{name}")
    if isinstance(owner, Tensor):
        return m.library.attribute(m, owner, name)
    if isinstance(owner, NonTensor):
        options = m.chooser.parsed.get(owner.identity)
        return (options and options.get(name)) or NonTensor(owner.attribute_term(name), owner.kind)
    found = _static_attribute(m, owner, name)
    if found is not None:
        return found
    if isinstance(owner, Const) and name == "value" and m.packages.are_read:
        return owner  # a member of a package's enumeration is held as its value
    if isinstance(owner, (Seq, Dict, Const)) and owner is not NONE:
        return method_of(owner, name)
    return m.globals.externals.setdefault(
        f"{owner.term()}.{name}", Unknown(hash((owner.term(), name)))
    )


def method_of(owner: Value, name: str) -> Builtin:
    return Builtin(lambda m, arguments: m.call_method(owner, name, arguments), "staticmethod")


def _static_attribute(m: Machine, owner: Value, name: str) -> Value | None:
    if isinstance(owner, Namespace):
        if name == "__dict__":
            return owner
        return m.global_value(owner, name) or sole_function(m, owner, name)
    if isinstance(owner, Class):
        member = Const(owner.name) if name == "__name__" else member_of(m, owner, name)
        return member and _bind(m, member, owner, owner)
    if isinstance(owner, Super):
        receiver = owner.receiver
        cls = receiver.cls if isinstance(receiver, Instance) else receiver
        if isinstance(cls, Class) and owner.after in cls.mro:
            member = member_of(m, cls, name, cls.mro.index(owner.after) + 1)
            if member is None and name == "__setattr__":
                member = Builtin(plain_setattr)
            if member is None and name == "__init__" and cls.is_open:
                member = Builtin(_unseen_constructor)
            return member and _bind(m, member, receiver, cls)
    if isinstance(owner, Seq) and name in owner.fields[: len(owner.items)]:
        return owner.items[owner.fields.index(name)]
    if isinstance(owner, Dict) and not hasattr(dict, name):
        return m.item(owner, Const(name))
    if isinstance(owner, Builtin) and "." in owner.name:  # as in `chain.from_iterable`
        inner = m.library.imported(m, f"{owner.name}.{name}")
        return inner if isinstance(inner, Builtin) else None
    return None


def _inherited(m: Machine, owner: Instance, name: str) -> Value:
    member = member_of(m, owner.cls, name)
    if member is not None:
        return _bind(m, member, owner, owner.cls)
    if name == "__setattr__":
        return Bound(Builtin(plain_setattr), owner)
    if name == "__class__":
        return owner.cls
    if name == "__dict__":
        view = Dict.of(owner.attributes)
        view.mirrors = owner
        return view
    if not name.startswith("__") and member_of(m, owner.cls, "__getattr__"):
        return m.invoke(owner, "__getattr__", Const(name))
    unseen = owner.attributes[name] = Unknown(hash((owner.identity, name)))
    unseen.holder, unseen.storage.package = owner, owner.cls.package
    return m.autograd.cuts.doubt(unseen)


def shown(m: Machine, value: Value) -> Value:
    """What printing the value shows, which its `__str__` or `__repr__` may decide."""
    if isinstance(value, Instance):
        for name in ("__str__", "__repr__"):
            if isinstance(member_of(m, value.cls, name), Function):
                return m.invoke(value, name)
    return value


def has_attribute(m: Machine, owner: Instance, name: str) -> bool:
    found = owner.attributes.get(name)
    is_guessed = isinstance(found, Unknown) and found.holder is owner
    return (found is not None and not is_guessed) or member_of(m, owner.cls, name) is not None


def _is_read_only(m: Machine, owner: Value, name: str) -> bool:
    if not isinstance(owner, Instance):
        return isinstance(owner, Seq)
    is_property = getattr(member_of(m, owner.cls, name), "binding", "") == "property"
    has_setter = any(name in cls.setters for cls in owner.cls.mro)
    return any(cls.is_frozen for cls in owner.cls.mro) or (is_property and not has_setter)


def _setter(cls: Class, name: str) -> Function | None:
    for ancestor in cls.mro:
        if name in ancestor.setters and ancestor.scope and ancestor.scope.enclosing:
            return Function(ancestor.setters[name], ancestor.scope.enclosing, ancestor)
        if name in ancestor.members or name in ancestor.pending:
            break
    return None


def set_attribute(m: Machine, owner: Value, name: str, value: Value) -> None:
    if m.log.is_observed and _is_read_only(m, owner, name):
        m.fault(f"{name} cannot be assigned to")
    hook = member_of(m, owner.cls, "__setattr__") if isinstance(owner, Instance) else None
    if isinstance(hook, Function):
        m.call(hook, Arguments([owner, Const(name), value]))
    elif isinstance(owner, Instance) and (setter := _setter(owner.cls, name)):
        m.call(setter, Arguments([owner, value]))
    else:
        store_attribute(m, owner, name, value)


def _unseen_constructor(m: Machine, arguments: Arguments) -> Value:
    """Stand in for an unseen base's `__init__`: keep each object under its keyword."""
    instance, rest = arguments.first(), replace(arguments, positional=arguments.positional[1:])
    m.library.call(m, m.unknown("__init__"), rest)
    for name, value in arguments.named.items():
        if isinstance(instance, Instance) and isinstance(value, Instance):
            instance.attributes.setdefault(name, value)
    return NONE


def plain_setattr(m: Machine, arguments: Arguments) -> Value:
    """Set an attribute as `object.__setattr__` does, past any override."""
    given = arguments.get(1) or NONE
    name = likely(given) if isinstance(likely(given), str) else f"<{given.term()}>"
    store_attribute(m, arguments.first(), name, arguments.get(2) or NONE)
    return NONE


def store_attribute(m: Machine, owner: Value, name: str, value: Value) -> None:
    m.note_store(Holder.ATTRIBUTE, owner, value)
    if isinstance(owner, (Instance, Tensor)):
        m.library.set_attribute(m, owner, name, value)
    elif isinstance(owner, NonTensor):
        m.chooser.parsed.get(owner.identity, {}).pop(name, None)
    if isinstance(owner, Instance):
        owner.attributes[name] = value
    elif isinstance(owner, Class) and owner.scope is None:
        m.globals.patches[owner, name] = value
    elif isinstance(owner, Class):
        owner.members[name] = value
    elif isinstance(owner, Dict):
        owner.entries.update(Dict.of({name: value}).entries)
    elif isinstance(owner, Namespace) and owner.frame is not None:
        m.global_value(owner, name)
        owner.frame.variables[name] = value
