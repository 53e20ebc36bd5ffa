"""Turning a run's violations into hazards.

A run notes a violation each time that torch would refuse something, so one bug in a loop gives
many. Those that are exempt are dropped. Those on a graph from an earlier update become one OUTLIVED
hazard, which blames whatever kept the graph. The rest are grouped by the code that saves, writes
and backpropagates, and each group becomes one hazard.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

from autofix.analysis import attribution, lifetimes, stacks
from autofix.analysis.exemptions import is_exempt, is_exempt_lifetime
from autofix.analysis.lifetimes import Lifetime
from autofix.analysis.needed_settings import needed_settings
from autofix.analysis.stacks import StackEntry, route
from autofix.domain.autograd import Violation
from autofix.domain.graph import Backward, before_copies, consumers_first, point_of
from autofix.domain.storage import Role
from autofix.domain.values import ProgramPoint
from autofix.interpreter.machine import Machine
from autofix.model.hazards import Hazard, HazardKind, WriteKind
from autofix.model.locations import Stack
from autofix.syntax.locating import location


@dataclass(slots=True, eq=False)
class Diagnosis:
    """A hazard with the run's own objects behind it."""

    hazard: Hazard
    violations: list[Violation]
    lifetime: Lifetime | None = None


class TraceNeededError(Exception):
    """Raised to have the run repeated with a trace, which alone shows what keeps a graph alive."""


def diagnose(m: Machine) -> list[Diagnosis]:
    violations = [each for each in m.autograd.violations if each.node is None or each.node.is_sure]
    violations = [each for each in violations if not _frees_only_an_assumed_graph(each)]
    if m.packages.are_read:
        violations = [each for each in violations if not attribution.is_packages_own(m, each)]
    by_backward: dict[Backward | None, list[Violation]] = {}
    for violation in violations:
        by_backward.setdefault(violation.backward, []).append(violation)
    diagnoses: list[Diagnosis] = []
    groups: dict[object, list[Violation]] = {}
    old_routes: set[object] = set()
    beside_old: set[Violation] = set()  # Writes to the new part of a graph that has an old one.
    for backward, found in by_backward.items():
        found = [each for each in found if not is_exempt(m, each)]
        if backward is not None:
            old = _outlived(m, backward, found, diagnoses)
            old_routes.update(route(each.node.point) for each in old if each.node)
            found = [each for each in found if each not in old]
            beside_old.update(each for each in found if old and each.write)
        for violation in found:
            groups.setdefault(_group(violation), []).append(violation)
    refused = {each.write for each in by_backward.get(None, ()) if each.write}
    for group in groups.values():
        same_pass = [each for each in group if each.backward is group[0].backward]
        hazard = _hazard(m, same_pass[0])
        if hazard is not None:
            # A write that spoils the graph of its own update raises however short that lives.
            is_own = hazard.is_activation_write or not beside_old.isdisjoint(group)
            hiding = set() if is_own else old_routes
            is_hidden = all(
                each.is_latent or (each.node and route(each.node.point) in hiding)
                for each in same_pass
            ) or (group[0].backward is not None and group[0].write in refused)
            diagnoses.append(Diagnosis(replace(hazard, is_latent=is_hidden), same_pass))
    return diagnoses


def _rests_on_argument(violation: Violation) -> bool:
    """Whether the node at fault needs a gradient only because an argument was taken to."""
    roots = [violation.node] if violation.node else []
    leaves = [node.leaf for node in consumers_first(roots) if node.leaf]
    return bool(leaves) and all(leaf.is_assumed for leaf in leaves)


def _frees_only_an_assumed_graph(violation: Violation) -> bool:
    """Whether a function's own pass freed only the graph that its argument was assumed to have.

    A function that backpropagates by itself is most likely given data, as an update is.
    """
    is_own_pass = violation.freed_by is not None and not violation.freed_by.is_assumed
    return is_own_pass and _rests_on_argument(violation)


def _outlived(
    m: Machine, backward: Backward, violations: list[Violation], diagnoses: list[Diagnosis]
) -> set[Violation]:
    boundary = lifetimes.boundary_before(m, backward) if violations else None
    if boundary is None:
        return set()
    old = [each for each in violations if each.node and each.node.point.time < boundary.time]
    loud = [each for each in old if not each.is_silent]
    is_repeat = any(
        route(diagnosis.violations[0].backward.point) == route(backward.point)
        for diagnosis in diagnoses
        if diagnosis.violations[0].backward
    )
    if loud and not is_repeat:
        if m.log.trace is None:
            raise TraceNeededError
        life = lifetimes.lifetime(m.log.trace, backward, boundary, [i.node for i in loud if i.node])
        if lifetimes.is_measurement(m, life, backward):
            return set()
        first = next((each for each in loud if each.kind is HazardKind.FREED), loud[0])
        kept = life.retainers[0].point if life.retainers else point_of(first.node)
        hazard = _hazard(m, first, next(reversed(stacks.stack_entries(kept)), None))
        if hazard is not None and not is_exempt_lifetime(m, life):
            hazard = replace(hazard, kind=HazardKind.OUTLIVED, retainer=life.kind)
            hazard = replace(hazard, may_raise_either=_may_raise_either(loud))
            diagnoses.append(Diagnosis(hazard, loud, life))
    return set(old) if loud else set()


def _may_raise_either(violations: list[Violation]) -> bool:
    if any(each.node and each.node.whole for each in violations):
        return True  # Which parts of an unseen module's graph its results share is not known.
    freed = {each.node for each in violations if each.kind is HazardKind.FREED}
    kept = (each.storage for each in violations if each.node not in freed)
    return bool(freed) and any(each and each.role is not Role.ACTIVATION for each in kept)


def _group(violation: Violation) -> object:
    write, backward, node = violation.write, violation.backward, violation.node
    where = route(write.point if write else violation.point)
    if violation.kind is HazardKind.OVERWRITTEN and write and backward and node:
        if write.kind in (WriteKind.STEP, WriteKind.LOAD):
            return where, route(backward.point)
        return where, route(node.point), route(backward.point)
    return violation.kind, where, violation.freed_by and route(violation.freed_by.point)


def _write_kind(violation: Violation) -> WriteKind | None:
    if violation.write is None:
        return None
    is_step = any(
        stacks.is_optimizer_method(frame)
        for frame, _ in stacks.stack_entries(violation.write.point)
    )
    return WriteKind.STEP if is_step and violation.backward else violation.write.kind


def _blame(m: Machine, violation: Violation, on_weights: bool) -> StackEntry | None:
    write, saved = violation.write, point_of(violation.node)
    if violation.freed_by is not None:
        return stacks.caller_of_helpers(m, violation.freed_by.point, saved)
    if write is not None and m.packages.are_read and not on_weights:
        call = stacks.stack_entries(write.point)[-1:]
        if write.flag_point and attribution.is_flagged_by_project(write):
            return stacks.stack_entries(write.flag_point)[-1]
        is_called_back = any(each in stacks.stack_entries(saved)[:-1] for each in call)
        if call and attribution.is_packages_write(write) and not is_called_back:
            return call[0]
    if write is not None and write.point.frame.source.is_model and not on_weights:
        # A library does the writing, so only the save is the author's.
        return next(reversed(stacks.stack_entries(saved)), None)
    if write is not None and on_weights and violation.backward is not None:
        return stacks.caller_of_helpers(m, write.point, saved)
    point = (write and write.flag_point) or violation.point
    if violation.kind is HazardKind.TO_NUMPY and violation.operation:
        point = violation.origin or point
    return next(
        reversed(stacks.stack_entries(point) or stacks.stack_entries(violation.point)), None
    )


def _forward_call(made: ProgramPoint, converted: ProgramPoint) -> Stack:
    """The call that gave the tensor, in a function that still runs: where `no_grad` would go."""
    running = dict(stacks.stack_entries(converted))
    count = sum(frame in running for frame, _ in stacks.stack_entries(made))
    return stacks.stack(made)[: count or None]


def _hazard(m: Machine, violation: Violation, blamed: StackEntry | None = None) -> Hazard | None:
    write, backward, node = violation.write, violation.backward, violation.node
    on_weights = violation.storage is not None and violation.storage.role is not Role.ACTIVATION
    on_weights |= _write_kind(violation) is WriteKind.STEP
    blamed = blamed or _blame(m, violation, on_weights)
    if blamed is None:
        return None
    is_assumed = backward is not None and backward.is_assumed
    is_activation = violation.kind is HazardKind.OVERWRITTEN and not on_weights
    listed = stacks.stack(node.layer_point)[-1:] if node and is_activation else ()
    is_numpy = violation.kind is HazardKind.TO_NUMPY
    saved = stacks.stack(violation.origin or point_of(node)) + listed
    if is_numpy and node and not violation.operation:
        saved = _forward_call(before_copies(node).point, violation.point)
    return Hazard(
        violation.kind,
        location(blamed[0].source, blamed[1]),
        saved=saved,
        written=stacks.stack(write.point if write else violation.point if is_numpy else None),
        backward=stacks.stack(backward.point) if backward and not is_assumed else (),
        freed=stacks.stack(point_of(violation.freed_by)),
        write=_write_kind(violation),
        saver=violation.operation if backward is None else node.operation if node else "",
        writer=write.operation if write else "",
        saved_result=violation.saved is not None and violation.saved.is_result,
        on_weights=on_weights,
        is_reentrant=violation.freed_by is not None and violation.freed_by.is_reentrant,
        is_silent=violation.is_silent,
        is_assumed=is_assumed,
        is_ambiguous=violation.is_ambiguous,
        saved_in=attribution.place_in_package(m, violation.origin or point_of(node)),
        written_in=attribution.place_in_package(m, write.point if write else None),
        rests_on_argument=is_assumed and _rests_on_argument(violation),
        settings=needed_settings(m, violation),
    )
