"""What one run shows about each site that it reached."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from autofix.analysis.records import SiteStatus
from autofix.analysis.stacks import is_optimizer_method
from autofix.domain.reach import reachable
from autofix.domain.storage import Role, Storage
from autofix.domain.tensors import Tensor
from autofix.domain.values import ProgramPoint, Value
from autofix.index.function_facts import top_level_parts
from autofix.index.mentions import last_name
from autofix.index.sites import Site, array_calls, names_in, sites_in
from autofix.interpreter.machine import Machine
from autofix.interpreter.state import Log, SpentLimit, Touch
from autofix.libraries.pytorch.unseen import METHOD_CALL, MODULE_CALL, UNSEEN_CALL
from autofix.model.hazards import HazardKind
from autofix.model.locations import Line
from autofix.syntax.source import FunctionNode, Source, per_source

_UNSEEN_MAKERS = (MODULE_CALL, METHOD_CALL, UNSEEN_CALL)


def site_statuses(
    m: Machine, script: Source, given: list[Value], kept: list[Value], called_at: int | None
) -> dict[Line, SiteStatus]:
    """The status of each site that the run reached.

    `given` and `kept` outlive the call, which began at `called_at`. A script has neither.
    """
    found = {_line(source, node): SiteStatus.PLAIN for source, node in _reached_sites(m, script)}
    is_open = called_at is not None and any(t.point.time > called_at for t in m.log.writes)
    shared = [storages_in(given), storages_in(kept)] if is_open else [set(), set()]
    latest = m.autograd.backwards[-1].point.time if m.autograd.backwards else 0
    is_cut_short = m.log.spent[SpentLimit.STEPS]
    for touch in m.log.writes:
        if (line := line_of(touch.point)) not in found:
            continue
        status = _status(touch, *(shared if touch.point.time > (called_at or 0) else ((), ())))
        if is_cut_short and touch.was_saved and touch.point.time > latest:
            status = SiteStatus.CUT_SHORT
        if status is not SiteStatus.IDLE or found[line] is SiteStatus.PLAIN:
            found[line] = status if found[line] is SiteStatus.IDLE else max(found[line], status)
    for violation in m.autograd.violations:
        for point in (violation.point, violation.write and violation.write.flag_point):
            if point and (line := line_of(point)) in found:
                found[line] = SiteStatus.FAULTY
    return found


def refused_writes(m: Machine) -> frozenset[Line]:
    refusals = (each for each in m.autograd.violations if each.kind is HazardKind.VIEW_WRITE)
    return frozenset(filter(None, (line_of(each.point) for each in refusals)))


def storages_in(values: list[Value]) -> set[Storage]:
    return {each.storage for each in reachable(values) if isinstance(each, Tensor)}


def _status(
    touch: Touch, given: set[Storage] | tuple[()], kept: set[Storage] | tuple[()]
) -> SiteStatus:
    target = touch.target
    if target is None:
        is_step = getattr(getattr(touch.point.node, "func", None), "attr", "") == "step"
        return (
            SiteStatus.HARMLESS
            if touch.is_sure
            else SiteStatus.BLIND_STEP
            if is_step
            else SiteStatus.IDLE
        )
    if any(is_optimizer_method(frame) for frame, _ in touch.point.stack()):
        # The call of `step` is the site, and not this write within it.
        return SiteStatus.HARMLESS_WEIGHT if touch.is_sure else SiteStatus.UNSAVED
    is_weight = target.storage.role is not Role.ACTIVATION or _names_a_weight(touch.point)
    if not touch.is_sure:
        if target.storage in given and not is_weight:
            return SiteStatus.GIVEN_VAGUE
        return SiteStatus.VAGUE if touch.was_saved else SiteStatus.UNSAVED
    if target.storage in given and not is_weight:
        return SiteStatus.GIVEN
    if touch.maker in _UNSEEN_MAKERS and not is_weight:
        return SiteStatus.UNSEEN_MAKER
    if target.storage in kept or target.storage in given:
        return SiteStatus.KEPT
    return SiteStatus.HARMLESS_WEIGHT if is_weight else SiteStatus.HARMLESS


def _names_a_weight(point: ProgramPoint) -> bool:
    """Whether a write names an unknown module's weight, by `nn.init` or by `.data`."""
    node = point.node
    if isinstance(node, ast.Call):
        is_initialiser = last_name(getattr(node.func, "value", node)) == "init"
        return is_initialiser or ".data" in names_in(point.frame.source, node.func)
    return ".data" in names_in(point.frame.source, getattr(node, "target", node))


def line_of(point: ProgramPoint) -> Line | None:
    """The user's line of a point.

    For a point in a library's description, it is that of the call.
    """
    if not point.frame.source.is_model:
        return _line(point.frame.source, point.node)
    return next((_line(frame.source, node) for frame, node in point.user_stack()[-1:]), None)


def _line(source: Source, node: ast.expr | ast.stmt) -> Line:
    return source.path, source.origin(node.lineno)


def _reached_sites(m: Machine, script: Source) -> Iterator[tuple[Source, ast.expr | ast.stmt]]:
    scopes: list[tuple[ast.AST, Source]] = [*m.log.functions.items(), (script.tree, script)]
    modules = [each.frame.source for each in m.globals.namespaces.values() if each.frame]
    scopes += [(each.tree, each) for each in modules]
    for scope, source in scopes:
        if not source.is_model:
            for node, _ in own_sites(source, scope):
                if has_reached(m.log, source, node):
                    yield source, node


@per_source
def own_sites(source: Source, scope: ast.AST) -> list[Site]:
    if not isinstance(scope, ast.Module):
        return [*sites_in(source, scope), *array_calls(source, scope)]
    parts = top_level_parts(scope.body)
    loose = [each for each in parts if not isinstance(each, (FunctionNode, ast.ClassDef))]
    return [site for each in loose for site in own_sites(source, each)]


@per_source
def _conditions(
    source: Source, node: ast.AST
) -> tuple[ast.stmt, list[tuple[ast.AST, bool]], list[ast.AST]]:
    """The node's statement, and the conditional expressions and lambdas between the two."""
    arms, lambdas = [], list[ast.AST]()
    while not isinstance(node, ast.stmt):
        parent = source.parents[node]
        if isinstance(parent, ast.IfExp) and node is not parent.test:
            arms.append((parent.test, node is parent.body))
        lambdas += [parent] if isinstance(parent, ast.Lambda) else []
        node = parent
    return node, list(arms), lambdas


def has_reached(log: Log, source: Source, node: ast.AST) -> bool:
    statement, arms, lambdas = _conditions(source, node)
    return (
        statement in log.statements
        and all(arm in log.tests for arm in arms)
        and all(each in log.functions for each in lambdas)
    )
