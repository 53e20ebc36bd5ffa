"""Choosing one path through a program: branches on one condition always agree."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from autofix.analysis.records import BranchKey
from autofix.analysis.source import Located, Source

Plan = Mapping[BranchKey, bool]


@dataclass(slots=True)
class Branch:
    taken: bool
    source: Source
    function: Located | None
    statement: Located


@dataclass(slots=True)
class Chooser:
    plan: Plan
    facts: dict[int, bool] = field(default_factory=dict)
    """The truth of each condition decided so far, by its term."""
    constants: dict[int, Any] = field(default_factory=dict)
    """The unknowns that a decision has shown to equal a constant."""
    branches: dict[BranchKey, Branch] = field(default_factory=dict)
