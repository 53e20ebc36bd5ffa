"""What the paths of one entry have covered so far."""

from __future__ import annotations

import ast
from dataclasses import dataclass, field
from enum import IntEnum
from typing import NamedTuple

from autofix.analysis.entries import Entry, Mode
from autofix.analysis.records import RunRecord, SiteStatus
from autofix.analysis.runs import Run
from autofix.analysis.site_statuses import own_sites
from autofix.domain.storage import Role
from autofix.index.project import Project
from autofix.index.sites import WRITE_KINDS, SiteKind, names_in
from autofix.interpreter.branches import NO_SETTING, Branch, BranchKey, Reversal
from autofix.interpreter.machine import Machine
from autofix.interpreter.state import Log
from autofix.model.ledger import WriteStatus
from autofix.model.locations import Line, Location
from autofix.syntax.source import Located, Source


class Bearing(IntEnum):
    """What a decision may change, judged by the functions that test it."""

    NOTHING = 0
    SETUP = 1
    """The decision sets how a module is built, where that may lead to a write."""
    WRITE = 2
    UPDATE = 3


class Walk(NamedTuple):
    """What the search needs of a run. It holds none of the run's values, so it can be kept."""

    record: RunRecord
    branches: dict[BranchKey, Branch]
    bearings: dict[BranchKey, Bearing]
    log: Log
    """The part of the run's log that steers further paths."""
    has_written: bool

    @classmethod
    def of(cls, made: Run) -> Walk:
        m, record = made.machine, made.record
        branches = m.chooser.branches
        bearings = {key: _bearing(m, record.entry, key, each) for key, each in branches.items()}
        log = Log(statements=m.log.statements, tests=m.log.tests, functions=m.log.functions)
        return cls(record, branches, bearings, log, m.autograd.writes > 0)


@dataclass(slots=True, eq=False)
class Path:
    record: RunRecord
    branches: dict[BranchKey, Branch]
    bearings: dict[BranchKey, Bearing]
    log: Log
    has_written: bool
    promise: int
    """How good a start for other paths this one is: it trains, and it meets many goals."""
    is_astray: bool
    """Whether the plan has left the training path or, in a probe, has met no goal."""
    is_news: bool
    """Whether this path was the first to meet some goal, to show some hazard, or to train."""

    def decisions(self, *bearings: Bearing) -> list[BranchKey]:
        return [key for key, bearing in self.bearings.items() if bearing in bearings]


@dataclass(slots=True)
class Explored:
    project: Project
    entry: Entry
    paths: list[Path] = field(default_factory=list)
    arms: set[Reversal] = field(default_factory=set)
    """Each decision with each outcome that it has had."""
    met: set[Line] = field(default_factory=set)
    """The goals that were reached."""
    causes: set[object] = field(default_factory=set)
    faults: list[Location] = field(default_factory=list)
    """The saves and the writes of the hazards."""
    sees_updates: bool = False
    tried: set[object] = field(default_factory=set)
    """What the aims have proposed, so that none proposes it again from another path."""

    @property
    def trains(self) -> bool:
        return self.entry.mode in (Mode.TRAIN, Mode.FRAMEWORK)

    @property
    def is_superseded(self) -> bool:
        """Whether a screen has met a backward pass, and so will be explored again as training."""
        is_screen = self.entry.mode is Mode.SCREEN and not self.entry.is_test
        return is_screen and self.paths[-1].record.backward_passes > 0

    @property
    def missing(self) -> list[Line]:
        return [goal for goal in self.entry.goals if goal not in self.met]

    def add(self, walk: Walk, parent: Path | None) -> Path:
        record, entry = walk.record, self.entry
        met = {
            goal
            for goal in entry.goals
            if record.sites.get(goal, SiteStatus.IDLE) is not SiteStatus.IDLE
            or goal in record.called
        }
        new = [each for each in record.hazards if each.cause not in self.causes]
        has_stopped = bool(parent and parent.record.backward_passes and not record.backward_passes)
        is_lost = entry.is_probe and entry.mode is not Mode.FORWARD and not met
        path = Path(
            *walk,
            promise=bool(record.backward_passes) + record.sees_updates + bool(met),
            is_astray=has_stopped or is_lost,
            is_news=bool(new or met - self.met) or record.sees_updates > self.sees_updates,
        )
        self.paths.append(path)
        self.arms.update((key, branch.taken) for key, branch in path.branches.items())
        self.met |= met
        self.causes.update(each.cause for each in new)
        self.faults += [place for each in new for place in (*each.saved, *each.written)]
        self.sees_updates |= record.sees_updates
        return path


def _bearing(m: Machine, entry: Entry, key: BranchKey, branch: Branch) -> Bearing:
    bearing = max(
        (
            _bearing_of(m, source, function or source.tree)
            for function, source in branch.users.items()
        ),
        default=Bearing.NOTHING,
    )
    if bearing is Bearing.UPDATE:
        return bearing
    if key[0].endswith(NO_SETTING):
        return Bearing.NOTHING
    if _may_make_a_written_buffer_a_weight(m, branch):
        return Bearing.WRITE
    own = m.entry_function and m.entry_function.node
    if own in branch.users and m.autograd.writes:
        return Bearing.WRITE
    if own in m.log.functions and _bearing_of(m, m.log.functions[own], own) is Bearing.WRITE:
        # A constructor's decision may leave out the part that the entry's write depends on.
        for function, source in branch.users.items():
            if getattr(function, "name", "") == "__init__" and source.path == entry.path:
                return max(bearing, Bearing.SETUP)
    return bearing


def _may_make_a_written_buffer_a_weight(m: Machine, branch: Branch) -> bool:
    """Whether the branch picks between a buffer and a Parameter, on a path that writes a buffer."""
    spelled = (names_in(source, function) for function, source in branch.users.items() if function)
    makes_both = any(
        ".register_buffer" in names and not names.isdisjoint((".Parameter", "Parameter"))
        for names in spelled
    )
    return makes_both and any(
        t.target and t.target.storage.role is Role.BUFFER for t in m.log.writes
    )


def _bearing_of(m: Machine, source: Source, scope: Located | ast.Module) -> Bearing:
    if (_bearing_of, scope) not in source.derived:
        functions = () if source.is_model else m.project.facts_of(source.path).functions
        cleared = {w.line for f in functions for w in f.writes if w.status is WriteStatus.CLEARED}
        source.derived[_bearing_of, scope] = _bearing_by_sites(source, scope, cleared)
    bearing: Bearing = source.derived[_bearing_of, scope]
    return bearing


def _bearing_by_sites(source: Source, scope: Located | ast.Module, cleared: set[int]) -> Bearing:
    kinds = {
        kind
        for node, kind in own_sites(source, scope)
        if kind not in WRITE_KINDS or node.lineno not in cleared
    }
    kinds -= {SiteKind.CONVERSION, SiteKind.OLD_IDIOM}
    if SiteKind.BACKWARD in kinds:
        return Bearing.UPDATE
    if not kinds or isinstance(scope, ast.Module):
        return Bearing.NOTHING
    is_setup = getattr(scope, "name", "") == "__init__" or ".parameters" in names_in(source, scope)
    return Bearing.SETUP if is_setup or SiteKind.FLAG in kinds else Bearing.WRITE
