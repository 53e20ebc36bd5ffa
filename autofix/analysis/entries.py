"""Where a run starts."""

from __future__ import annotations

from enum import StrEnum
from typing import NamedTuple

from autofix.index.function_facts import FunctionFacts, is_test_name


class Mode(StrEnum):
    TRAIN = "train"
    """It leads to a backward pass. A method is called twice, so that carried state shows."""
    FORWARD = "forward"
    """What it returns is taken to be backpropagated."""
    FRAMEWORK = "framework"
    """A framework's training loop calls it."""
    SCREEN = "screen"
    """A helper, run only to see whether the forward passes that call it are worth running."""


class Entry(NamedTuple):
    path: str
    class_name: str | None
    name: str | None
    mode: Mode

    @property
    def is_test(self) -> bool:
        return is_test_name(self.name)

    @classmethod
    def of(cls, routine: FunctionFacts, mode: Mode) -> Entry:
        return cls(routine.path, routine.class_name, routine.name, mode)
