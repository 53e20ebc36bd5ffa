"""What a repair may ask about a hazard, answered in terms of syntax.

The interpreter answers from the log of a run; the tracer and a crash log, from call stacks. An
answer may be a guess, since every candidate is checked. An empty one means "not known".
"""

from __future__ import annotations

import ast
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple

from autofix.model.hazards import Hazard
from autofix.repair.blocks import Block
from autofix.syntax.source import Source


class Expression(NamedTuple):
    source: Source
    node: ast.expr


class Statement(NamedTuple):
    source: Source
    node: ast.stmt


Cut = Sequence[Expression]
"""Expressions that together hold every way into a part of the graph."""


class Alias(NamedTuple):
    expression: Expression
    is_local: bool
    """Whether the alias is a variable of its own function, so that it can be rebound there."""


@dataclass(frozen=True)
class Ordering:
    """The block in which a write, or a pass that frees, stands above the failing backward pass."""

    block: Block
    write: int
    backward: int
    builders: frozenset[int] = frozenset()
    """The statements that built the graph between that pass and the fault."""
    steps_own_gradients: bool = False
    """Whether the write is to parameters that this very pass trains."""
    building: frozenset[ast.stmt] = frozenset()
    """The innermost statements that built that graph."""
    inner: Sequence[Ordering] = ()
    """The orderings of the blocks from here to the write. Their `backward` is past their end."""
    forward_call: str = ""
    """The call of a method of `self` that built the graph, where that was done elsewhere."""


class ParameterHolder(Enum):
    MODULE = auto()
    LIST = auto()
    OPTIMIZER = auto()


class OwnedParameters(NamedTuple):
    code: str
    holder: ParameterHolder


@dataclass(frozen=True)
class SteppedPass:
    """A backward call, and how its function can name the parameters that step after it."""

    call: Expression
    spellings: Sequence[Sequence[OwnedParameters]]
    """Each names the parameters of all the optimizers. The most natural comes first."""
    has_unseen_parameters: bool


class Layer(Enum):
    TENSOR = auto()
    """A tensor, or any other object with a `detach` method."""
    TUPLE = auto()
    NAMED_TUPLE = auto()
    LIST = auto()
    DICT = auto()


Form = tuple[Layer, ...]
"""A value's containers from the outside in, and then its tensors. Empty if members differ."""


class Variable(NamedTuple):
    code: str
    form: Form
    may_be_tensor_or_tuple: bool = False
    reset_call: str = ""
    """The call of a method that sets the variable, if only a constructor calls that."""
    members_of: str = ""
    """A list, if each of its members holds such a value. `code` then follows a member's name."""


class CarriedValues(NamedTuple):
    """What holds an old graph, as code can name it after a statement between two updates."""

    after: Statement
    variables: Sequence[Variable]


class RefilledLists(NamedTuple):
    after: Statement
    codes: Sequence[str]


class Use(NamedTuple):
    statement: ast.stmt
    is_same_call: bool
    hidden: frozenset[str]
    """The variables of the value's own function that mean something else here."""


@dataclass(frozen=True)
class EarlyValue:
    """A value that is computed once, and read by every update."""

    target: Expression
    block: Block
    builders: frozenset[int]
    uses: Sequence[Use]
    """The value's uses in the same file, innermost first."""


class Evidence:
    """Knows nothing; a source overrides what it can answer. The likeliest answers come first."""

    def other_hazards(self) -> Sequence[Hazard]:
        """All that the same run shows."""
        return ()

    def sources(self) -> Iterable[Source]:
        """The user's files that ran."""
        return ()

    def with_graph(self, node: ast.AST) -> Iterable[Expression]:
        """The outermost names, attributes, items and calls in the node that gave a graph."""
        return ()

    # The tensor

    def held_before_write(self) -> Iterable[Alias]:
        return ()

    def held_at_save(self) -> Iterable[Expression]:
        return ()

    def held_at_every_save(self) -> Iterable[Expression]:
        """One expression for each save that the same write spoils."""
        return ()

    def made_result(self) -> Iterable[Expression]:
        """The calls and operations whose value is the result that was saved."""
        return ()

    def held_before_conversion(self) -> Iterable[Expression]:
        """What held the tensor on its way to numpy."""
        return ()

    def held_before_every_conversion(self) -> Iterable[Cut]:
        """One expression for each of the tensors that a single call hands to numpy."""
        return ()

    def sibling_conversions(self) -> Sequence[Hazard]:
        """The other conversions to numpy of what the same statement has computed."""
        return ()

    def iterating_loop(self) -> Statement | None:
        """The statement that made the written view by iterating over a tensor."""
        return None

    # The graph

    def unused_paths(self) -> Iterable[Cut]:
        """Where a backward pass turns towards the fault, for gradients that nothing uses."""
        return ()

    def unused_forward(self) -> Statement | None:
        """The statement that builds the graph at fault, if no step needs its gradients."""
        return None

    def stale_attributes(self) -> Cut:
        """Reads of `self.x` that bring the old graph, beside a local `x` with a new one."""
        return ()

    def retaining_passes(self) -> Iterable[Expression]:
        """The backward calls that keep the graph at fault."""
        return ()

    def is_derivative_in_loss(self) -> bool:
        """Whether the pass that freed the graph gave a derivative that is a part of the loss."""
        return False

    def is_gradient_handed_on(self) -> bool:
        """Whether the failing pass starts inside the first one's graph, from a given gradient."""
        return False

    def shared_terms(self) -> Iterable[Expression]:
        """The terms of the failing loss that the loss before it had too."""
        return ()

    def lost_parameter(self) -> Statement | None:
        """The statement that computed the graph at fault from new, unregistered parameters."""
        return None

    # The updates

    def ordering(self) -> Ordering | None:
        return None

    def stepped_pass(self) -> SteppedPass | None:
        return None

    # A graph that outlives its update

    def stored_values(self, *, nearby: bool) -> Iterable[Cut]:
        """What is stored: within the storing statement if `nearby`, and else further back."""
        return ()

    def averaged_values(self) -> Cut:
        """What a running average behind the old graph takes in."""
        return ()

    def carried_values(self) -> Iterable[CarriedValues]:
        return ()

    def refilled_lists(self) -> Iterable[RefilledLists]:
        """Lists that each update consumes whole and adds to, with those that grow in step."""
        return ()

    def early_value(self) -> EarlyValue | None:
        return None
