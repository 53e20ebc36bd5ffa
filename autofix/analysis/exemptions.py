"""The special cases in which a run's violation is not reported, as the run may have misjudged it.

Each names the golden case that would get a false alarm without it.
"""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator
from typing import NamedTuple

from autofix.analysis.lifetimes import Lifetime
from autofix.domain.autograd import Violation
from autofix.domain.graph import Backward, Node, reaching
from autofix.domain.tensors import Unknown
from autofix.domain.trace import Holder, Store
from autofix.domain.values import Class, Instance, Seq
from autofix.index.callees import may_detach_argument
from autofix.index.mentions import last_name
from autofix.index.scopes import own_nodes
from autofix.index.sites import names_in
from autofix.interpreter.machine import Machine
from autofix.libraries.pytorch.unseen import METHOD_CALL, MODULE_CALL, UNSEEN_CALL
from autofix.model.hazards import Retainer
from autofix.syntax.source import FunctionNode, Source, per_source


class Exemption(NamedTuple):
    golden_case: str
    of_violation: Callable[[Machine, Violation], bool] | None = None
    of_lifetime: Callable[[Machine, Lifetime], bool] | None = None
    """The test to apply instead when the hazard is a graph that outlives its update."""


def is_exempt(m: Machine, violation: Violation) -> bool:
    return any(each.of_violation and each.of_violation(m, violation) for each in EXEMPTIONS)


def is_exempt_lifetime(m: Machine, life: Lifetime) -> bool:
    return any(each.of_lifetime and each.of_lifetime(m, life) for each in EXEMPTIONS)


def _spoils_unused_gradients(m: Machine, violation: Violation) -> bool:
    """A silent write does no harm where nothing uses the gradients that it spoils."""
    backward = violation.backward
    if backward is None or not violation.is_silent:
        return False
    used = [leaf.node for leaf in backward.used if leaf.node]
    return violation.node not in reaching(backward.visited, used)


def _is_only_maybe_shared(m: Machine, violation: Violation) -> bool:
    """Two results of one unseen call need not both depend on what it was given."""
    first, second = violation.freed_by, violation.backward
    if first is None or second is None:
        return False
    earlier = set(first.visited)
    calls = {node.whole for node in earlier if node.whole}
    doubtful = {node for node in second.visited if node.whole in calls and node not in earlier}
    return bool(doubtful) and not _is_reached(violation, second, avoiding=doubtful)


def _may_be_detached(m: Machine, violation: Violation) -> bool:
    """The graph is only reached through calls that may mean a method which detaches its input."""
    backward = violation.backward
    if backward is None or violation.node is None:
        return False
    unseen = (UNSEEN_CALL, METHOD_CALL, MODULE_CALL)
    calls = {each for each in backward.visited if each.operation in unseen} - {violation.node}
    if _is_reached(violation, backward, avoiding=calls):
        return False
    detaching = {each for each in calls if may_detach_argument(m.project, each.point.node)}
    return bool(detaching) and not _is_reached(violation, backward, avoiding=detaching)


def _is_reached(violation: Violation, backward: Backward, avoiding: set[Node]) -> bool:
    reached = set(backward.roots)
    for node in backward.visited:
        if node in reached and node not in avoiding:
            reached.update(parent for parent, _ in node.edges)
    return violation.node in reached


def _picks_boxes(m: Machine, violation: Violation) -> bool:
    """torchvision's `nms` is for inference, so only a real backward pass counts against it."""
    frame = violation.write and violation.write.point.frame
    if not (violation.backward and violation.backward.is_assumed and frame and frame.definition):
        return False
    names = names_in(frame.source, frame.definition)
    return "torchvision" in frame.source.text and not names.isdisjoint((".nms", ".batched_nms"))


def _is_expected(m: Machine, violation: Violation) -> bool:
    """A test provokes the error on purpose."""
    point = violation.backward.point if violation.backward else violation.point
    return any(_is_under_raises(frame.source, node) for frame, node in point.user_stack())


@per_source
def _is_under_raises(source: Source, node: ast.AST) -> bool:
    return any(
        last_name(item.context_expr) in ("raises", "assertRaises", "assertRaisesRegex")
        for outer in source.ancestors(node)
        if isinstance(outer, ast.With)
        for item in outer.items
    )


def _passes_through_unseen_code(m: Machine, life: Lifetime) -> bool:
    """Code that we cannot see may well detach the state or the action that it returns."""
    unseen = {UNSEEN_CALL, METHOD_CALL, *([MODULE_CALL] if life.kind is Retainer.STATE else [])}
    return all(_behind_views(node).operation in unseen for node in life.crossing)


def _is_refilled(m: Machine, life: Lifetime) -> bool:
    return bool(life.retainers) and all(map(_fills_slot_from_others, life.retainers))


def _fills_slot_from_others(store: Store) -> bool:
    """Whether a store is like `out[i] = f(out[j])`, which fills its slots in an unknown order."""
    target = store.point.node
    if not isinstance(target, ast.Subscript) or not isinstance(store.owner, Seq):
        return False
    slots = {
        ast.dump(each.slice)
        for each in ast.walk(store.point.frame.source.statement(target))
        if isinstance(each, ast.Subscript) and isinstance(each.slice, ast.Name)
        if ast.dump(each.value) == ast.dump(target.value)
    }
    return len(slots) > 1


def _may_be_reset(m: Machine, life: Lifetime) -> bool:
    """An unknown object's method was called meanwhile, and that object may keep the graph."""
    since, until = life.boundary.previous.point.time, life.first_use
    calls = [(owner, name) for time, owner, name in m.log.unseen_methods if since < time < until]

    def is_called(store: Store) -> bool:
        if isinstance(store.owner, Unknown):
            return not {owner for owner, _ in calls}.isdisjoint(_owners(store.owner))
        keeper = store.point.frame.variables.get("self")
        if not isinstance(keeper, Instance) or store.holder is Holder.VARIABLE:
            return False
        own = {name for cls in keeper.cls.mro if _is_users(cls) for name in _procedures(cls)}
        return any(name in own for _, name in calls)

    return bool(life.retainers) and all(map(is_called, life.retainers))


def _owners(part: Unknown | None) -> Iterator[Unknown]:
    while part is not None:
        yield part
        part = part.owner


def _is_users(cls: Class) -> bool:
    return cls.scope is not None and not cls.scope.source.is_model


def _procedures(cls: Class) -> set[str]:
    """The methods that are not called for their result, and so may be there to change the state."""
    definitions = [*cls.pending.values(), *(getattr(m, "node", None) for m in cls.members.values())]
    return {
        each.name
        for each in definitions
        if isinstance(each, FunctionNode)
        and not any(isinstance(node, ast.Return) and node.value for node in own_nodes(each))
    }


def _behind_views(node: Node) -> Node:
    while node.operation == "view" and node.edges:
        node = node.edges[0][0]
    return node


EXEMPTIONS = (
    Exemption("silent-write/only-a-probe-is-spoiled", _spoils_unused_gradients),
    Exemption("graph-reused/two-results-of-unseen-code", _is_only_maybe_shared),
    Exemption("graph-reused/detached-by-an-unpickled-loss", _may_be_detached),
    Exemption("augmented-assign/scores-for-box-suppression", _picks_boxes),
    Exemption("leaf-write/provoked-by-a-test", _is_expected),
    Exemption("carried-state/detached-by-unseen-code", of_lifetime=_passes_through_unseen_code),
    Exemption("stored-graph/slots-filled-along-edges", of_lifetime=_is_refilled),
    Exemption("carried-state/reset-through-unseen-code", of_lifetime=_may_be_reset),
)
