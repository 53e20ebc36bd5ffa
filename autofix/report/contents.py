"""All that a reporter needs to know about a run."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from autofix.model.findings import Examination, Finding, Fix, Place, Safety, Skipped


@dataclass(frozen=True)
class Note:
    """Something about a file that is worth knowing, but is no finding."""

    path: str
    text: str
    line: int = 1


@dataclass(frozen=True)
class Report:
    """Every path in it is already as the user should see it."""

    findings: tuple[Finding, ...] = ()
    skipped: tuple[Skipped, ...] = ()
    sources: Mapping[str, str] = field(default_factory=dict)
    """The text before any fix of each file and cell that a finding mentions."""
    checked: int = 0
    """How many files were analysed."""
    changed: tuple[str, ...] = ()
    """The files that were written or, in a dry run, would be."""
    dry_run: bool = False
    is_check: bool = False
    """Whether it is a dry run that prints no patch."""
    is_verbose: bool = False
    is_ranked: bool = False
    """Whether the findings are in the order in which to show them, as for a crash log."""
    unsafe_fixes: bool = False
    arguments: tuple[str, ...] = (".",)
    """The paths and what narrows them, as typed, for the commands that the summary suggests."""
    base: str | None = None
    """The folder that paths are relative to, when it is not the current one."""
    notes: tuple[Note, ...] = ()
    undo: tuple[str, ...] = ()
    """The commands that take back what was written."""
    apply_command: str = ""
    """The command that applies the patch of a dry run, if that was kept."""
    command: tuple[str, ...] = ()
    """The named command that made the report, with its arguments. It writes only with `--fix`."""
    extras: Mapping[str, object] = field(default_factory=dict)
    """More keys for the JSON report."""
    examination: Examination = field(default_factory=Examination)
    is_thorough: bool = False
    hidden: int = 0
    """How many findings `--since` has dropped."""

    @property
    def is_of_a_run(self) -> bool:
        """Whether the findings are those that a run of the program has shown."""
        return self.command[:1] == ("run",)

    @property
    def remaining(self) -> tuple[Finding, ...]:
        """The findings that the applied fixes, or the patch of a dry run, leave."""
        return tuple(finding for finding in self.findings if not finding.fixed)

    @property
    def left_as_unsafe(self) -> tuple[Finding, ...]:
        """The remaining findings that `--unsafe-fixes` would fix."""
        left = () if self.unsafe_fixes else self.remaining
        return tuple(each for each in left if each.fix and not each.fix.is_trusted)


def effect_heading(fix: Fix) -> str:
    if fix.safety is Safety.SAFE:
        return "why it is safe"
    return "what to check" if fix.may_be_exact else "what changes"


def places_of(finding: Finding) -> Iterator[Place]:
    for place in (finding.place, finding.saved, finding.written, finding.backward):
        if place is not None:
            yield place
