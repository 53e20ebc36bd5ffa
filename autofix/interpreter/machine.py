"""The state of one run, and the operations that the parts of the interpreter offer each other."""

from __future__ import annotations

import ast
from abc import ABC, abstractmethod
from collections import Counter
from enum import Enum, auto

from autofix.domain.autograd import Autograd
from autofix.domain.graph import Leaf
from autofix.domain.journal import Journal, Kept
from autofix.domain.tensors import Tensor, Unknown
from autofix.domain.trace import Holder, tensors_in
from autofix.domain.values import (
    Arguments,
    Class,
    Consumer,
    Frame,
    Function,
    Instance,
    Namespace,
    ProgramPoint,
    Seq,
    Value,
)
from autofix.index.project import Project
from autofix.interpreter.branches import BranchPlan, Chooser
from autofix.interpreter.state import (
    Budget,
    Globals,
    Idleness,
    Log,
    Nesting,
    PackageUse,
    SpentLimit,
    Touch,
)
from autofix.syntax.source import Located, Source


class Flow(Enum):
    """How a statement ended, when not by falling through."""

    BREAK = auto()
    CONTINUE = auto()
    RETURN = auto()
    RAISE = auto()


class RunEndedError(Exception):
    """Raised when the program exits or the budget is spent. What was seen so far stands."""


class Library(ABC):
    """Everything that Python's semantics leaves to torch's."""

    @abstractmethod
    def imported(self, m: Machine, name: str) -> Value:
        """What a dotted name outside the project stands for."""

    @abstractmethod
    def call_external(self, m: Machine, name: str, arguments: Arguments) -> Value: ...

    @abstractmethod
    def as_base(self, m: Machine, base: Value) -> Value:
        """The class that stands for a built-in one, such as `dict`, among a class's bases."""

    @abstractmethod
    def implied_base(self, node: ast.ClassDef) -> Class | None:
        """The class that an unseen base of this one evidently derives from."""

    @abstractmethod
    def construct(self, m: Machine, cls: Class) -> Value | None:
        """A stand-in for an instance that is not worth building."""

    @abstractmethod
    def is_instance(self, tensor: Tensor, wanted: Value) -> bool | None: ...

    @abstractmethod
    def surely_has(self, tensor: Tensor, name: str) -> bool: ...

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
        """The items that iterating a tensor gives. `count` is known when the tensor is unpacked."""

    @abstractmethod
    def operate(self, m: Machine, operator: str, operands: list[Value]) -> Value: ...

    @abstractmethod
    def augment(self, m: Machine, operator: str, target: Tensor, operand: Value) -> Value: ...


class Machine(ABC):
    """All the state of one run. Nearly every function of the interpreter takes it, as `m`."""

    def __init__(
        self, project: Project, library: Library, source: Source, plan: BranchPlan
    ) -> None:
        self.project = project
        self.library = library
        self.frame = Frame(source)
        self.node: Located = ast.Pass(lineno=1, col_offset=0, end_lineno=1, end_col_offset=0)
        self.time = 0
        self.entry_function: Function | None = None
        self.autograd = Autograd(self.here)
        self.chooser = Chooser(plan)
        self.budget = Budget()
        self.nesting = Nesting()
        self.idle = Idleness()
        self.globals = Globals()
        self.packages = PackageUse()
        self.log = Log()
        self.journal = Journal()
        self.term_counts: Counter[int] = Counter()

    def here(self) -> ProgramPoint:
        self.time += 1
        return ProgramPoint(self.frame, self.node, self.time)

    def check_budget(self) -> None:
        budget = self.budget
        if budget.steps <= budget.last_step:
            return
        if (
            budget.extension
            and budget.extension[0] == budget.last_step
            and self.autograd.violations
        ):
            budget.last_step = budget.extension[1]
        else:
            self.note_limit(SpentLimit.STEPS)
            raise RunEndedError

    def note_guess(self) -> None:
        """Note a guess by which the run may have lost a value's graph.

        Every such guess must call this.
        """
        self.journal.latest_guess = self.time

    def note_limit(self, limit: SpentLimit) -> None:
        self.log.spent[limit] += 1
        self.note_guess()

    def touch(self, point: ProgramPoint, target: Tensor | None, *, is_sure: bool = True) -> None:
        """Record what a write or a step met, from which its site is decided."""
        node = target.history.whole if target else None
        was_saved = target is not None and target.storage.is_saved
        maker, has_grad = node.operation if node else "", self.autograd.grad_enabled
        self.log.writes.append(Touch(point, target, is_sure, was_saved, maker, has_grad))

    def assume_no_write(self, target: Tensor, *, is_likely: bool = False) -> None:
        self.touch(self.here(), target, is_sure=is_likely and not target.storage.is_saved)

    def unique(self, term: int) -> int:
        """A term for something that differs each time that it is computed."""
        number = self.term_counts[term] = self.term_counts.get(term, 0) + 1
        return hash((term, number))

    def unknown(self, label: object = "unknown") -> Unknown:
        return Unknown(self.unique(hash(label)))

    def fault(self, what: str) -> None:
        source = self.frame.source
        self.log.faults.add((source.path, source.origin(self.node.lineno), what))

    def note_store(self, holder: Holder, owner: Value | None, value: Value) -> None:
        if isinstance(value, Tensor) and value.history.whole is not None:
            self.idle.latest_store = self.here().time
        if self.log.trace is not None:
            self.log.trace.store(self.here(), holder, owner, value)

    def note_growth(self, container: Seq | None, value: Value) -> None:
        """Note that a list gets the value or, with no container, that a total becomes it."""
        nesting = self.nesting
        if nesting.forwards or not nesting.iterations or self.frame.source.is_model:
            return
        if nodes := [node for each in tensors_in(value) if (node := each.node)]:
            length, rounds = len(container.items) if container else 0, tuple(nesting.iterations)
            kept = Kept(self.here(), nodes, container, length, rounds, self.journal.is_evaluating)
            self.journal.kept.append(kept)

    def note_handled(self, leaf: Leaf) -> None:
        self.journal.handled.setdefault(leaf, []).append(self.time)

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
