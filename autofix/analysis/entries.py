"""Where a run starts, and what it is meant to reach."""

from __future__ import annotations

from typing import NamedTuple

from autofix.backports import StrEnum
from autofix.index.function_facts import is_test_name
from autofix.interpreter.branches import BranchKey
from autofix.model.locations import Line


class Mode(StrEnum):
    TRAIN = "train"
    """It leads to a backward pass. A method is called twice, so that carried state shows."""
    FORWARD = "forward"
    """What it returns is taken to be backpropagated."""
    FRAMEWORK = "framework"
    """A framework's training loop calls it."""
    SCREEN = "screen"
    """Nothing says that it is backpropagated. It is run to see whether its callers should be."""


class Entry(NamedTuple):
    path: str
    class_name: str | None
    name: str | None
    mode: Mode
    goals: tuple[Line, ...] = ()
    """The sites that its paths are steered to."""
    via: tuple[str, ...] = ()
    """The names of the functions and classes on the way to those."""
    hint: tuple[tuple[BranchKey, bool], ...] = ()
    """The plan on which a callee showed the most, to be tried from here too."""
    pairs: tuple[tuple[int, int], ...] = ()
    """The lines of a save and of a write that it may reach, in the entry's file."""
    is_suspect: bool = False
    """Whether that was a hazard, which a caller can only overrule on the same path."""
    is_probe: bool = False
    """Whether it is run only for what it makes of a callee's writes."""
    is_thorough: bool = False
    reads_packages: bool = False
    """Whether its runs go into installed packages, and into the descriptions that stand in."""

    @property
    def is_test(self) -> bool:
        return is_test_name(self.name)

    @property
    def function(self) -> tuple[str, str | None, str | None]:
        return self.path, self.class_name, self.name
