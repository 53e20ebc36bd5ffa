"""Running an entry along enough paths to take each arm that may matter."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace

from autofix import limits
from autofix.analysis.entries import Entry, Mode
from autofix.analysis.records import RunRecord, Standing
from autofix.analysis.runs import Run, run
from autofix.analysis.standings import own_sites
from autofix.analysis.steering import Obstacle, obstacle, uses
from autofix.index.project import Project
from autofix.index.sites import SiteKind, names_in
from autofix.interpreter.branches import (
    NO_SETTING,
    Branch,
    BranchKey,
    BranchPlan,
    Reversal,
    option_of,
)
from autofix.interpreter.state import Log
from autofix.model.locations import Line, Location
from autofix.syntax.source import Located, Source, per_source, span_of


@dataclass(slots=True)
class _Path:
    record: RunRecord
    branches: dict[BranchKey, Branch]
    central: list[BranchKey]
    """The decisions that a function which writes or backpropagates depends on."""
    core: list[BranchKey]
    """Those that a function with a backward pass depends on."""
    flags: list[BranchKey]
    """Those that set a module up, where that may lead to a write."""
    has_written: bool
    log: Log


@dataclass(slots=True)
class _Exploration:
    project: Project
    entry: Entry
    records: list[RunRecord] = field(default_factory=list)
    taken: set[tuple[BranchKey, bool]] = field(default_factory=set)
    steps: int = 0
    steered_steps: int = 0
    varied: int = 1
    paths: list[_Path] = field(default_factory=list)
    tried: set[tuple[BranchKey, Reversal]] = field(default_factory=set)
    """Each obstacle with the reversals that were tried against it."""
    made: list[tuple[Run, int | None]] = field(default_factory=list)
    """The runs that overruled no condition, each with the statement at which it was to stop."""

    @property
    def scale(self) -> int:
        return limits.THOROUGH if self.entry.is_thorough else 1

    def has_steering_steps(self) -> bool:
        return (
            self.steered_steps
            < limits.STEERED_STEPS[self.entry.is_probe and self.entry.mode is not Mode.FORWARD]
            * self.scale
        )

    def detour(self, plan: BranchPlan, forced: BranchPlan | None = None) -> _Path | None:
        steps, path = self.steps, self.run(plan, forced, is_detour=True)
        self.steps, self.steered_steps = steps, self.steered_steps + self.steps - steps
        return path

    def follow(self, plan: BranchPlan, patience: float = 1) -> _Path | None:
        is_spent = (
            self.varied >= limits.PATHS * self.scale
            or self.steps > patience * limits.PATH_STEPS[self.entry.mode] * self.scale
        )
        path = None if is_spent else self.run(plan)
        self.varied += path is not None
        return path

    def run(
        self, plan: BranchPlan, forced: BranchPlan | None = None, *, is_detour: bool = False
    ) -> _Path | None:
        if not forced and any(plan == record.plan for record in self.records):
            return None
        is_short = is_detour or self.entry.is_probe
        last_step = limits.PROBING_STEPS * self.scale if is_short else None
        latest = self._run(plan, forced, last_step)
        if latest.record.steps > latest.machine.budget.last_step == last_step:
            if not forced and Standing.CUT_SHORT in map(latest.record.sites.get, self.entry.goals):
                latest = self._run(plan, None, None)
            else:
                latest.record.is_partial = True
        if forced:
            latest.record = replace(latest.record, hazards=(), is_forced=True)
        m, branches = latest.machine, latest.machine.chooser.branches
        self.records.append(latest.record)
        self.steps += m.budget.steps
        self.taken.update((key, branch.taken) for key, branch in branches.items())
        own = m.entry_function and m.entry_function.node
        writes_itself = own in m.log.functions and _role(m.log.functions[own], own) == "central"
        central, core, flags = [], [], []
        for key, branch in branches.items():
            roles = {_role(source, function) for function, source in branch.users.items()}
            if key[0].endswith(NO_SETTING) and "core" not in roles:
                continue
            core += [key] * ("core" in roles)
            if roles & {"central", "core"} or (own in branch.users and m.autograd.writes):
                central.append(key)
            elif "flags" in roles or (writes_itself and _is_in_constructor(branch, self.entry)):
                flags.append(key)
        path = _Path(latest.record, branches, central, core, flags, m.autograd.writes > 0, m.log)
        self.paths.append(path)
        return path

    def _run(self, plan: BranchPlan, forced: BranchPlan | None, last_step: int | None) -> Run:
        """Many plans differ only in decisions that their path never comes to."""
        if forced or not self.project.reuses_work:
            return run(self.project, self.entry, plan, forced=forced, last_step=last_step)
        for made, limit in self.made:
            fits = all(made.record.steps <= each for each in (limit, last_step) if each)
            if (fits or limit == last_step) and made.machine.chooser.has_followed(plan):
                break
        else:
            # Once one path has restarted to be traced, the entry's others are traced at once.
            traced = any(each.machine.log.trace is not None for each, _ in self.made)
            made = run(self.project, self.entry, plan, traced=traced, last_step=last_step)
            self.made.append((made, last_step))
        return Run(made.machine, made.diagnoses, replace(made.record, plan=dict(plan)))

    def missing(self) -> list[Line]:
        return [
            goal
            for goal in self.entry.goals
            if all(each.sites.get(goal, Standing.IDLE) is Standing.IDLE for each in self.records)
            if not any(goal in each.called for each in self.records)
        ]

    def obstacles(self, path: _Path, goals: list[Line]) -> Iterator[Obstacle]:
        """Those before the goals or, where their functions did not run, before the way there."""
        script = self.project.source(self.entry.path)
        assert script is not None
        scopes: dict[ast.AST, Source] = {
            node: source for node, source in path.log.functions.items() if not source.is_model
        }
        scopes |= {script.tree: script} if self.entry.name is None else {}
        left, files = set(goals), {file for file, _ in goals}
        for scope, source in scopes.items():
            for node, _ in own_sites(source, scope) if source.path in files else ():
                if (line := (source.path, source.origin(node.lineno))) in goals:
                    left -= set() if line in path.record.sites else {line}
                    yield from filter(None, [obstacle(path.log, source, node)])
        for scope, source in scopes.items() if left else ():
            for use in uses(source, scope, self.entry.via):
                yield from filter(None, [obstacle(path.log, source, use)])

    def steer(self) -> None:
        """Turn the branches that keep the runs from their goals, as far as a plan can."""
        count = len(self.paths)
        while (
            (goals := self.missing())
            and len(self.paths) - count < limits.STEERED_PATHS * self.scale
            and self.has_steering_steps()
        ):
            turns = ((path, self._turns(path, goals)) for path in self.paths[::-1])
            path, changes = next((each for each in turns if each[1]), (None, {}))
            if path is None:
                return
            kept = {key: to for key, to in path.record.plan.items() if key not in changes}
            self.detour(kept | changes)

    def _turns(self, path: _Path, goals: list[Line]) -> dict[BranchKey, bool]:
        changes: dict[BranchKey, Reversal] = {}
        """By option, as that has one value at a time."""
        wanted = [(found.key, found.reversals) for found in self.obstacles(path, goals)]
        wanted += [
            (key, [(key, True)])
            for key, branch in path.branches.items()
            if not branch.taken and branch.candidate in self.entry.via
        ]
        for key, reversals in wanted:
            untried = (each for each in reversals if (key, each) not in self.tried)
            change = next(untried, None)
            if change and changes.setdefault(option_of(change[0]) or change[0], change) == change:
                self.tried.add((key, change))
        return dict(changes.values())

    def force(self) -> None:
        """Overrule the conditions that no plan turns, since what lies behind may be cleared."""
        for path in self.paths[:1] + self.paths[1:][-1:]:
            forced: dict[BranchKey, bool] = {}
            for _ in range(limits.FORCED_PATHS * self.scale):
                found = {o.key: o.wanted for o in self.obstacles(path, self.missing())}
                if found.items() <= forced.items() or not self.has_steering_steps():
                    break
                forced |= found
                path = self.detour(path.record.plan, forced) or path

    def flipped(self, path: _Path, keys: list[BranchKey]) -> BranchPlan:
        """The path's plan, with those of these decisions reversed that never went the other way."""
        flips = {key: not path.branches[key].taken for key in keys}
        new = [key for key, to in flips.items() if (key, to) not in self.taken]
        # An option has one value at a time.
        chosen = {option_of(key) or key: key for key in new if flips[key] or not option_of(key)}
        return path.record.plan | {key: flips[key] for key in chosen.values()}

    def chain(self, path: _Path, pick: Callable[[_Path], list[BranchKey]], patience: int) -> _Path:
        """Reverse some decisions, then those that this uncovers, as along an elif chain."""
        for _ in range(limits.ELIF_CHAIN):
            is_first = self.varied == 1 and patience > 1 and self.entry.mode is Mode.FORWARD
            following = self.follow(
                self.flipped(path, pick(path)), limits.FIRST_FLIP_PATIENCE if is_first else patience
            )
            if following is None or (
                path.record.backward_passes and not following.record.backward_passes
            ):
                break  # it left the training path
            path = following
        return path


def _hiding(path: _Path) -> list[BranchKey]:
    return [key for key in path.central if path.branches[key].hides_code]


def _is_in_constructor(branch: Branch, entry: Entry) -> bool:
    """Such a decision may leave out the part that a write depends on."""
    return any(
        getattr(function, "name", "") == "__init__" and source.path == entry.path
        for function, source in branch.users.items()
    )


def _role(source: Source, function: Located | None) -> str:
    return _role_of(source, function or source.tree)


@per_source
def _role_of(source: Source, scope: Located | ast.Module) -> str:
    kinds = {kind for _, kind in own_sites(source, scope)} - {
        SiteKind.CONVERSION,
        SiteKind.OLD_IDIOM,
    }
    if SiteKind.BACKWARD in kinds:
        return "core"
    if not kinds or isinstance(scope, ast.Module):
        return ""
    is_setup = getattr(scope, "name", "") == "__init__" or ".parameters" in names_in(source, scope)
    return "flags" if is_setup or SiteKind.FLAG in kinds else "central"


def explore(project: Project, entry: Entry) -> list[RunRecord]:
    exploration = _Exploration(project, entry)
    base = exploration.run({})
    assert base is not None
    if entry.is_test and base.record.steps > limits.PATH_STEPS[Mode.SCREEN]:
        return exploration.records
    exploration.run(dict(entry.hint))
    exploration.steer()
    steered = max(exploration.paths, key=lambda path: _goals_met(path, entry))
    is_lost = entry.is_probe and not _goals_met(steered, entry)
    is_plain = entry.mode is Mode.SCREEN and not _is_open(exploration)
    if not is_plain and (entry.mode is Mode.FORWARD or not is_lost):
        _vary(exploration, steered if not _goals_met(base, entry) else base)
        exploration.steer()
    _seek_siblings(exploration)
    if not entry.via:
        exploration.force()
    return exploration.records


def _seek_siblings(exploration: _Exploration) -> None:
    """A fault that one arm shows may be in the others too, and a fix has to end them all."""
    pending = [each for each in exploration.paths if each.record.hazards][:1]
    places = [
        place for each in pending for h in each.record.hazards for place in (*h.saved, *h.written)
    ]
    turned: set[BranchKey] = set()
    while pending and len(turned) < limits.SIBLING_PATHS * exploration.scale:
        path = pending[-1]
        new = (key for key in reversed(path.branches) if key not in turned)
        key = next((each for each in new if _is_on_the_way(path.branches[each], places)), None)
        if key is None or not exploration.has_steering_steps():
            pending.pop()
            continue
        turned.add(key)
        plan = path.record.plan | {key: not path.branches[key].taken}
        known = (each for each in exploration.paths if each.record.plan == plan)
        pending += filter(None, [next(known, None) or exploration.detour(plan)])


def _is_on_the_way(branch: Branch, places: list[Location]) -> bool:
    return any(
        source.path == place.path and function.lineno <= place.span[0] <= span_of(function)[2]
        for function, source in branch.users.items()
        for place in places
        if function
    )


def _goals_met(path: _Path, entry: Entry) -> int:
    return sum(goal in path.record.sites for goal in entry.goals)


def _is_open(exploration: _Exploration) -> bool:
    """Whether other paths of a screen may show more."""
    return bool(exploration.missing()) or any(path.has_written for path in exploration.paths)


def _vary(exploration: _Exploration, base: _Path) -> None:
    """Reverse the decisions that may change what a write meets."""
    entry = exploration.entry
    trains = entry.mode in (Mode.TRAIN, Mode.FRAMEWORK)
    if trains and not base.record.sees_updates:
        base = _find_training_path(exploration, base)
    hides_write = any(base.branches[key].hides_write for key in base.central)
    exploration.chain(base, _hiding, limits.ESSENTIAL_PATIENCE * (hides_write and not trains) or 1)
    exploration.chain(base, lambda path: path.core, limits.ESSENTIAL_PATIENCE)
    if trains:
        # An option that a constructor reads may decide which update runs.
        nearby = [key for key in base.flags if option_of(key) and key[0].startswith(entry.path)]
        if other := exploration.follow(exploration.flipped(base, nearby)):
            exploration.chain(other, lambda path: path.core, limits.ESSENTIAL_PATIENCE)
    exploration.chain(base, lambda path: path.central, 1)
    if base.has_written or base.flags:
        everything = [key for key in base.branches if not option_of(key)]
        everything = everything if trains else base.flags + base.central
        exploration.follow(exploration.flipped(base, everything))
    for key in [*reversed(base.central), *base.flags]:
        exploration.follow(
            base.record.plan | {key: not base.branches[key].taken},
            limits.SINGLE_FLIP_PATIENCE if trains else 1,
        )


def _find_training_path(exploration: _Exploration, base: _Path) -> _Path:
    """The likeliest path may pick an evaluation mode, or a model that the loop does not fit."""
    every = [key for key in base.branches if not option_of(key)]
    for keys in ([key for key in every if key not in base.central], every):
        other = exploration.follow(exploration.flipped(base, keys), limits.ESSENTIAL_PATIENCE)
        if other is not None and other.record.backward_passes > base.record.backward_passes:
            return other
    return base
