"""Why some weights do not learn, before that is placed in the source."""

from __future__ import annotations

from dataclasses import dataclass

from autofix.runtime.learning.facts import SeenWeight
from autofix.runtime.recording import RecordedStack

FEWEST_STEPS = 2
"""What shows in only one update may be a part of setting up."""


@dataclass(frozen=True)
class LearningCause:
    rule: str
    stack: RecordedStack
    message: str
    """`{}` stands for the weights."""
    why: str
    advice: str
    weights: tuple[SeenWeight, ...] = ()
    backward: RecordedStack = ()
    other: RecordedStack = ()
    """A second place to show, with its label."""
    label: str = ""
