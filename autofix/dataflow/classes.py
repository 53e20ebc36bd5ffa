"""The project's classes: their bases, their subclasses, and what their methods do with `self`."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from typing import NamedTuple

from autofix.dataflow.instructions import Instruction, Opcode, Procedure
from autofix.dataflow.lowering import lower
from autofix.dataflow.memo import query
from autofix.dataflow.pointees import Pointee, PointeeKind
from autofix.dataflow.program import Program
from autofix.dataflow.variables import definition_of, self_name
from autofix.syntax.source import FunctionNode, Source, per_source

_PLAIN_BASES = ("builtins.object", "abc.", "typing.", "typing_extensions.")
_NAMED_SETTERS = ("add_module", "register_module", "register_buffer", "register_parameter")


class FieldAccess(NamedTuple):
    """`owner.name`, or `owner.name = value`, in any of its spellings."""

    instruction: Instruction
    owner: Instruction
    name: str
    """The field's name, which is empty if it is computed."""
    value: Instruction | None


def field_access(each: Instruction) -> FieldAccess | None:
    if each.opcode is Opcode.SET_ATTRIBUTE:
        return FieldAccess(each, each.operands[0], each.name, each.operands[1])
    if each.opcode is Opcode.CALL and each.name in _NAMED_SETTERS:
        name, value = each.argument(0, "name"), each.argument(1, "module", "tensor", "param")
        return FieldAccess(each, each.operands[0], _text(name), value) if value else None
    if each.opcode is Opcode.ATTRIBUTE or (each.opcode is Opcode.CALL and each.name):
        return FieldAccess(each, each.operands[0], each.name, None)
    callee = each.operands[0].name if each.opcode is Opcode.CALL else ""
    if callee in ("setattr", "getattr") and (owner := each.argument(0)):
        value = each.argument(2) if callee == "setattr" else None
        return FieldAccess(each, owner, _text(each.argument(1)), value)
    return None


def _text(value: Instruction | None) -> str:
    return value.literal if value and isinstance(value.literal, str) else ""


def is_self(value: Instruction) -> bool:
    procedure = value.procedure
    return value.opcode is Opcode.LOAD and value.name == self_name(procedure.source, procedure.node)


def body_of(cls: Pointee) -> Procedure:
    assert cls.site is not None and isinstance(cls.site.node, ast.ClassDef)
    return lower(cls.site.procedure.source, cls.site.node)


def methods_of(cls: Pointee) -> Iterator[Procedure]:
    body = body_of(cls)
    functions = (each.node for each in body.all(Opcode.DEFINE))
    return (lower(body.source, node) for node in functions if isinstance(node, FunctionNode))


def own_accesses(cls: Pointee) -> dict[str, list[FieldAccess]]:
    """The reads and stores of fields of `self` in the class's own methods, by field name."""
    assert cls.site is not None
    return _own_accesses(cls.site.procedure.source, cls.site.node)


@per_source
def _own_accesses(source: Source, node: ast.AST) -> dict[str, list[FieldAccess]]:
    found: dict[str, list[FieldAccess]] = {}
    for method in (each for each in getattr(node, "body", ()) if isinstance(each, FunctionNode)):
        for load in lower(source, method).loads.get(self_name(source, method) or "", ()):
            for access in filter(None, map(field_access, load.users)):
                if access.owner is load:
                    found.setdefault(access.name, []).append(access)
    return found


def class_of_method(procedure: Procedure) -> Pointee | None:
    source = procedure.source
    owner = source.parents.get(procedure.node)
    if not isinstance(owner, ast.ClassDef):
        return None
    return Pointee(PointeeKind.CLASS, owner.name, definition_of(lower(source, owner)))


@query
def _bases(program: Program, cls: Pointee) -> Iterator[Pointee]:
    assert cls.site is not None
    for base in cls.site.operands:
        generic = base.operands[0] if base.opcode is Opcode.ITEM else base
        yield from (each for each in program.points_to(generic, None) if each != cls)


def ancestors(program: Program, cls: Pointee, seen: tuple[Pointee, ...] = ()) -> list[Pointee]:
    """The class and its bases, outside ones too, in the order in which attributes are sought."""
    found = [cls]
    if cls.kind is PointeeKind.CLASS and cls not in seen:
        for base in _bases(program, cls):
            found += ancestors(program, base, (*seen, cls))
    return list(dict.fromkeys(reversed(found)))[::-1]


def own_ancestors(program: Program, cls: Pointee) -> list[Pointee]:
    return [each for each in ancestors(program, cls) if each.kind is PointeeKind.CLASS]


def outside_bases(program: Program, cls: Pointee) -> list[str]:
    """The dotted names of the class's bases outside the project. An unknown one's is empty."""
    outside = (each for each in ancestors(program, cls) if each.kind is not PointeeKind.CLASS)
    names = (each.name if each.kind is PointeeKind.IMPORTED else "" for each in outside)
    return [name for name in names if not name.startswith(_PLAIN_BASES)]


@query
def subclasses(program: Program, cls: Pointee) -> Iterator[Pointee]:
    """The class itself, and then its subclasses in the project."""
    yield cls
    assert cls.site is not None
    for value, _ in program.uses(cls.site, None):
        for user in (*value.users, *(u for item in value.users for u in item.users)):
            if isinstance(user.node, ast.ClassDef) and user.opcode is Opcode.DEFINE:
                derived = Pointee(PointeeKind.CLASS, user.name, user)
                if cls in _bases(program, derived):
                    yield from subclasses(program, derived)


def any_instance(cls: Pointee) -> Pointee:
    return Pointee(PointeeKind.INSTANCE, parent=cls)


def class_members(program: Program, classes: list[Pointee], name: str) -> list[Pointee] | None:
    """What the first of the classes that defines the name gives it. None if none does."""
    for cls in classes:
        if stores := body_of(cls).stores.get(name):
            return [each for store in stores for each in program.points_to(store.operands[0], None)]
    return None


def is_module_class(program: Program, cls: Pointee) -> bool:
    bases = outside_bases(program, cls)
    if any(each.startswith("torch.autograd") for each in bases):
        return False
    is_named = any(each.startswith("torch.nn.") or each.endswith("Module") for each in bases)
    has_forward = any("forward" in body_of(each).stores for each in own_ancestors(program, cls))
    return is_named or (bool(bases) and has_forward)


def custom_backwards(program: Program) -> Iterator[Procedure]:
    """The `backward` of each custom Function that may run."""
    for method in program.functions_named("backward"):
        cls = class_of_method(method)
        bases = outside_bases(program, cls) if cls else ()
        is_function = any(each.startswith("torch.autograd.") for each in bases)
        if is_function and program.can_run(method.source, method.node):
            yield method
