"""Whether the runs have seen all that can touch the gradients, so that their agreement proves."""

from __future__ import annotations

import ast
import builtins
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property

from autofix.domain.assumptions import Assumption, Gap
from autofix.domain.autograd import Action
from autofix.domain.reach import reachable
from autofix.domain.storage import Role, Storage, possible_aliases
from autofix.domain.tensors import Tensor, Unknown
from autofix.domain.values import Function, Instance, ProgramPoint, Value
from autofix.index.mentions import Mention, imported_name, last_name
from autofix.index.scopes import Scope, own_nodes, parameters, scope_of
from autofix.libraries import tables
from autofix.proof.changes import Difference, EditKind
from autofix.proof.doubts import Doubts, code_at, code_of
from autofix.proof.late_changes import holds_parameters, late_change_doubts, switch_doubts
from autofix.proof.sight import Sight, called_as, class_around
from autofix.syntax.source import FunctionNode, Source

_GRADIENT_HOOKS = (
    *("register_hook", "register_post_accumulate_grad_hook", "register_multi_grad_hook"),
    *("register_backward_hook", "register_full_backward_hook", "register_full_backward_pre_hook"),
    *("register_step_pre_hook", "register_step_post_hook", "retain_grad"),
)
_WRAPPERS = ("DistributedDataParallel", "FullyShardedDataParallel", "fully_shard")
_LAUNCHERS = ("accelerate", "colossalai", "deepspeed", "fairscale", "horovod")
_TRAINING = frozenset(
    {"backward", "manual_backward", "grad", "_grad", "zero_grad", "step", "add_param_group"}
    | {"clip_grad_norm_", "clip_grad_norm", "clip_grad_value_", "requires_grad_", "optim"}
    | {"param_groups", *_GRADIENT_HOOKS}
)
_ONLY_LOOKS = frozenset({"item", "shape", "size", "dim", "tolist", "eval", "train", "device"})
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
    for source, node in sight.mentions(*_WRAPPERS, *_LAUNCHERS):
        yield f"{code_at(source, node)} {effect}"


def spelt_in(node: ast.AST) -> Iterator[ast.Name | ast.Attribute]:
    return (each for each in ast.walk(node) if isinstance(each, (ast.Name, ast.Attribute)))


class ClosedWorld:
    def __init__(self, sight: Sight, change: Difference, window: Iterable[ast.AST] = ()) -> None:
        """`window` holds the statements whose order matters to the edit."""
        self._window = {node for each in window for node in ast.walk(each)}
        self._sight, self._change, self._coverage = sight, change, sight.coverage
        self._edited = scope_of(change.after, change.new[0])
        self._trains: dict[str, bool] = {}

    def doubts(self) -> Doubts:
        if not self._coverage.pairs:
            yield "later steps, or other options, may use the gradients differently"
        yield from ranks_doubts(self._sight)
        if self._sight.hazard.is_assumed:
            yield "no training loop is in sight"
        yield from self._assumption_doubts()
        left_over = self._coverage.widen(self._matters)
        for source, branching, outcome in self._coverage.differing:
            test = code_at(source, branching.test)
            yield f"if {test} is {str(outcome).lower()}, the edit may change the results"
        if left_over is not None:
            yield f"{code_at(left_over[0], left_over[1].test)} went only one way"
        yield from self._assumption_doubts()
        yield from self._unrun_doubts(self._matters)
        yield from late_change_doubts(self._sight)
        yield from self._backward_doubts()
        yield from self._outside_doubts()

    def window_doubts(self) -> Doubts:
        """Only whether something in the window may write to the weights, unseen."""

        def matters(source: Source, scope: Scope, piece: ast.AST) -> bool:
            return piece in self._reordered and self._matters(source, scope, piece)

        self._coverage.widen(matters)
        for source, branching, _ in self._coverage.differing:
            yield f"with the other arm of {code_at(source, branching.test)}, the results may differ"
        yield from self._unrun_doubts(matters)
        events = (e for pair in self._coverage.pairs for e in pair.after.machine.autograd.events)
        if any(e.action is Action.STEP and self._is_in_window(e.point) for e in events):
            yield from switch_doubts(self._sight)
        yield from self._alias_doubts()
        for each in self._coverage.assumptions(Gap.UNSEEN_CALL, Gap.DEPTH_LIMIT):
            if self._is_in_window(each.point) and self._concerns_weights(each):
                yield f"{code_of(each.point)} is out of sight, and may write to the weights"

    def _assumption_doubts(self) -> Doubts:
        for each in self._coverage.assumptions(*_UNSEEN):
            yield _UNSEEN[each.gap].format(code_of(each.point))
        for each in self._coverage.assumptions(Gap.UNSEEN_CALL, Gap.SIZE_LIMIT):
            if self._concerns_weights(each):
                yield f"{code_of(each.point)} is out of sight, and can reach the parameters"
            elif self._is_in_window(each.point) and self._may_call_back(each):
                yield f"{code_of(each.point)} is out of sight, and may read the weights"

        if self._window:
            yield from self._alias_doubts()
        for each in self._coverage.assumptions(Gap.ITERATOR):
            if self._is_in_window(each.point):
                yield f"{code_of(each.point)} may now get another item"

    def _alias_doubts(self) -> Doubts:
        for each in self._coverage.assumptions(Gap.NUMPY_ALIAS, Gap.MAYBE_WRITE):
            is_kept = each.gap is Gap.NUMPY_ALIAS or self._is_in_window(each.point)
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

    def _is_in_window(self, point: ProgramPoint) -> bool:
        return any(node in self._window for _, node in point.stack())

    def _points(self) -> Iterator[ProgramPoint]:
        for pair in self._coverage.pairs:
            yield from (event.point for event in pair.after.machine.autograd.events)

    @cached_property
    def _central(self) -> set[ast.AST]:
        """The functions that lead to a part of an update, and the edited one."""
        frames = {frame for point in self._points() for frame, _ in point.stack()}
        return {self._edited, *(frame.definition or frame.source.tree for frame in frames)}

    def _called_from_window(self) -> set[ast.AST]:
        found, callers = set[ast.AST](), set(self._window)
        calls = [
            each for pair in self._coverage.pairs for each in pair.after.machine.log.calls.items()
        ]
        while new := {function for function, nodes in calls if nodes & callers} - found:
            found |= new
            callers = {node for function in new for node in ast.walk(function)}
        return found

    @cached_property
    def _reordered(self) -> set[ast.AST]:
        return self._window | {n for each in self._called_from_window() for n in ast.walk(each)}

    @cached_property
    def _handles(self) -> set[str]:
        """The names that have held a graph, a parameter, or something that holds one."""
        verdicts: dict[int, bool] = {}
        for value in (each for seen in self._coverage.values.values() for each in seen):
            if id(value) not in verdicts:
                verdicts[id(value)] = _is_trained(value)
        return {
            last_name(node)
            for node, seen in self._coverage.values.items()
            if isinstance(node, (ast.Name, ast.Attribute))
            if any(verdicts[id(each)] for each in seen)
        } - {"self"} | self._deep_handles

    @cached_property
    def _deep_handles(self) -> set[str]:
        """Deep in a model, a part that is brought in may lose its gradient to a cut."""
        if self._change.kind is EditKind.MOVE:
            return set()
        objects = {
            v for seen in self._coverage.values.values() for v in seen if isinstance(v, Instance)
        }
        return {
            name
            for each in objects
            if each.cls.scope is not None
            for name, part in each.attributes.items()
            if not isinstance(part, Unknown) and holds_parameters(part)
        }

    def _matters(self, source: Source, scope: Scope, piece: ast.AST) -> bool:
        """Whether the code could change a gradient, or see a change of one."""
        if isinstance(piece, (ast.Raise, ast.Assert)):
            return False
        is_near = scope in self._central or piece in self._reordered
        for node in spelt_in(piece):
            name = last_name(node)
            if self._is_training(source, node):
                return True
            if name in (
                self._handles if is_near else self._deep_handles
            ) and not _is_only_looked_at(source, node):
                return True
            is_own_call = called_as(source, node) and not imported_name(source, node)
            if piece in self._reordered and is_own_call and name not in vars(builtins):
                return True
        return False

    @cached_property
    def _definitions(self) -> dict[str, list[Mention]]:
        found: dict[str, list[Mention]] = {}
        for source in set(self._coverage.scopes.values()):
            for node in ast.walk(source.tree):
                if isinstance(node, FunctionNode):
                    found.setdefault(node.name, []).append((source, node))
        return found

    def _is_training(self, source: Source, node: ast.Name | ast.Attribute) -> bool:
        """Whether it names a part of an update, or a function that may lead to one."""
        name, call = last_name(node), called_as(source, node)
        if isinstance(node, ast.Name) and not call and name in ("step", "grad"):
            return False
        if name == "step" and call and call.args:  # an environment's, unless it names an optimizer
            return any(last_name(each) in self._handles for each in spelt_in(call))
        if name in _TRAINING or (name == "requires_grad" and isinstance(node.ctx, ast.Store)):
            return True
        if name not in self._trains:
            self._trains[name] = False
            self._trains[name] = name not in _ONLY_LOOKS and any(
                self._is_training(home, each)
                for home, function in self._definitions.get(name, ())
                for each in spelt_in(function)
            )
        return self._trains[name]

    def _unrun_doubts(self, matters: Callable[[Source, Scope, ast.AST], bool]) -> Doubts:
        for scope, source in [*self._coverage.scopes.items(), *self._uncalled()]:
            body: Iterable[ast.AST] = [scope.body] if isinstance(scope, ast.Lambda) else scope.body
            for piece in self._coverage.unrun(body):
                if matters(source, scope, piece):
                    yield f"{code_at(source, piece)} was not run, and may touch the gradients"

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

    def _backward_doubts(self) -> Doubts:
        """A custom Function's `backward` is a hook, unless it only computes."""
        for scope, source in self._coverage.scopes.items():
            owner = class_around(source, scope) if getattr(scope, "name", "") == "forward" else None
            for method in owner.body if owner else ():
                if isinstance(method, FunctionNode) and method.name == "backward":
                    for node in (
                        filter(_has_effect, ast.walk(method)) if method.decorator_list else ()
                    ):
                        yield f"{code_at(source, node)} has an effect during the backward pass"

    def _outside_doubts(self) -> Doubts:
        sight = self._sight
        for source, node in sight.unrun_mentions((*_GRADIENT_HOOKS, "grad")):
            is_read = isinstance(node, ast.Attribute) and not imported_name(source, node)
            if is_read:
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
        return spec.random or spec.returns == "written" if spec else last_name(node) != "len"
    is_stored = isinstance(getattr(node, "ctx", None), ast.Store)
    return isinstance(node, (ast.Global, ast.Nonlocal)) or (
        is_stored and isinstance(node, ast.Attribute)
    )


def _is_trained(value: Value) -> bool:
    return any(
        isinstance(each, Tensor) and (each.storage.role is Role.PARAMETER or each.node is not None)
        for each in reachable([value])
    )


def _is_only_looked_at(source: Source, node: ast.expr) -> bool:
    parent = source.parents[node]
    is_printed = isinstance(parent, ast.FormattedValue) or last_name(parent) in ("float", "len")
    return is_printed or getattr(parent, "attr", "") in _ONLY_LOOKS
