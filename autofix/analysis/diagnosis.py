"""Turning a run's incidents into hazards."""

from __future__ import annotations

from dataclasses import dataclass, replace

from autofix.analysis import lifetimes, spots
from autofix.analysis.autograd.engine import Incident
from autofix.analysis.autograd.graph import Backward, reaching, site_of
from autofix.analysis.autograd.tensors import Role
from autofix.analysis.hazards import Hazard, HazardKind, WriteKind
from autofix.analysis.lifetimes import Lifetime
from autofix.analysis.machine import Machine
from autofix.analysis.spots import Level, route


@dataclass(slots=True, eq=False)
class Case:
    """A hazard with the run's own objects behind it."""

    hazard: Hazard
    incidents: list[Incident]
    lifetime: Lifetime | None = None


class TraceNeededError(Exception):
    """Only a traced run shows what keeps a graph alive."""


def diagnose(m: Machine) -> list[Case]:
    incidents = [each for each in m.autograd.incidents if each.node is None or each.node.is_sure]
    by_backward: dict[Backward | None, list[Incident]] = {}
    for incident in incidents:
        by_backward.setdefault(incident.backward, []).append(incident)
    cases: list[Case] = []
    groups: dict[object, list[Incident]] = {}
    old_routes: set[object] = set()
    for backward, found in by_backward.items():
        if backward is not None:
            found = _that_matter(backward, found)
            old = _outlived(m, backward, found, cases)
            old_routes.update(route(each.node.site) for each in old if each.node)
            found = [each for each in found if each not in old]
        for incident in found:
            groups.setdefault(_group(incident), []).append(incident)
    refused = {each.write for each in by_backward.get(None, ()) if each.write}
    for group in groups.values():
        same_pass = [each for each in group if each.backward is group[0].backward]
        hazard = _hazard(m, same_pass[0])
        if hazard is not None:
            is_hidden = all(
                each.is_latent or (each.node and route(each.node.site) in old_routes)
                for each in same_pass
            ) or (group[0].backward is not None and group[0].write in refused)
            cases.append(Case(replace(hazard, is_latent=is_hidden), same_pass))
    return cases


def _is_silent(incident: Incident) -> bool:
    write, saved = incident.write, incident.saved
    return write is not None and saved is not None and write.version is not saved.version


def _that_matter(backward: Backward, incidents: list[Incident]) -> list[Incident]:
    """A silent write does no harm where nothing uses the gradients that it spoils."""
    if not any(_is_silent(each) for each in incidents):
        return incidents
    useful = reaching(backward.visited, [leaf.node for leaf in backward.used if leaf.node])
    return [each for each in incidents if not _is_silent(each) or each.node in useful]


def _outlived(
    m: Machine, backward: Backward, incidents: list[Incident], cases: list[Case]
) -> set[Incident]:
    boundary = lifetimes.boundary_before(m, backward) if incidents else None
    if boundary is None:
        return set()
    old = [each for each in incidents if each.node and each.node.site.time < boundary.time]
    loud = [each for each in old if not _is_silent(each)]
    is_repeat = any(
        route(case.incidents[0].backward.site) == route(backward.site)
        for case in cases
        if case.incidents[0].backward
    )
    if loud and not is_repeat:
        if m.trace is None:
            raise TraceNeededError
        life = lifetimes.lifetime(m.trace, backward, boundary, [i.node for i in loud if i.node])
        first = next((each for each in loud if each.kind is HazardKind.FREED), loud[0])
        kept = life.keepers[0].site if life.keepers else site_of(first.node)
        hazard = _hazard(m, first, next(reversed(spots.levels(kept)), None))
        if hazard is not None and not life.is_doubtful:
            hazard = replace(hazard, kind=HazardKind.OUTLIVED, keeper=life.kind)
            cases.append(Case(hazard, loud, life))
    return set(old) if loud else set()


def _group(incident: Incident) -> object:
    write, backward, node = incident.write, incident.backward, incident.node
    where = route(write.site if write else incident.site)
    if incident.kind is HazardKind.OVERWRITTEN and write and backward and node:
        if write.kind in (WriteKind.STEP, WriteKind.LOAD):
            return where, route(backward.site)
        return where, route(node.site), route(backward.site)
    return incident.kind, where, incident.freed_by and route(incident.freed_by.site)


def _write_kind(incident: Incident) -> WriteKind | None:
    if incident.write is None:
        return None
    is_step = any(
        spots.is_optimizer_method(frame) for frame, _ in spots.levels(incident.write.site)
    )
    return WriteKind.STEP if is_step and incident.backward else incident.write.kind


def _blame(m: Machine, incident: Incident, on_weights: bool) -> Level | None:
    write, saved = incident.write, site_of(incident.node)
    if incident.freed_by is not None:
        return spots.caller_of_helpers(m, incident.freed_by.site, saved)
    if write is not None and write.site.frame.source.is_model and not on_weights:
        # A library does the writing, so only the save is the author's.
        return next(reversed(spots.levels(saved)), None)
    if write is not None and on_weights and incident.backward is not None:
        return spots.caller_of_helpers(m, write.site, saved)
    site = (write and write.flag_site) or incident.site
    if incident.kind is HazardKind.TO_NUMPY and incident.operation:
        site = incident.origin or site
    return next(reversed(spots.levels(site) or spots.levels(incident.site)), None)


def _hazard(m: Machine, incident: Incident, blamed: Level | None = None) -> Hazard | None:
    write, backward, node = incident.write, incident.backward, incident.node
    on_weights = incident.memory is not None and incident.memory.role is not Role.ACTIVATION
    on_weights |= _write_kind(incident) is WriteKind.STEP
    blamed = blamed or _blame(m, incident, on_weights)
    if blamed is None:
        return None
    is_assumed = backward is not None and backward.is_assumed
    is_activation = incident.kind is HazardKind.OVERWRITTEN and not on_weights
    listed = spots.stack(node.layer_site)[-1:] if node and is_activation else ()
    is_numpy = incident.kind is HazardKind.TO_NUMPY
    return Hazard(
        incident.kind,
        spots.spot(blamed[0].source, blamed[1]),
        saved=spots.stack(incident.origin or site_of(node)) + listed,
        written=spots.stack(write.site if write else incident.site if is_numpy else None),
        backward=spots.stack(backward.site) if backward and not is_assumed else (),
        freed=spots.stack(site_of(incident.freed_by)),
        write=_write_kind(incident),
        saver=incident.operation if backward is None else node.operation if node else "",
        writer=write.operation if write else "",
        saved_result=incident.saved is not None and incident.saved.is_result,
        on_weights=on_weights,
        is_silent=_is_silent(incident),
        is_assumed=is_assumed,
        is_ambiguous=incident.is_ambiguous,
    )
