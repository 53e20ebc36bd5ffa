"""A proposed repair, and what the search for one may look at."""

from __future__ import annotations

import ast
from collections.abc import Iterable
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property

from autofix.analysis.autograd.graph import Node, reaching
from autofix.analysis.diagnosis import Case
from autofix.analysis.hazards import Hazard, Spot
from autofix.analysis.project import Project
from autofix.analysis.records import Record
from autofix.analysis.runs import Run, run
from autofix.analysis.source import Located, Source, span_of
from autofix.analysis.trace import Trace
from autofix.rewrite.edits import Edit


class Match(IntEnum):
    """How closely an edited program follows the original under the reference semantics."""

    BROKEN = 0
    SAME_PARAMETERS = 1
    """Every parameter that learnt still learns, and every loss still teaches one."""
    SAME_LOSSES = 2
    """Each loss still trains all the parameters that it did."""
    SAME_FIRST_UPDATE = 3
    """Besides, no gradient is cut within an update."""
    SAME_IN_SIGHT = 4
    """Nothing changes in the code that ran, but code out of sight might notice."""
    SAME = 5


@dataclass(frozen=True)
class Candidate:
    edits: tuple[Edit, ...]
    summary: str
    """What the edit does, as an imperative sentence."""
    reason: str
    """Why the gradients stay the same, should the check confirm it."""
    tolerance: Match = Match.SAME_IN_SIGHT
    """The worst match at which it is still worth offering, as an unsafe fix."""
    change: str = ""
    """What changes in that case."""
    doubt: str = ""
    """Why it is unsafe even if the check finds no difference."""
    rebinds: bool = False
    """Whether it changes which tensors share memory, so that callers must be checked too."""
    is_all_or_nothing: bool = False
    """Whether it is pointless unless it ends the hazard's whole cause."""
    must_run: frozenset[tuple[str, int]] = frozenset()
    """Statements that the check has to have run for the fix to be safe."""


def edits_of(*parts: Edit | Iterable[Edit] | None) -> tuple[Edit, ...]:
    """The parts together, or nothing if one of them could not be made."""
    edits: list[Edit] = []
    for part in parts:
        if part is None:
            return ()
        edits += [part] if isinstance(part, Edit) else part
    return tuple(edits)


@dataclass(eq=False)
class Scene:
    """A hazard in the project as it stands."""

    project: Project
    hazard: Hazard
    record: Record | None
    """The run that shows the hazard; None when it was found another way."""

    @cached_property
    def replay(self) -> Run | None:
        record = self.record
        return run(self.project, record.entry, record.plan, traced=True) if record else None

    @cached_property
    def case(self) -> Case | None:
        cases = self.replay.cases if self.replay else []
        return next((each for each in cases if each.hazard.key == self.hazard.key), None)

    @cached_property
    def tainted(self) -> set[Node]:
        """The nodes through which the first failing backward pass reaches one at fault."""
        assert self.case is not None and self.case.incidents[0].backward is not None
        faulty = [each.node for each in self.case.incidents if each.node]
        return reaching(self.case.incidents[0].backward.visited, faulty)

    @property
    def trace(self) -> Trace:
        return (self.replay and self.replay.machine.trace) or Trace()

    def locate(self, spot: Spot) -> tuple[Source, Located] | None:
        """The innermost piece of syntax with the spot's span."""
        source = self.project.source(spot.path)
        near = source.parents.near(spot.span[0]) if source else ()
        found = [n for n in near if isinstance(n, ast.expr | ast.stmt) and span_of(n) == spot.span]
        return (source, found[-1]) if source and found else None


def quote(source: Source, node: Located, limit: int = 48) -> str:
    """The code in backquotes, cut to fit a sentence."""
    text = " ".join(source.segment(node).split())
    return f"`{text}`" if len(text) <= limit else f"`{text[: limit - 3]}...`"
