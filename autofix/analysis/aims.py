"""What a further path may be for, and the plans that a finished path proposes for each aim."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import product
from typing import NamedTuple

from autofix.analysis.entries import Mode
from autofix.analysis.explored import Bearing, Explored, Path
from autofix.analysis.site_statuses import has_reached, own_sites
from autofix.analysis.steering import Obstacle, are_exclusive, obstacle, uses
from autofix.index.sites import SiteKind, nodes_in
from autofix.interpreter.branches import Branch, BranchKey, BranchPlan, Reversal, option_of
from autofix.model.locations import Location
from autofix.syntax.source import Source, per_source, span_of

Plans = Iterator[BranchPlan]
_Pair = tuple[ast.AST, ast.AST]
"""Two pieces of syntax that may conflict if one path has both."""


class Aim(NamedTuple):
    propose: Callable[[Explored, Path], Plans]
    patience: float
    """How many times the entry's budget may have been wasted before this aim gets no more runs."""
    foresight: float = 1
    """The share of the proposing path's statements that counts as wasted in advance."""
    is_depth_first: bool = False
    """Whether the newest path proposes first, as it has come nearest."""


def _callees_plan(explored: Explored, path: Path) -> Plans:
    """The plan on which a callee showed the most when it ran alone."""
    yield dict(explored.entry.hint)


def _goals(explored: Explored, path: Path) -> Plans:
    """Turn the branches that keep the path from the sites that no path has reached."""
    while explored.missing:
        # A branch that hides several goals is turned once, and by one reversal at a time.
        wanted = [*{found.key: found.reversals for found in _obstacles(explored, path)}.items()]
        picks = [
            (key, [(key, True)])
            for key, branch in path.branches.items()
            if not branch.taken and (branch.is_fallback or branch.candidate in explored.entry.via)
        ]
        # A custom Function's `backward` only runs if its call was recorded.
        wanted += [(k, [(k, not b.taken)]) for k, b in path.branches.items() if b.hides_graph]
        if any((key, (key, True)) not in explored.tried for key, _ in picks):
            # Each class is tried once, so the turns that led to it must not be undone meanwhile.
            kept = path.record.plan
            wanted = [(key, (e for e in each if e[0] not in kept)) for key, each in wanted]
        if not (plan := _turned(explored, path, [*wanted, *picks])):
            return
        yield plan


def _an_update(explored: Explored, path: Path) -> Plans:
    """Seek a path that trains, as the likeliest may pick an evaluation mode or the wrong model."""
    every = [key for key in path.branches if not option_of(key)]
    fallbacks = [key for key, branch in path.branches.items() if branch.is_fallback]
    for keys in (fallbacks, [key for key in every if path.bearings[key] < Bearing.WRITE], every):
        if not explored.sees_updates and path is _root(explored) and _may_train(explored, path):
            yield from _flipped(explored, path, keys)


def _pairs(explored: Explored, path: Path) -> Plans:
    """Bring two statements that may conflict onto one path, where this path has only one."""
    for scope, source in _scopes(explored, path).items() if not path.is_astray else ():
        own = explored.entry.pairs if source.path == explored.entry.path else ()
        for pair, absent in _half_reached(path, source, scope, own):
            while not _has_met(explored, source, pair):
                found = obstacle(path.log, source, absent)
                if not (plan := found and _turned(explored, path, [(pair, found.reversals)])):
                    break
                yield plan


def _failures(explored: Explored, path: Path) -> Plans:
    """Make assertions fail, since a handler may leave a variable with an earlier update's value."""
    yield from _flipped(explored, path, [key for key, b in path.branches.items() if b.is_failure])


def _siblings(explored: Explored, path: Path) -> Plans:
    """Try the other arms beside a faulty one, since a fix has to end the fault in them all."""
    # A path without the fault only adds the decisions that no faulty one has met, as in an `elif`.
    faulty = () if path.record.hazards else [e for e in explored.paths if e.record.hazards]
    for key, branch in reversed(path.branches.items()) if explored.faults else ():
        is_new = key not in explored.tried and not any(key in each.branches for each in faulty)
        if is_new and _is_on_the_way(branch, explored.faults):
            explored.tried.add(key)
            yield path.record.plan | {key: not branch.taken}


def _hidden_writes(explored: Explored, path: Path) -> Plans:
    keys = path.decisions(Bearing.WRITE, Bearing.UPDATE)
    if not explored.trains and any(path.branches[key].hides_write for key in keys):
        yield from _hidden_code(explored, path)


def _hidden_code(explored: Explored, path: Path) -> Plans:
    keys = path.decisions(Bearing.WRITE, Bearing.UPDATE)
    yield from _flipped(explored, path, [key for key in keys if path.branches[key].hides_code])


def _arms_of_updates(explored: Explored, path: Path) -> Plans:
    yield from _flipped(explored, path, path.decisions(Bearing.UPDATE))


def _options_of_updates(explored: Explored, path: Path) -> Plans:
    """Vary the options that a constructor reads, which may decide which update runs."""
    keys = path.decisions(Bearing.SETUP) if explored.trains else []
    own = [key for key in keys if option_of(key) and key[0].startswith(explored.entry.path)]
    yield from _flipped(explored, path, own)


def _second_forward(explored: Explored, path: Path) -> Plans:
    """Give a forward pass one path besides its likeliest, however long it is."""
    if explored.entry.mode is Mode.FORWARD and len(explored.paths) == 1:
        yield from _hidden_writes(explored, path)


def _arms_of_writes(explored: Explored, path: Path) -> Plans:
    yield from _flipped(explored, path, path.decisions(Bearing.WRITE, Bearing.UPDATE))


def _arms_of_setup(explored: Explored, path: Path) -> Plans:
    if path is _root(explored) and (path.has_written or path.decisions(Bearing.SETUP)):
        keys = path.decisions(Bearing.SETUP, Bearing.WRITE, Bearing.UPDATE)
        every = [key for key in path.branches if not option_of(key)]
        yield from _flipped(explored, path, every if explored.trains else keys)


def _single_arms(explored: Explored, path: Path) -> Plans:
    """Reverse one arm at a time, since arms that were reversed together may hide each other."""
    if path is _root(explored) and _is_worth_varying(explored, path):
        keys = path.decisions(Bearing.WRITE, Bearing.UPDATE)[::-1] + path.decisions(Bearing.SETUP)
        yield from (path.record.plan | {key: not path.branches[key].taken} for key in keys)


AIMS = (
    Aim(_callees_plan, patience=1, foresight=0),
    Aim(_goals, patience=4, foresight=0, is_depth_first=True),
    Aim(_an_update, patience=2),
    Aim(_pairs, patience=3, foresight=0.5),
    Aim(_failures, patience=3),
    Aim(_second_forward, patience=1, foresight=0),
    Aim(_hidden_writes, patience=2),
    Aim(_hidden_code, patience=1),
    Aim(_arms_of_updates, patience=2),
    Aim(_options_of_updates, patience=1),
    Aim(_siblings, patience=3, foresight=0, is_depth_first=True),
    Aim(_arms_of_writes, patience=1),
    Aim(_arms_of_setup, patience=1),
    Aim(_single_arms, patience=1),
)
"""Every aim of the search, the most promising first."""


def _may_train(explored: Explored, path: Path) -> bool:
    """Whether the entry may train. A script that meets no backward pass, unasked, does not."""
    if not explored.trains:
        return False
    if explored.entry.via or explored.entry.mode is Mode.FRAMEWORK or path.record.backward_passes:
        return True
    sites = (own_sites(source, scope) for scope, source in _scopes(explored, path).items())
    return any(kind is SiteKind.BACKWARD for each in sites for _, kind in each)


def _root(explored: Explored) -> Path:
    return max(explored.paths, key=lambda path: path.promise)


def _is_worth_varying(explored: Explored, path: Path) -> bool:
    """Whether another path could matter: the code writes a tensor, or may be backpropagated."""
    is_open = explored.missing or any(each.has_written for each in explored.paths)
    is_backpropagated = explored.entry.mode is Mode.FORWARD or _may_train(explored, path)
    return not path.is_astray and bool(is_open or is_backpropagated)


def _flipped(explored: Explored, path: Path, keys: list[BranchKey]) -> Plans:
    """The path's plan, with each of these decisions reversed that never went the other way."""
    flips = {key: not path.branches[key].taken for key in keys}
    new = [key for key, to in flips.items() if (key, to) not in explored.arms]
    # An option has one value at a time.
    chosen = {option_of(key) or key: key for key in new if flips[key] or not option_of(key)}
    if chosen and _is_worth_varying(explored, path):
        yield path.record.plan | {key: flips[key] for key in chosen.values()}


def _turned(
    explored: Explored, path: Path, wanted: Sequence[tuple[object, Iterable[Reversal]]]
) -> BranchPlan:
    """The path's plan with one untried reversal for each purpose, or nothing if none is left."""
    by_option: dict[BranchKey, Reversal] = {}
    for purpose, reversals in wanted:
        change = next((each for each in reversals if (purpose, each) not in explored.tried), None)
        if change and by_option.setdefault(option_of(change[0]) or change[0], change) == change:
            explored.tried.add((purpose, change))
    changes = dict(by_option.values())
    kept = {key: to for key, to in path.record.plan.items() if key not in changes}
    return changes and kept | changes


def _scopes(explored: Explored, path: Path) -> dict[ast.AST, Source]:
    """The project's functions that ran, and the script if the entry is one."""
    script = explored.project.source(explored.entry.path)
    assert script is not None
    scopes: dict[ast.AST, Source] = {
        node: source for node, source in path.log.functions.items() if not source.is_model
    }
    return scopes | ({script.tree: script} if explored.entry.name is None else {})


def _obstacles(explored: Explored, path: Path) -> Iterator[Obstacle]:
    """The branches that keep the path from its goals, or from calling the goals' functions."""
    goals, scopes = explored.missing, _scopes(explored, path)
    left, files = set(goals), {file for file, _ in goals}
    for scope, source in scopes.items():
        for node, _ in own_sites(source, scope) if source.path in files else ():
            if (line := (source.path, source.origin(node.lineno))) in goals:
                left -= set() if line in path.record.sites else {line}
                yield from filter(None, [obstacle(path.log, source, node)])
    for scope, source in scopes.items() if left else ():
        for use in uses(source, scope, explored.entry.via):
            yield from filter(None, [obstacle(path.log, source, use)])


def _half_reached(
    path: Path, source: Source, scope: ast.AST, suspects: tuple[tuple[int, int], ...]
) -> Iterator[tuple[_Pair, ast.AST]]:
    """Each pair of which the path has reached only one, with the other."""
    if not own_sites(source, scope):
        return
    for pair in (*_split_updates(path, source, scope), *_saves_and_writes(source, scope, suspects)):
        absent = [each for each in pair if not has_reached(path.log, source, each)]
        if len(absent) == 1 and not are_exclusive(source, *pair):
            yield pair, absent[0]


def _split_updates(path: Path, source: Source, scope: ast.AST) -> list[_Pair]:
    """Each backward pass with the steps and other passes, where just one of the two has run."""
    sites = [each for each in own_sites(source, scope) if each[1] in _OF_UPDATES]
    ran = {n for n, (node, _) in enumerate(sites) if has_reached(path.log, source, node)}
    positions = sorted(map(sorted, product(ran, set(range(len(sites))) - ran)))
    return [
        (sites[one][0], sites[other][0])
        for one, other in positions
        if SiteKind.BACKWARD in (sites[one][1], sites[other][1])
    ]


def _saves_and_writes(
    source: Source, scope: ast.AST, suspects: tuple[tuple[int, int], ...]
) -> Iterator[_Pair]:
    writes = {source.origin(node.lineno): node for node, _ in own_sites(source, scope)}
    for save, line in suspects:
        statements = _statements_in(source, scope) if line in writes else ()
        if earlier := [each for each in statements if source.origin(each.lineno) <= save]:
            yield max(earlier, key=span_of), writes[line]


@per_source
def _statements_in(source: Source, scope: ast.AST) -> list[ast.stmt]:
    return [each for each in nodes_in(scope) if isinstance(each, ast.stmt)]


_OF_UPDATES = (SiteKind.BACKWARD, SiteKind.STEP)


def _has_met(explored: Explored, source: Source, pair: _Pair) -> bool:
    return any(all(has_reached(p.log, source, each) for each in pair) for p in explored.paths)


def _is_on_the_way(branch: Branch, places: list[Location]) -> bool:
    return any(
        source.path == place.path and function.lineno <= place.span[0] <= span_of(function)[2]
        for function, source in branch.users.items()
        for place in places
        if function
    )
