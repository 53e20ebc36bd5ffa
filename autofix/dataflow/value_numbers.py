"""Whether two reads of a variable or a field surely give the same value."""

from __future__ import annotations

import ast
from collections.abc import Hashable

from autofix.dataflow.instructions import Instruction, Opcode
from autofix.dataflow.solver import before
from autofix.dataflow.variables import definitions
from autofix.index.mentions import mentions_in
from autofix.syntax.source import Source


def value_number(value: Instruction) -> Hashable:
    """A key that two reads of one variable or field share if no store lies between them."""
    if value.opcode is Opcode.ATTRIBUTE:
        return value_number(value.operands[0]), value.name, setters(value)
    if value.opcode is not Opcode.LOAD:
        return value
    stores = definitions(value.procedure).stores_of.get(value)
    return value if stores is None else (value.name, *stores, setters(value))


def setters(value: Instruction) -> frozenset[Instruction]:
    """What may last have set the field that is read or, for a variable, its tensor's `.data`."""
    is_variable, procedure = value.opcode is Opcode.LOAD, value.procedure
    owner, name = (value, "data") if is_variable else (value.operands[0], value.name)
    changes = [each for each in procedure.all(Opcode.SET_ATTRIBUTE) if each.name == name]
    if not is_variable and _is_set_by_method(procedure.source, name):
        changes += procedure.all(Opcode.CALL)
    own = {each for each in changes if each.operands[0].name == owner.name}
    return frozenset(filter(None, before(value, own.__contains__) if own else ()))


def _is_set_by_method(source: Source, field: str) -> bool:
    """Whether the file sets the field anywhere but in a constructor."""
    return any(
        isinstance(node, ast.Attribute)
        and isinstance(node.ctx, ast.Store)
        and getattr(source.function(node), "name", "") != "__init__"
        for node in mentions_in(source, [field])
    )
