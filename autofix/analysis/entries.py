"""Where a run starts, and what it is meant to reach."""

from __future__ import annotations

from typing import NamedTuple

from autofix.backports import StrEnum
from autofix.index.function_facts import is_test_name
from autofix.interpreter.branches import BranchKey
from autofix.model.locations import Line


class Mode(StrEnum):
    TRAIN = "train"
    """The function leads to a backward pass. A method is called twice, so carried state shows."""
    FORWARD = "forward"
    """What the function returns is taken to be backpropagated."""
    FRAMEWORK = "framework"
    """A framework's training loop calls the function."""
    SCREEN = "screen"
    """Nothing shows the function to be backpropagated.

    Its run tells whether its callers must run.
    """


class Entry(NamedTuple):
    """A script, function or method at which runs start, with what steers their paths."""

    path: str
    class_name: str | None
    name: str | None
    mode: Mode
    goals: tuple[Line, ...] = ()
    """The sites that the entry's paths are steered to."""
    via: tuple[str, ...] = ()
    """The names of the functions and classes on the way to the goals."""
    hint: tuple[tuple[BranchKey, bool], ...] = ()
    """The plan on which a callee showed the most, to be tried from here too."""
    pairs: tuple[tuple[int, int], ...] = ()
    """The lines of a save and of a write that it may reach, in the entry's file."""
    is_suspect: bool = False
    """Whether the callee showed a hazard on `hint`, which only a run of that path can overrule."""
    is_probe: bool = False
    """Whether the entry is run only for what it makes of a callee's writes."""
    is_thorough: bool = False
    reads_packages: bool = False
    """Whether the runs go into installed packages, and into the descriptions that stand in."""

    @property
    def is_test(self) -> bool:
        return is_test_name(self.name)

    @property
    def function(self) -> tuple[str, str | None, str | None]:
        return self.path, self.class_name, self.name

    @property
    def owner(self) -> tuple[str, str | None]:
        """The file and the name of the class whose method the entry is."""
        return self.path, self.class_name

    @property
    def bare(self) -> Entry:
        """The same function in the same mode, without the goals and hints that steer its paths."""
        return Entry(self.path, self.class_name, self.name, self.mode)
