"""What a check produces: plain data that every front end and reporter shares."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace

from autofix.backports import StrEnum

Identity = tuple[str, int, str]
"""A finding's file, line and rule."""


@dataclass(frozen=True)
class Place:
    """A span of a file as the user gave it. Lines and columns count from 1, in characters."""

    path: str
    line: int
    column: int = 1
    end_line: int = 0
    """The span's last line, or 0 when only the line is known."""
    end_column: int = 0
    """One past the span's last character, or 0 when only the line is known."""
    label: str = ""
    """A few words to print under the span."""
    via: tuple[Place, ...] = ()
    """The calls that lead here, outermost first."""


class Safety(StrEnum):
    SAFE = "safe"
    UNSAFE = "unsafe"


@dataclass(frozen=True)
class Change:
    """One file's whole text before and after a fix. `before` includes the fixes made earlier."""

    path: str
    before: str
    after: str


@dataclass(frozen=True)
class Fix:
    """Edits that land together or not at all. Findings that one fix cures share it."""

    safety: Safety
    summary: str
    """What the edit does, as an imperative sentence."""
    effect: str
    """Why the gradients stay as they were or, for an unsafe fix, what changes."""
    changes: tuple[Change, ...]
    may_be_exact: bool = field(default=False, compare=False)
    """Whether the fix is unsafe only for want of a proof, and is meant to change nothing."""
    verified_steps: int = 0
    """The number of steps on which the user's own run has shown the fix to be right."""
    check: str = field(default="", compare=False)
    """What a run of the fixed program showed, as a sentence."""

    @property
    def is_trusted(self) -> bool:
        """Whether the fix is applied by default."""
        return self.safety is Safety.SAFE or bool(self.verified_steps)

    @property
    def label(self) -> str:
        return "verified" if self.is_trusted and self.safety is Safety.UNSAFE else self.safety.value


@dataclass(frozen=True)
class Finding:
    rule: str
    place: Place
    """Where the author should look."""
    message: str
    why: str
    error: str | None
    """The error that torch raises, or None when the program runs with wrong gradients."""
    fingerprint: str
    """An identifier of the finding that survives shifted lines, and is unique within a check."""
    saved: Place | None = None
    written: Place | None = None
    backward: Place | None = None
    fix: Fix | None = None
    advice: str = ""
    """What the author must decide when there is no fix."""
    fixed: bool = False
    """Whether the outcome's sources contain the fix."""
    alternatives: tuple[Fix, ...] = ()
    """Defensible repairs that train otherwise than the fix does. Only the author can choose."""
    is_warning: bool = False
    """Whether the finding only warns: the program runs, and its rule may be new to the user."""
    is_selected: bool = False
    """Whether the user asked for the finding's rule by name."""
    other_error: str | None = None
    """What torch may raise instead, if an old graph is partly freed and partly overwritten."""
    is_suspicion: bool = False
    """Whether only a crash log suggests it, and no analysis has shown it."""
    result_of: str = ""
    """The operation that has saved the tensor at fault as its own result, if one has."""
    said_by_labels: str = ""
    """The start of `why`, if the labels on the code say the same. A short report leaves it out."""

    @property
    def fails_check(self) -> bool:
        return self.is_selected or not self.is_warning

    @property
    def severity(self) -> str:
        return "warning" if self.is_warning else "error"

    def with_fixes(self, change: Callable[[Fix], Fix]) -> Finding:
        alternatives = tuple(map(change, self.alternatives))
        return replace(self, fix=self.fix and change(self.fix), alternatives=alternatives)


@dataclass(frozen=True)
class Skipped:
    path: str
    reason: str


@dataclass(frozen=True)
class Unexamined:
    """A write or a step that may be a bug, for all that the analysis could tell."""

    place: Place
    reason: str
    suspicion: int = 0
    """How likely the write is to have caused a crash. At zero, nothing points to it."""


@dataclass(frozen=True)
class Examination:
    decided: int = 0
    """How many tensor writes and steps are named by a finding, or harmless on every path."""
    unexamined: tuple[Unexamined, ...] = ()
    harmless: int = 0
    """How many of the decided are harmless, and not named by a finding."""


@dataclass(frozen=True)
class Outcome:
    findings: tuple[Finding, ...]
    """The findings, sorted by place."""
    sources: Mapping[str, str]
    """The new text of each file that the applied fixes change."""
    applied: tuple[Fix, ...] = ()
    """The fixes that were applied, in that order."""
    skipped: tuple[Skipped, ...] = ()
    statistics: Mapping[str, float] = field(default_factory=dict)
    examination: Examination = field(default_factory=Examination)
    hidden: int = 0
    """How many findings were dropped as older than `--since`."""
