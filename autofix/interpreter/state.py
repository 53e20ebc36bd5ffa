"""The parts of a run's state, one for each concern."""

from __future__ import annotations

import ast
from collections import Counter
from collections.abc import Hashable
from dataclasses import dataclass, field
from enum import Enum
from typing import NamedTuple

from autofix import limits
from autofix.domain.graph import Node
from autofix.domain.tensors import Tensor
from autofix.domain.trace import Trace
from autofix.domain.values import Class, Frame, Instance, Namespace, ProgramPoint, Seq, Value
from autofix.interpreter.branches import BranchKey, Reversal
from autofix.model.configuration import Setting
from autofix.syntax.source import Located, Source


class SpentLimit(Enum):
    """A limit that a run can meet, with the name under which `--statistics` counts it."""

    STEPS = "steps"
    """The run ended before the program did."""
    DEPTH = "depth"
    """A call was too deep to follow."""
    MODULES = "modules"
    """A module was not built, not followed, or left out of an `apply`."""


@dataclass(slots=True)
class Budget:
    """What a run has used of its limits."""

    steps: int = 0
    last_step: int = limits.STEPS
    extension: tuple[int, int] | None = None
    """An early last step, with the later one that replaces it if a violation is met by then."""
    scale: int = 1
    """How many times the usual limits it has."""
    is_brief: bool = False
    """Whether the run is about one module, so that little of what is below it matters."""
    followed: Counter[Class] = field(default_factory=Counter)
    """The modules called within the current outermost one, by class."""
    layers: int = 0
    """How many modules were called within the current outermost one, torch's own included."""
    built: Counter[Class] = field(default_factory=Counter)
    positions: set[Value] = field(default_factory=set)
    """The values that have picked a member of a container."""
    open_calls: int = 0
    """How many calls of objects and classes are under way."""


class RoundWork(NamedTuple):
    """How often one round of a loop has done each kind of thing to autograd."""

    events: int
    saves: int
    violations: int


class IdleRun(NamedTuple):
    """What a statement left behind, when it did nothing to autograd."""

    variables: dict[str, Value]
    result: Value | None
    """What the statement returned, if it left its function."""
    steps: int
    has_written: bool
    """Whether the statement wrote to a tensor."""


@dataclass(slots=True)
class Idleness:
    is_allowed: bool = False
    """Whether the run may pass over statements that were idle before."""
    statements: dict[ast.stmt, dict[Hashable, IdleRun]] = field(default_factory=dict)
    """What each idle statement left behind, by the calls that led to it."""
    latest_store: int = 0
    """When an object or a container was last given a tensor with a graph."""
    spared: int = 0
    """How many statements were passed over."""


class Catcher(NamedTuple):
    """A `try` after which its function goes on, though an assertion has failed."""

    frame: Frame
    statement: ast.stmt
    passes: int
    """How many backward passes had run when the `try` began."""


@dataclass(slots=True)
class Nesting:
    """The loops and forward passes around the current point."""

    iterations: list[int] = field(default_factory=list)
    """When the current iteration of each loop began, outermost first."""
    cut_loops: int = 0
    """How many of the loops run fewer iterations than the real ones."""
    is_later_iteration: bool = False
    is_later_call: bool = False
    """Whether the entry has been called before, as one round of an unseen loop."""
    repeats_since: int = 0
    """The run's `experience` when the innermost round began that may only repeat an earlier one."""
    steady_loops: dict[ast.stmt, RoundWork | None] = field(default_factory=dict)
    """What each round of a loop has done, or None if a later one did more or tested more."""
    skipped_detach: int = 0
    """When an `if` last skipped a detach that it had run before."""
    overlooks_guards: bool = False
    """Whether checks that raise are passed over, as they are on arguments that we made up."""
    catcher: Catcher | None = None
    forwards: int = 0

    @property
    def is_later(self) -> bool:
        return self.is_later_iteration or self.is_later_call


@dataclass(slots=True)
class Globals:
    """What the program has imported, and what it has changed in that."""

    namespaces: dict[str, Namespace] = field(default_factory=dict)
    externals: dict[str, Value] = field(default_factory=dict)
    patches: dict[tuple[Class, str], Value] = field(default_factory=dict)
    """Members set on our own classes, which all runs share and so none may change."""
    compiled: set[object] = field(default_factory=set)
    """The modules, and the definitions of the functions, that were given to a compiler."""
    unregistered: dict[Class, ast.ClassDef] = field(default_factory=dict)
    """The classes whose decorators have not run."""
    looked_up: set[str] = field(default_factory=set)
    """The names for which a registry has been completed."""
    given: set[int] = field(default_factory=set)
    """The identities of the unknown arguments with which the run began."""
    stand_ins: dict[int, Instance | None] = field(default_factory=dict)
    """The object that each unknown's methods have shown it to be, by the unknown's identity."""
    is_registering: bool = False
    hydra_folder: str = ""


class SettingUse(NamedTuple):
    setting: Setting
    subject: object
    """The condition or layer that read the setting, the class picked, or a dropout's input."""
    is_overridden: bool = False


class Guess(NamedTuple):
    """A condition in a package that the run had to decide."""

    outcome: bool
    frames: list[Frame]
    """The frames in which the condition was met."""


class PackageCall(NamedTuple):
    name: str
    point: ProgramPoint
    given: Seq
    """The arguments, and the object of the project's whose inherited method it is."""
    node: Node | None
    has_saved_input: bool
    computes: bool
    """Whether the call is given a tensor while gradients are on."""


class LayerCall(NamedTuple):
    module: Instance
    start: int
    end: int


@dataclass(slots=True)
class PackageUse:
    """What a run has to do with the packages outside the project."""

    are_read: bool = False
    calls: list[PackageCall] = field(default_factory=list)
    """Each call into a package that may hold layers, while packages are not read."""
    namespaces: dict[str, Namespace] = field(default_factory=dict)
    guesses: dict[BranchKey, Guess] = field(default_factory=dict)
    embedding_layers: set[int] = field(default_factory=set)
    """The identities of the unknowns that `get_input_embeddings` has given."""
    processors: dict[int, list[Instance]] = field(default_factory=dict)
    """The attention processors that each unknown model was given, by the model's identity."""


class Touch(NamedTuple):
    """A write or a step, or what may be one."""

    point: ProgramPoint
    target: Tensor | None
    """The tensor written. None stands for an optimizer's parameters, or a new layer's input."""
    is_sure: bool
    was_saved: bool = False
    maker: str = ""
    """The operation that made the target, if that has a graph."""
    has_grad: bool = True


@dataclass(slots=True)
class Log:
    """What a run has done.

    The search plans further paths from it. The run reads it too, to see what it has met before: a
    loop whose round adds nothing here may be cut short.
    """

    effects: list[int] = field(default_factory=list)
    """What the world outside saw, in order."""
    faults: set[tuple[str, int, str]] = field(default_factory=set)
    """Things that would raise, which a repair must not add to."""
    statements: dict[ast.stmt, Source] = field(default_factory=dict)
    statements_with_grad: dict[ast.stmt, Source] = field(default_factory=dict)
    tests: dict[tuple[ast.AST, bool], list[Reversal]] = field(default_factory=dict)
    """Each outcome of an `if`, with the decisions that might reverse it."""
    conditions: set[ast.expr] = field(default_factory=set)
    """Every operand of a test that was evaluated."""
    flags: set[tuple[ast.stmt, bool | None]] = field(default_factory=set)
    """Each assignment of a condition with its outcome, on which the next round may act."""
    writes: list[Touch] = field(default_factory=list)
    calls: dict[ast.AST, set[Located]] = field(default_factory=dict)
    """For each function that ran, the places that called it."""
    functions: dict[Located, Source] = field(default_factory=dict)
    unseen_methods: list[tuple[int, Value, str]] = field(default_factory=list)
    """In a traced run, each call of a method of an unknown: its time, its object and its name."""
    settings: list[SettingUse] = field(default_factory=list)
    layer_calls: list[LayerCall] = field(default_factory=list)
    """Each call of a module, the inner first.

    It is kept once packages are read or a setting used.
    """
    spent: Counter[SpentLimit] = field(default_factory=Counter)
    is_observed: bool = False
    """Whether the run will be compared with another, and so needs a term for every effect."""
    trace: Trace | None = None
