"""What a run took for granted. Finding bugs may ignore this record; proving a fix may not."""

from __future__ import annotations

from dataclasses import dataclass
from enum import IntEnum, auto

from autofix.domain.storage import Storage
from autofix.domain.values import ProgramPoint, Value


class Gap(IntEnum):
    """A way in which a run falls short of the real program."""

    STEP_LIMIT = auto()
    """The run ended before the program did."""
    DEPTH_LIMIT = auto()
    """A call was too deep to follow."""
    HELPER_LIMIT = auto()
    """A deep helper that neither writes nor cuts a graph was not followed."""
    MODULE_LIMIT = auto()
    """A module was not built, not followed, or left out of an `apply`."""
    SIZE_LIMIT = auto()
    """Members of a large or deep value were left out."""
    SHORT_LOOP = auto()
    """A loop ran fewer times than the real one."""
    SHORT_SAMPLE = auto()
    """The rounds or the members that were left out differ from those that the run had."""

    MAYBE_VIEW = auto()
    """A result was taken for a copy, and may share its operand's storage."""
    NUMPY_ALIAS = auto()
    """An array shares the storage, and what numpy does with it is not followed."""
    MAYBE_WRITE = auto()
    """What is written may be a tensor, and was taken for something else."""
    PICKED_MEMBER = auto()
    """One member of a container stands for whichever the program picks."""
    ITERATOR = auto()
    """`next` gave a first item again, as an iterator's position is not kept."""
    SKIPPED_HANDLER = auto()
    """A `try` block was taken to raise nothing."""

    UNSEEN_CALL = auto()
    """Code out of sight may keep, read or change what it was given."""
    UNSEEN_MODULE = auto()
    """A module out of sight was taken to compute from its inputs and weights alone."""
    UNSEEN_OPTIMIZER = auto()
    """What was built from a list of parameters was taken for their optimizer."""
    UNSEEN_STEP = auto()
    """An optimizer stepped whose parameters are not known."""
    UNSEEN_DECORATOR = auto()
    """It was taken to call the function as it stands, and may compile it."""
    UNSEEN_FLAG = auto()
    """A value from another package was taken to be true."""
    UNSEEN_MANAGER = auto()
    """A context manager was taken to do nothing, or what its name says."""

    GRADIENT_HOOK = auto()
    """A hook runs during a backward pass, in an order that is torch's own."""
    DISTRIBUTED = auto()
    """Gradients are, or may be, shared between processes."""
    CONDITIONAL_STEPS = auto()
    """A framework decides whether a step or a `zero_grad` takes place."""
    CONCURRENCY = auto()
    """A thread or a process ran to its end at once."""


@dataclass(frozen=True, slots=True, eq=False)
class Assumption:
    gap: Gap
    point: ProgramPoint
    storages: frozenset[Storage]
    """Those that can be reached from what it concerns."""
    objects: tuple[Value, ...]
    """The modules, optimizers and functions that can."""
