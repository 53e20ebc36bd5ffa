"""Abstract values of plain Python.

Every value has a *term*: a hash of how it was computed. Runs of a program and of its edit that
give different terms refute the edit.
"""

from __future__ import annotations

import ast
from collections.abc import Callable
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any, Final, NamedTuple

from autofix import limits
from autofix.model.configuration import GAP, Setting
from autofix.syntax.source import FunctionNode, Located, Source

NO_HINT: Final[Any] = object()


class Value:
    __slots__ = ()

    def term(self, depth: int = limits.TERM_DEPTH) -> int:
        return hash(type(self).__name__)


class Const(Value):
    __slots__ = ("_term", "value")

    def __init__(self, value: Any) -> None:
        self.value = value
        self._term = 0

    def term(self, depth: int = 0) -> int:
        if not self._term:
            self._term = hash(repr(self.value))  # hash(-1) == hash(-2)
        return self._term


class Length(Const):
    """The number of members of a container."""

    __slots__ = ()


class OpenDefault(Const):
    """A parameter's default, in a call whose unseen keywords may have replaced it."""

    __slots__ = ()


NONE: Final = Const(None)
TRUE: Final = Const(True)
FALSE: Final = Const(False)


class Kind(Enum):
    NUMBER = auto()
    ARRAY = auto()
    OTHER = auto()


class Measure(NamedTuple):
    """The axis that a number was read off."""

    tensor: Value
    dim: int
    size: Value | None
    """What was known of the axis's size before the number was read."""


class NonTensor(Value):
    """An unknown that is certainly no tensor: a number, a string, a shape, a numpy array."""

    __slots__ = (
        "above",
        "counts",
        "hint",
        "identity",
        "kind",
        "measure",
        "setting",
        "shape_of",
        "spelling",
    )

    def __init__(self, identity: int, kind: Kind = Kind.OTHER, hint: Any = NO_HINT) -> None:
        self.identity = identity
        self.kind = kind
        self.hint = hint
        """The likeliest value: a default, or the number of a loop's round."""
        self.above: int | None = None
        """A number that this one is known to exceed."""
        self.counts = False
        """Whether the value is the length of a container."""
        self.shape_of: Value | None = None
        """The tensor whose shape this value is."""
        self.measure: Measure | None = None
        self.setting: Setting | None = None
        """The setting that the hint comes from, if the project configures it."""
        self.spelling = GAP
        """What is known of a string, or of the path of a file."""

    def term(self, depth: int = 0) -> int:
        return self.identity

    def attribute_term(self, name: str) -> int:
        return hash((self.identity, name))


class Test(NonTensor):
    """A condition `subject == constant` or its negation, kept whole to correlate branches."""

    __slots__ = ("constant", "negated", "subject")

    def __init__(self, subject: Value, constant: Any, *, negated: bool) -> None:
        super().__init__(hash((subject.term(), repr(constant), negated)))
        self.subject = subject
        self.constant = constant
        """What the subject is compared with. NO_HINT means that its truth is tested."""
        self.negated = negated


class Seq(Value):
    """A list, tuple, set or deque."""

    __slots__ = ("exact", "fields", "items", "kind", "limit", "parts", "sampled")

    def __init__(self, items: list[Value], kind: str = "list", *, exact: bool = True) -> None:
        self.items = items
        self.kind = kind
        self.exact = exact
        """Whether `items` is complete. It is not if a loop that filled it was cut short."""
        self.fields: tuple[str, ...] = ()
        self.limit: int | None = None
        self.parts: Callable[[int], list[Value]] | None = None
        """A function that makes as many members as an unpacking of unknown length needs."""
        self.sampled = False
        """Whether members were drawn at random, as from a replay memory."""

    def term(self, depth: int = limits.TERM_DEPTH) -> int:
        return hash(tuple([item.term(depth - 1) for item in self.items])) if depth else 0


class Dict(Value):
    __slots__ = ("default", "entries", "exact", "is_registry", "loaded", "mirrors")

    def __init__(self, entries: dict[int, tuple[Value, Value]] | None = None) -> None:
        self.entries = entries or {}
        """Each key with its value, by the key's term."""
        self.exact = True
        self.default: Value | None = None
        self.mirrors: Instance | None = None
        """The object whose `__dict__` this is."""
        self.loaded: int | None = None
        """In a loaded configuration, the term from which the terms of absent keys are made."""
        self.is_registry = False
        """Whether the dictionary was made empty at import time, so that decorators may fill it."""

    @classmethod
    def of(cls, named: dict[str, Value]) -> Dict:
        return cls({hash(repr(name)): (Const(name), value) for name, value in named.items()})

    def named(self) -> dict[str, Value]:
        return {
            key.value: value
            for key, value in self.entries.values()
            if isinstance(key, Const) and isinstance(key.value, str)
        }

    def members(self) -> list[Value]:
        return [value for _, value in self.entries.values()]

    def term(self, depth: int = limits.TERM_DEPTH) -> int:
        entries = self.entries.items() if depth else ()
        return hash(tuple([(key, value.term(depth - 1)) for key, (_, value) in entries]))


@dataclass(slots=True, eq=False)
class Slice(Value):
    bounds: tuple[Value, Value, Value]

    def term(self, depth: int = 0) -> int:
        return hash(tuple([bound.term() for bound in self.bounds]))


Consumer = Callable[[Value], None]


@dataclass(slots=True, eq=False)
class Stream(Value):
    """A lazy iterable. It pushes its items, so producer and consumer take turns as in Python."""

    push: Callable[[Consumer], None]
    exact: bool = True


@dataclass(slots=True, eq=False)
class External(Value):
    """Something imported from outside the project, known by its dotted name."""

    name: str

    def term(self, depth: int = 0) -> int:
        return hash(self.name)


@dataclass(slots=True)
class Arguments:
    positional: list[Value]
    named: dict[str, Value] = field(default_factory=dict)
    is_open: bool = False
    """Whether an unknown `*` or `**` may supply more arguments."""
    spread: Value | None = None
    """The unknown that a `*` spreads over the arguments."""

    def get(self, position: int, name: str = "") -> Value | None:
        if 0 <= position < len(self.positional):
            return self.positional[position]
        return self.named.get(name)

    def first(self) -> Value:
        return self.positional[0] if self.positional else next(iter(self.named.values()), NONE)

    def after(self, receiver: Value) -> Arguments:
        return Arguments([receiver, *self.positional], self.named, self.is_open, self.spread)

    def rest(self) -> Arguments:
        return Arguments(self.positional[1:], self.named, self.is_open, self.spread)

    def all(self) -> list[Value]:
        return [*self.positional, *self.named.values()]

    def term(self) -> int:
        values = self.all() if self.named else self.positional
        return hash((*[value.term() for value in values], *self.named))


@dataclass(slots=True, eq=False)
class Function(Value):
    node: FunctionNode | ast.Lambda
    scope: Frame
    owner: Class | None = None
    binding: str = "method"
    """How a class hands the function out: method, staticmethod, classmethod or property."""
    captured_defaults: dict[ast.expr, Value] = field(default_factory=dict)


@dataclass(slots=True, eq=False)
class Bound(Value):
    function: Value
    receiver: Value


@dataclass(slots=True, eq=False)
class Class(Value):
    name: str
    members: dict[str, Value]
    bases: list[Class] = field(default_factory=list)
    is_open: bool = False
    """Whether a base that we cannot see may supply any attribute."""
    scope: Frame | None = None
    pending: dict[str, ast.stmt] = field(default_factory=dict)
    """The statements of the body, each run when the member that it binds is first asked for."""
    fields: list[str] = field(default_factory=list)
    """The fields of a dataclass or named tuple."""
    is_tuple: bool = False
    is_frozen: bool = False
    setters: dict[str, FunctionNode] = field(default_factory=dict)
    """The setter of each property that has one."""
    node: ast.ClassDef | None = None
    package: str = ""
    """The dotted name of a base from an unseen package."""
    mro: list[Class] = field(default_factory=list)

    def __post_init__(self) -> None:
        lineage = [ancestor for base in self.bases for ancestor in base.mro]
        # Keeping each class's last mention puts a shared base after all of its subclasses.
        self.mro = [self, *reversed(dict.fromkeys(reversed(lineage)))]

    def inherits(self, other: Class) -> bool:
        return other in self.mro

    def term(self, depth: int = 0) -> int:
        return hash(self.name)


class Instance(Value):
    __slots__ = ("attributes", "cls", "identity", "is_open", "made", "state")

    def __init__(self, cls: Class, identity: int) -> None:
        self.cls = cls
        self.identity = identity
        self.attributes: dict[str, Value] = {}
        self.is_open = cls.is_open
        self.made: ProgramPoint | None = None
        """Where a library's layer was built."""
        self.state: object = None
        """What a library keeps for an instance of one of its classes."""

    def term(self, depth: int = 0) -> int:
        return self.identity


@dataclass(slots=True, eq=False)
class Super(Value):
    after: Class
    receiver: Value


@dataclass(slots=True, eq=False)
class Namespace(Value):
    """A module or package of the project."""

    module: str
    frame: Frame | None


class Frame:
    __slots__ = (
        "call",
        "caller",
        "defines",
        "depth",
        "enclosing",
        "function",
        "host",
        "on_yield",
        "outer_names",
        "resolved",
        "result",
        "source",
        "variables",
    )

    def __init__(
        self,
        source: Source,
        enclosing: Frame | None = None,
        caller: Frame | None = None,
        call: Located | None = None,
        function: Function | None = None,
    ) -> None:
        self.source = source
        self.enclosing = enclosing
        """The scope in which free names are looked up; None for a module."""
        self.caller = caller
        self.call = call
        self.function = function
        self.depth: int = caller.depth + 1 if caller else 0
        self.variables: dict[str, Value] = {}
        self.outer_names: dict[str, Frame] | None = None
        self.resolved: set[object] | None = None
        """For a module that is run on demand, the names and statements already dealt with."""
        self.result: Value = NONE
        self.on_yield: Consumer | None = None
        self.host = self
        """The function's own frame, when this is a comprehension's."""
        self.defines: Class | None = None

    @property
    def definition(self) -> FunctionNode | ast.Lambda | None:
        return self.function.node if self.function else None

    @property
    def name(self) -> str:
        return getattr(self.definition, "name", "")


@dataclass(slots=True, eq=False)
class ProgramPoint:
    """A moment of the run: a piece of syntax, in one call."""

    frame: Frame
    node: Located
    time: int

    def stack(self) -> list[tuple[Frame, Located]]:
        """The calls that lead here and then the point itself, outermost first."""
        stack = [(self.frame.host, self.node)]
        frame = self.frame
        while frame.caller is not None and frame.call is not None:
            stack.append((frame.caller.host, frame.call))
            frame = frame.caller
        return stack[::-1]

    def user_stack(self) -> list[tuple[Frame, Located]]:
        return [(frame, node) for frame, node in self.stack() if not frame.source.is_model]


def constant(value: Value | None, default: Any = None) -> Any:
    return value.value if isinstance(value, Const) else default


def likely(value: Value | None, default: Any = None) -> Any:
    """The value if it is a constant, else its hint, else the default."""
    if value is None:
        return default
    if isinstance(value, Const):
        return value.value
    hint = getattr(value, "hint", NO_HINT)
    return default if hint is NO_HINT else hint


def tuple_of(*items: Value) -> Seq:
    return Seq(list(items), "tuple")
