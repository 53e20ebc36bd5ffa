"""What a rule is, and how the installed ones are found."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint

    from autofix.analysis.observation import Observation
    from autofix.index.project import Project
    from autofix.model.hazards import Hazard
    from autofix.repair.candidates import Candidate, RepairContext
    from autofix.syntax.source import Source

ENTRY_POINT_GROUP = "autofix.rules"

MODIFIED = (
    "one of the variables needed for gradient computation has been modified by an inplace operation"
)
SECOND_TIME = "Trying to backward through the graph a second time"


@dataclass(frozen=True)
class Explanation:
    message: str
    why: str
    error: str | None = MODIFIED
    """What torch raises; None when the program runs with wrong gradients."""
    advice: str = ""
    """What the author must decide, should there be no fix."""
    here: str = ""
    """The label on the finding's own place, when that is none of the three below."""
    saved: str = "saved here"
    written: str = "overwritten here"
    backward: str = "needed here"
    labels_say_why: bool = False
    """Whether `why` only repeats the labels, so that a short report can leave it out."""


class Rule:
    """Claims hazards of one shape, explains them, and proposes repairs."""

    name: str
    summary: str
    page: str
    """Markdown: the bug, why it happens, the repair, and when that is unsafe."""
    has_choices = False
    """Whether some of its repairs compute a value again and others do not, so both are sought."""

    warns = False
    """Whether a finding that does not crash the program is only a warning."""
    needs_run = False
    """Whether only a traced run makes its findings."""
    outranks: tuple[str, ...] = ()
    """The rules whose findings give way to this one's in the same statement."""
    words: tuple[str, ...] = ()
    """`scan` is given the files that spell one of these."""

    def detect(self, run: Observation) -> Iterable[Hazard]:
        """Hazards of its own in a finished run, which it must not change."""
        return ()

    def scan(self, project: Project, source: Source) -> Iterable[Hazard]:
        """Hazards of its own that the syntax shows."""
        return ()

    def claims(self, hazard: Hazard) -> bool:
        return hazard.rule == self.name

    def explain(self, hazard: Hazard) -> Explanation:
        raise NotImplementedError

    def repairs(self, scene: RepairContext) -> Iterable[Candidate]:
        """The most readable first. The engine checks each, and decides whether it is safe."""
        return ()


def saved_by(hazard: Hazard) -> str:
    """A clause on who keeps the tensor: "`F.relu` saves its output"."""
    is_kind = hazard.saver in ("module", "method", "custom function", "indexing", "assignment")
    if is_kind and not hazard.saver_as_written:
        saver = "a layer" if hazard.saver == "module" else f"the {hazard.saver}"
        return f"{saver} saves the tensor"
    what = "its output" if hazard.saved_result and not is_kind else "the tensor"
    return f"`{hazard.saver_as_written or hazard.saver}` saves {what}"


@cache
def _entry_points() -> tuple[EntryPoint, ...]:
    from importlib.metadata import entry_points

    # The first claim wins, so a pack's rule comes before the built-in one that it refines.
    points = entry_points(group=ENTRY_POINT_GROUP)
    return tuple(sorted(points, key=lambda point: (_is_built_in(point), point.name)))


def _is_built_in(point: EntryPoint) -> bool:
    return point.value.startswith("autofix_rules.")


def detects(rule: Rule) -> bool:
    return getattr(type(rule), "detect", Rule.detect) is not Rule.detect


def is_built_in(rule: Rule) -> bool:
    return type(rule).__module__.startswith("autofix_rules.")


def has_rule_pack() -> bool:
    return not all(map(_is_built_in, _entry_points()))


@cache
def _installed() -> tuple[Rule, ...]:
    return tuple({point.name: point.load() for point in reversed(_entry_points())}.values())[::-1]


def load_rules() -> list[Rule]:
    return list(_installed())
