"""Whether the runs have seen all that can touch the gradients, so that their agreement proves."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterable, Iterator

from autofix.domain.assumptions import Assumption, Gap
from autofix.domain.autograd import Action
from autofix.domain.storage import Role, Storage, possible_aliases
from autofix.domain.tensors import Tensor
from autofix.domain.values import Function
from autofix.index.mentions import Mention, imported_name, last_name
from autofix.index.scopes import Scope, own_nodes, parameters, scope_of
from autofix.libraries import tables
from autofix.proof.changes import Difference
from autofix.proof.doubts import Doubts, code_at, code_of
from autofix.proof.late_changes import late_change_doubts, switch_doubts
from autofix.proof.relevance import GRADIENT_HOOKS, Relevance
from autofix.proof.sight import Sight, called_as, class_around
from autofix.syntax.source import FunctionNode, Source

_WRAPPERS = ("DistributedDataParallel", "FullyShardedDataParallel", "fully_shard")
_LAUNCHERS = ("accelerate", "colossalai", "deepspeed", "fairscale", "horovod")
_UNSEEN = {
    Gap.STEP_LIMIT: "the program is too long to follow to its end",
    Gap.DEPTH_LIMIT: "{} was too deep to follow",
    Gap.GRADIENT_HOOK: "the hook of {} sees the gradients",
    Gap.CONDITIONAL_STEPS: "with {}, some steps and some calls of `zero_grad` do nothing",
    Gap.UNSEEN_STEP: "it is not known which parameters {} steps",
}


def ranks_doubts(sight: Sight) -> Doubts:
    """Across ranks, the number and the order of backward passes decide what is averaged."""
    effect = "may share gradients between processes, which depends on the order of backward passes"
    for each in sight.coverage.assumptions(Gap.DISTRIBUTED):
        yield f"{code_of(each.point)} {effect}"
    for source, node in sight.library_mentions(*_WRAPPERS, *_LAUNCHERS):
        yield f"{code_at(source, node)} {effect}"


def custom_backward_doubts(sight: Sight) -> Doubts:
    """When and how often a custom `backward` runs can matter, unless it only computes."""
    for pair in sight.coverage.pairs:
        nodes = (node for each in pair.after.machine.autograd.backwards for node in each.visited)
        for node in dict.fromkeys(nodes):
            method = node.backward_method
            if isinstance(method, Function):
                for each in filter(_has_effect, ast.walk(method.node)):
                    place = code_at(method.scope.source, each)
                    yield f"{place} has an effect during the backward pass"
            elif method is not None:
                yield f"the backward pass of {code_of(node.point)} is out of sight"


class ClosedWorld:
    def __init__(self, sight: Sight, change: Difference, window: Iterable[ast.AST] = ()) -> None:
        self._relevance = Relevance(sight, change, window)
        self._sight, self._coverage = sight, sight.coverage
        self._edited = scope_of(change.after, change.new[0])

    def doubts(self) -> Doubts:
        if not self._coverage.pairs:
            yield "later steps, or other options, may use the gradients differently"
        yield from ranks_doubts(self._sight)
        if self._sight.hazard.is_assumed:
            yield "no training loop is in sight"
        yield from self._assumption_doubts()
        yield from self._coverage.widening_doubts(self._relevance.matters)
        yield from self._assumption_doubts()
        yield from self._unrun_doubts(self._relevance.matters)
        yield from self._handler_doubts()
        yield from late_change_doubts(self._sight)
        yield from custom_backward_doubts(self._sight)
        yield from self._outside_doubts()

    def window_doubts(self) -> Doubts:
        """Only whether something in the window may write to the weights, unseen."""
        matters = self._relevance.matters_in_window
        yield from self._coverage.widening_doubts(matters)
        yield from self._unrun_doubts(matters)
        events = (e for pair in self._coverage.pairs for e in pair.after.machine.autograd.events)
        if any(e.action is Action.STEP and self._relevance.is_in_window(e.point) for e in events):
            yield from switch_doubts(self._sight)
        yield from self._alias_doubts()
        for each in self._coverage.assumptions(Gap.UNSEEN_CALL, Gap.DEPTH_LIMIT):
            if self._relevance.is_in_window(each.point) and self._concerns_weights(each):
                yield f"{code_of(each.point)} is out of sight, and may write to the weights"

    def _assumption_doubts(self) -> Doubts:
        for each in self._coverage.assumptions(*_UNSEEN):
            yield _UNSEEN[each.gap].format(code_of(each.point))
        for each in self._coverage.assumptions(Gap.UNSEEN_CALL, Gap.SIZE_LIMIT):
            if self._concerns_weights(each):
                yield f"{code_of(each.point)} is out of sight, and can reach the parameters"
            elif self._relevance.is_in_window(each.point) and self._may_call_back(each):
                yield f"{code_of(each.point)} is out of sight, and may read the weights"
        if self._relevance.window:
            yield from self._alias_doubts()
        for each in self._coverage.assumptions(Gap.ITERATOR):
            if self._relevance.is_in_window(each.point):
                yield f"{code_of(each.point)} may now get another item"

    def _alias_doubts(self) -> Doubts:
        for each in self._coverage.assumptions(Gap.NUMPY_ALIAS, Gap.MAYBE_WRITE):
            is_kept = each.gap is Gap.NUMPY_ALIAS or self._relevance.is_in_window(each.point)
            if is_kept and self._concerns_weights(each):
                yield f"{code_of(each.point)} may share the weights' memory, out of sight"

    def _concerns_weights(self, assumption: Assumption) -> bool:
        trained = set[Storage]()
        for autograd in (pair.after.machine.autograd for pair in self._coverage.pairs):
            reached = {leaf for each in autograd.backwards for leaf in each.gradients}
            # An unknown gets weights in case it is a module. Only a gradient shows that it is.
            trained.update(
                leaf.storage
                for leaf in autograd.leaves
                if leaf.is_owned or leaf.storage.role is Role.PARAMETER
                if leaf in reached or not leaf.is_foreign
            )
        return any(trained & possible_aliases(each) for each in assumption.storages)

    def _may_call_back(self, assumption: Assumption) -> bool:
        """A library sees only what it is given; a callback or a collaborator may hold anything."""
        frame, callee = assumption.point.frame, getattr(assumption.point.node, "func", None)
        return callee is None or not (frame.source.is_model or imported_name(frame.source, callee))

    def _unrun_doubts(self, matters: Callable[[Source, Scope, ast.AST], bool]) -> Doubts:
        for scope, source in [*self._coverage.scopes.items(), *self._uncalled()]:
            body: Iterable[ast.AST] = [scope.body] if isinstance(scope, ast.Lambda) else scope.body
            for piece in self._coverage.unrun(body):
                if matters(source, scope, piece):
                    yield f"{code_at(source, piece)} was not run, and may touch the gradients"

    def _handler_doubts(self) -> Doubts:
        """A run enters a handler at once or never, so it cannot show what one does later on."""
        for scope, source in self._coverage.scopes.items():
            handlers = (each for each in own_nodes(scope) if isinstance(each, ast.ExceptHandler))
            for piece in (statement for each in handlers for statement in each.body):
                if self._relevance.matters(source, scope, piece):
                    yield f"{code_at(source, piece)} may touch the gradients after an exception"

    def _uncalled(self) -> Iterator[tuple[Scope, Source]]:
        """Functions that no run called, and that code out of sight may."""
        found: dict[Scope, Source] = {
            each.node: each.scope.source
            for assumption in self._coverage.assumptions(Gap.UNSEEN_CALL)
            for each in assumption.objects
            if isinstance(each, Function) and not each.scope.source.is_model
        }
        for pair in self._coverage.pairs if not self._sight.is_whole_program else ():
            if entry := pair.after.machine.entry_function:
                source = entry.scope.source
                home = class_around(source, entry.node) or source.tree
                found |= {each: source for each in home.body if isinstance(each, FunctionNode)}
        return ((k, v) for k, v in found.items() if k not in self._coverage.scopes)

    def _outside_doubts(self) -> Doubts:
        sight = self._sight
        for source, node in sight.unrun_mentions((*GRADIENT_HOOKS, "grad")):
            is_read = isinstance(node, ast.Attribute) and not imported_name(source, node)
            if is_read and not sight.is_out_of_reach(source, node):
                yield f"{code_at(source, node)} was not run, and may see the gradients"
        backward_scopes = {
            frame.definition or frame.source.tree
            for pair in self._coverage.pairs
            for backward in pair.after.machine.autograd.backwards
            for frame, _ in backward.point.stack()
        }
        if self._edited not in backward_scopes:
            for source, node in sight.unrun_mentions(("backward", "manual_backward")):
                yield f"{code_at(source, node)} was not run, and may train through the edited code"
        elif self._is_given_a_graph():
            yield from map(_unrun_caller, sight.unrun_callers(self._edited))

    def _is_given_a_graph(self) -> bool:
        given = {each.arg for each in parameters(self._edited)}
        return any(
            isinstance(each, Tensor) and each.node is not None
            for node in own_nodes(self._edited)
            if getattr(node, "id", "") in given
            for each in self._coverage.values.get(node, ())
        )


def _unrun_caller(mention: Mention) -> str:
    source, node = mention
    return (
        f"{code_at(source, called_as(source, node) or node)} was not run, and may pass another loss"
    )


def _has_effect(node: ast.AST) -> bool:
    if isinstance(node, ast.Call):
        spec = tables.op(last_name(node))
        if any(each.arg in ("out", "inplace") for each in node.keywords):
            return True
        return spec.random or spec.returns == "written" if spec else last_name(node) != "len"
    if isinstance(node, (ast.Attribute, ast.Subscript)):
        return not isinstance(node.ctx, ast.Load)
    return isinstance(node, (ast.Global, ast.Nonlocal, ast.AugAssign))
