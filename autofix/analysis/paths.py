"""Running an entry along enough paths to take each arm that may matter."""

from __future__ import annotations

import ast
from collections.abc import Callable
from dataclasses import dataclass, field

from autofix import limits
from autofix.analysis.entries import Entry, Mode
from autofix.analysis.records import RunRecord
from autofix.analysis.runs import run
from autofix.index.function_facts import has_backward, has_flag, may_write, text_of
from autofix.index.project import Project
from autofix.interpreter.branches import NO_SETTING, Branch, BranchKey, BranchPlan, option_of
from autofix.syntax.source import Located, Source, per_source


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


@dataclass(slots=True)
class _Exploration:
    project: Project
    entry: Entry
    records: list[RunRecord] = field(default_factory=list)
    taken: set[tuple[BranchKey, bool]] = field(default_factory=set)
    steps: int = 0

    def follow(self, plan: BranchPlan, patience: float = 1) -> _Path | None:
        is_spent = (
            len(self.records) >= limits.PATHS
            or self.steps > patience * limits.PATH_STEPS[self.entry.mode]
        )
        if is_spent or any(plan == record.plan for record in self.records):
            return None
        latest = run(self.project, self.entry, plan)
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
        return _Path(latest.record, branches, central, core, flags, m.autograd.writes > 0)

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
            is_first = len(self.records) == 1 and patience > 1 and self.entry.mode is Mode.FORWARD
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
    if isinstance(scope, ast.Module):
        return "core" if has_backward(source.text) else ""
    text, name = text_of(source, scope), getattr(scope, "name", "")
    is_setup = "init" in name or ".parameters()" in text
    role = "flags" if is_setup or has_flag(text) else "central"
    return "core" if has_backward(text) else role if may_write(text) else ""


def explore(project: Project, entry: Entry) -> list[RunRecord]:
    exploration = _Exploration(project, entry)
    base = exploration.follow({})
    assert base is not None
    if entry.is_test or (entry.mode is Mode.SCREEN and base.record.writes_argument):
        return exploration.records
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
    return exploration.records


def _find_training_path(exploration: _Exploration, base: _Path) -> _Path:
    """The likeliest path may pick an evaluation mode, or a model that the loop does not fit."""
    every = [key for key in base.branches if not option_of(key)]
    for keys in ([key for key in every if key not in base.central], every):
        other = exploration.follow(exploration.flipped(base, keys), limits.ESSENTIAL_PATIENCE)
        if other is not None and other.record.backward_passes > base.record.backward_passes:
            return other
    return base
