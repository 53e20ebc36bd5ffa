"""The state of one run, and the operations that the parts of the interpreter offer each other."""

from __future__ import annotations

import ast
from abc import ABC, abstractmethod
from collections import Counter
from enum import Enum, auto

from autofix.analysis.autograd.engine import Autograd
from autofix.analysis.autograd.tensors import Tensor, Unknown
from autofix.analysis.paths import Chooser, Plan
from autofix.analysis.project import Project
from autofix.analysis.source import Located, Source
from autofix.analysis.trace import Holder, Trace
from autofix.analysis.values import (
    Arguments,
    Class,
    Consumer,
    Frame,
    Function,
    Instance,
    Namespace,
    Seq,
    Site,
    Value,
)

STEP_BUDGET = 60_000
"""Statements in one run."""
BRIEF_BUDGET = 8_000
DEPTH_BUDGET = 32
"""Nested calls."""


class Flow(Enum):
    """How a statement ended, when not by falling through."""

    BREAK = auto()
    CONTINUE = auto()
    RETURN = auto()
    RAISE = auto()


class RunEndedError(Exception):
    """The program exited or the budget is spent. What was seen so far stands."""


class Library(ABC):
    """Everything that Python's semantics leaves to torch's."""

    @abstractmethod
    def imported(self, m: Machine, name: str) -> Value:
        """What a dotted name outside the project stands for."""

    @abstractmethod
    def call_external(self, m: Machine, name: str, arguments: Arguments) -> Value: ...

    @abstractmethod
    def implied_base(self, node: ast.ClassDef) -> Class | None:
        """The class that an unseen base of this one evidently derives from."""

    @abstractmethod
    def construct(self, m: Machine, cls: Class) -> Value | None:
        """A stand-in for an instance that is not worth building."""

    @abstractmethod
    def is_instance(self, tensor: Tensor, wanted: Value) -> bool | None: ...

    @abstractmethod
    def deep_copy(self, m: Machine, tensor: Tensor) -> Value: ...

    @abstractmethod
    def attribute(self, m: Machine, tensor: Tensor, name: str) -> Value: ...

    @abstractmethod
    def set_attribute(self, m: Machine, owner: Tensor | Instance, name: str, value: Value) -> None:
        """Carry out an assignment to a tensor's attribute, or take note of one to an object's."""

    @abstractmethod
    def call_method(self, m: Machine, tensor: Tensor, name: str, arguments: Arguments) -> Value: ...

    @abstractmethod
    def call(self, m: Machine, callee: Tensor, arguments: Arguments) -> Value: ...

    @abstractmethod
    def item(self, m: Machine, tensor: Tensor, key: Value) -> Value: ...

    @abstractmethod
    def set_item(self, m: Machine, tensor: Tensor, key: Value, value: Value) -> None: ...

    @abstractmethod
    def members(self, m: Machine, tensor: Tensor, count: int | None) -> list[Value]:
        """What iterating gives; `count` is known when it is unpacked."""

    @abstractmethod
    def operate(self, m: Machine, operator: str, operands: list[Value]) -> Value: ...

    @abstractmethod
    def augment(self, m: Machine, operator: str, target: Tensor, operand: Value) -> Value: ...


class Machine(ABC):
    __slots__ = (
        "autograd",
        "calls",
        "chooser",
        "counts",
        "cut_loops",
        "effects",
        "entry_function",
        "executed",
        "executed_with_grad",
        "externals",
        "faults",
        "followed",
        "forwards",
        "frame",
        "is_brief",
        "is_later_lap",
        "laps",
        "library",
        "namespaces",
        "node",
        "patched",
        "project",
        "slots",
        "spent",
        "steps",
        "takes_unknowns_for_tensors",
        "time",
        "touched",
        "trace",
        "uses_accelerator",
    )

    def __init__(self, project: Project, library: Library, source: Source, plan: Plan) -> None:
        self.project = project
        self.library = library
        self.chooser = Chooser(plan)
        self.autograd = Autograd(self.here)
        self.trace: Trace | None = None
        self.frame = Frame(source)
        self.node: Located = ast.Pass(lineno=1, col_offset=0, end_lineno=1, end_col_offset=0)
        self.time = 0
        self.steps = 0
        self.spent: Counter[str] = Counter()
        self.namespaces: dict[str, Namespace] = {}
        self.externals: dict[str, Value] = {}
        self.laps: list[int] = []
        self.cut_loops = 0
        """How many of the enclosing loops run fewer rounds than the real ones."""
        self.is_later_lap = False
        self.patched: dict[Class, dict[str, Value]] = {}
        """The former members of our own classes, which all runs share, if the program sets any."""
        self.slots: dict[int, int] = {}
        """The position that each unknown index stands for."""
        self.forwards = 0
        """How many modules' calls enclose the current point."""
        self.followed: Counter[Class] = Counter()
        """The modules called within the current outermost one, by class."""
        self.counts: Counter[object] = Counter()
        self.effects: list[int] = []
        """What the world outside saw, in order."""
        self.faults: set[tuple[str, int, str]] = set()
        """Things that would raise, which a repair must not add to."""
        self.calls: dict[ast.AST, set[Located]] = {}
        """For each function that ran, the places that called it."""
        self.touched: dict[Located, Source] = {}
        self.entry_function: Function | None = None
        self.is_brief = False
        """Whether the run is about one module, so that little of what is below it matters."""
        self.executed: dict[ast.stmt, Source] | None = None
        self.executed_with_grad: set[ast.stmt] = set()
        self.takes_unknowns_for_tensors = False
        self.uses_accelerator = False

    def here(self) -> Site:
        self.time += 1
        return Site(self.frame, self.node, self.time)

    def check_budget(self) -> None:
        if self.steps > (BRIEF_BUDGET if self.is_brief else STEP_BUDGET):
            self.spent["steps"] += 1
            raise RunEndedError

    def unique(self, term: int) -> int:
        """A term for something that differs each time that it is computed."""
        number = self.counts[term] = self.counts.get(term, 0) + 1
        return hash((term, number))

    def unknown(self, label: object = "unknown") -> Unknown:
        return Unknown(self.unique(hash(label)))

    def fault(self, what: str) -> None:
        source = self.frame.source
        self.faults.add((source.path, source.origin(self.node.lineno), what))

    def note_store(self, holder: Holder, owner: Value | None, value: Value) -> None:
        if self.trace is not None:
            self.trace.store(self.here(), holder, owner, value)

    def invoke(self, receiver: Value, method: str, *positional: Value) -> Value:
        return self.call_method(receiver, method, Arguments(list(positional)))

    @abstractmethod
    def evaluate(self, node: ast.expr) -> Value: ...

    @abstractmethod
    def execute(self, block: list[ast.stmt]) -> Flow | None: ...

    @abstractmethod
    def assign(self, target: ast.expr, value: Value) -> None: ...

    @abstractmethod
    def call(self, callee: Value, arguments: Arguments) -> Value: ...

    @abstractmethod
    def call_method(self, receiver: Value, name: str, arguments: Arguments) -> Value: ...

    @abstractmethod
    def attribute(self, owner: Value, name: str) -> Value: ...

    @abstractmethod
    def set_attribute(self, owner: Value, name: str, value: Value) -> None: ...

    @abstractmethod
    def item(self, owner: Value, key: Value) -> Value: ...

    @abstractmethod
    def operate(self, name: str, left: Value, right: Value) -> Value: ...

    @abstractmethod
    def truth(self, value: Value, default: bool | None = None) -> bool: ...

    @abstractmethod
    def collect(self, iterable: Value) -> Seq:
        """The items of an iterable, as a new list."""

    @abstractmethod
    def each(self, iterable: Value, consume: Consumer) -> None: ...

    @abstractmethod
    def global_value(self, space: Namespace, name: str) -> Value | None: ...
