"""The control-flow graph that a function is lowered to.

Each instruction is also the value that it computes, and its operands are earlier instructions.
Variables are read and set only by LOAD and STORE. So `h += f(x)` becomes:

    1  LOAD h
    2  LOAD f
    3  LOAD x
    4  CALL 2, 3
    5  AUGMENT Add 1, 4
    6  STORE h, 5

A method call is one CALL, whose first operand is the receiver and whose name is the method's.
"""

from __future__ import annotations

import ast
from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import Enum, IntEnum, auto

from autofix.syntax.source import FunctionNode, Source

ScopeNode = FunctionNode | ast.Lambda | ast.ClassDef | ast.Module


class Opcode(IntEnum):
    PARAMETER = auto()
    CONSTANT = auto()
    """A literal or a formatted string. Also what `del` and an `except` clause bind."""
    IMPORT = auto()
    DEFINE = auto()
    """A function, a lambda or a class. The operands are its defaults or its bases."""
    LOAD = auto()
    STORE = auto()
    ATTRIBUTE = auto()
    SET_ATTRIBUTE = auto()
    """The operands are the object and the value."""
    ITEM = auto()
    """The operands are the container and the index."""
    SET_ITEM = auto()
    """The operands are the container, the value and the index. A comprehension gives no index."""
    ELEMENT = auto()
    """One result of iterating over the operand, or of unpacking it."""
    BUILD = auto()
    """A list, tuple, set, dict or slice."""
    OPERATOR = auto()
    AUGMENT = auto()
    CALL = auto()
    """The first operand is the callee or, if the instruction has a name, the method's receiver."""
    TEST = auto()
    """A TEST looks at its operands and keeps nothing of them, as a condition does."""
    RETURN = auto()
    YIELD = auto()
    UNKNOWN = auto()
    """Syntax that is not understood. It may do anything, with any variable."""


class Label(Enum):
    ANY = auto()
    """A key or a position that is not known."""
    SPREAD = auto()
    """The operand is spread, as in `*operand`."""
    KEYWORDS = auto()
    """The operand gives keywords, as in `**operand`."""
    DICT_KEY = auto()
    """The operand is a key of the dictionary, and not one of its values."""

    __hash__ = object.__hash__  # Labels are part of many keys, and an Enum hashes in Python.


Key = int | str | Label
"""Where a member stands in a container, or an argument in a call."""


def keys_match(one: Key, other: Key) -> bool:
    return one == other or one is Label.ANY or other is Label.ANY


@dataclass(eq=False, slots=True, repr=False)
class Instruction:
    opcode: Opcode
    node: ast.AST
    operands: tuple[Instruction, ...]
    name: str
    """The name of the variable, attribute, method or operator, or the kind of container."""
    labels: tuple[Key, ...]
    """The label of each argument of a CALL or member of a BUILD, or the key of an item."""
    procedure: Procedure
    block: BasicBlock
    statement: ast.AST
    guards: tuple[object, ...]
    """The branches, loops and handlers around it, outermost first. Each may be skipped."""
    is_under_no_grad: bool
    users: list[Instruction] = field(default_factory=list)

    @property
    def key(self) -> Key:
        return self.labels[0] if self.labels else Label.ANY

    @property
    def is_sliced(self) -> bool:
        """Whether the instruction reads or sets a slice, such as `rows[1:]`."""
        return isinstance(self.node, ast.Subscript) and isinstance(self.node.slice, ast.Slice)

    @property
    def arguments(self) -> list[tuple[Key, Instruction]]:
        return list(zip(self.labels, self.operands[1:], strict=True))

    def argument(self, position: int, *keywords: str) -> Instruction | None:
        wanted = position, *keywords
        return next((value for label, value in self.arguments if label in wanted), None)

    @property
    def literal(self) -> object:
        """The constant's value, or `...` if this is no constant."""
        is_constant = self.opcode is Opcode.CONSTANT and isinstance(self.node, ast.Constant)
        return getattr(self.node, "value", ...) if is_constant else ...

    @property
    def position(self) -> tuple[str, int, int]:
        line, column = getattr(self.node, "lineno", 0), getattr(self.node, "col_offset", 0)
        return self.procedure.source.path, line, column

    def __repr__(self) -> str:
        path, line, _ = self.position
        return f"<{self.opcode.name} {self.name} {path}:{line}>"


@dataclass(eq=False, slots=True)
class BasicBlock:
    number: int
    instructions: list[Instruction] = field(default_factory=list, repr=False)
    successors: list[BasicBlock] = field(default_factory=list, repr=False)
    predecessors: list[BasicBlock] = field(default_factory=list, repr=False)


@dataclass(eq=False, repr=False)
class Procedure:
    """A function, a lambda, or the body of a class or a module."""

    source: Source
    node: ScopeNode
    blocks: list[BasicBlock] = field(default_factory=list)
    """The first is the entry, and the last is the exit."""
    instructions: list[Instruction] = field(default_factory=list)
    at: dict[ast.AST, Instruction] = field(default_factory=dict)
    """The instruction of each expression, assignment target and definition."""
    copies: dict[ast.AST, list[Instruction]] = field(default_factory=dict)
    """All the instructions of a node that is lowered several times, of which `at` has one."""
    parameters: dict[str, Instruction] = field(default_factory=dict)
    loads: dict[str, list[Instruction]] = field(default_factory=dict)
    stores: dict[str, list[Instruction]] = field(default_factory=dict)
    declared: dict[str, type[ast.stmt]] = field(default_factory=dict)
    """The names in the procedure's `global` and `nonlocal` statements."""
    owners: dict[str, Procedure] = field(default_factory=dict)
    """The answers of `owner_of` so far."""

    @property
    def name(self) -> str:
        return str(getattr(self.node, "name", ""))

    @property
    def signature(self) -> ast.arguments:
        """The parameter list, which only a function or a lambda has."""
        assert isinstance(self.node, FunctionNode | ast.Lambda)
        return self.node.args

    def is_local(self, name: str) -> bool:
        return name in self.stores and name not in self.declared

    def all(self, *opcodes: Opcode) -> Iterator[Instruction]:
        return (each for each in self.instructions if each.opcode in opcodes)

    def __repr__(self) -> str:
        return f"<{self.source.path}:{self.name}>"
