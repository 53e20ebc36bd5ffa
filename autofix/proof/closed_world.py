"""Whether the runs have seen all that can touch the gradients, so that their agreement proves."""

from __future__ import annotations

import ast
import builtins
from collections.abc import Iterable, Iterator
from functools import cached_property

from autofix.analysis.locations import route
from autofix.domain.assumptions import Assumption, Gap
from autofix.domain.autograd import Action
from autofix.domain.reach import reachable
from autofix.domain.storage import Role, Storage, possible_aliases
from autofix.domain.tensors import Tensor
from autofix.domain.values import Function, ProgramPoint, Value, likely
from autofix.index.mentions import Mention, imported_name, last_name
from autofix.index.scopes import Scope, own_nodes, parameters, scope_of
from autofix.proof.changes import Difference, EditKind
from autofix.proof.coverage import Branching
from autofix.proof.doubts import Doubts, code_at, code_of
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
    def __init__(self, sight: Sight, change: Difference) -> None:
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
        yield from self._unrun_doubts()
        yield from self._switch_doubts()
        yield from self._zeroing_doubts()
        yield from self._outside_doubts()

    def _assumption_doubts(self) -> Doubts:
        for each in self._coverage.assumptions(*_UNSEEN):
            yield _UNSEEN[each.gap].format(code_of(each.point))
        for each in self._coverage.assumptions(Gap.UNSEEN_CALL, Gap.SIZE_LIMIT):
            if self._concerns_weights(each):
                yield f"{code_of(each.point)} is out of sight, and can reach the parameters"
            elif self._is_in_window(each.point) and self._may_call_back(each):
                yield f"{code_of(each.point)} is out of sight, and may read the weights"

        for each in (
            self._coverage.assumptions(Gap.NUMPY_ALIAS, Gap.MAYBE_WRITE) if self._window else ()
        ):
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

    @cached_property
    def _window(self) -> set[ast.AST]:
        """The code that a move reorders."""
        is_move = self._change.kind is EditKind.MOVE
        return {node for each in self._change.new for node in ast.walk(each)} if is_move else set()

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
        } - {"self"}

    def _matters(self, source: Source, scope: Scope, piece: ast.AST) -> bool:
        """Whether the code could change a gradient, or see a change of one."""
        if isinstance(piece, (ast.Raise, ast.Assert)):
            return False
        is_near = scope in self._central or piece in self._reordered
        for node in spelt_in(piece):
            name = last_name(node)
            if self._is_training(source, node):
                return True
            if is_near and name in self._handles and not _is_only_looked_at(source, node):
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

    def _unrun_doubts(self) -> Doubts:
        for scope, source in [*self._coverage.scopes.items(), *self._uncalled()]:
            body: Iterable[ast.AST] = [scope.body] if isinstance(scope, ast.Lambda) else scope.body
            for piece in self._coverage.unrun(body):
                if self._matters(source, scope, piece):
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

    def _switch_doubts(self) -> Doubts:
        """A counter can change the training with no `if`, later than the runs go."""
        autograds = [pair.after.machine.autograd for pair in self._coverage.pairs]
        built = [each for autograd in autograds for each in autograd.optimizers.items()]
        stepped = {route(made) for optimizer, made in built if optimizer.has_stepped}
        for _, made in built:
            if route(made) not in stepped:
                yield f"no run saw {code_of(made)} take a step"
        for source, node in self._sight.mentions("requires_grad", "requires_grad_"):
            user = source.parents.get(node)
            given = getattr(user, "args", ()) if isinstance(user, ast.Call) else ()
            given = (
                [user.value] if isinstance(user, ast.Assign) and node is not user.value else given
            )
            is_computed = any(isinstance(n, ast.Compare) for each in given for n in ast.walk(each))
            if is_computed and any(self._is_counted(each) for each in given):
                yield f"{code_at(source, user or node)} may freeze or free parameters later on"

    def _is_counted(self, test: ast.expr) -> bool:
        seen = (value for node in ast.walk(test) for value in self._coverage.values.get(node, ()))
        return any(type(likely(each)) in (int, float) for each in seen)

    def _zeroing_doubts(self) -> Doubts:
        """A run takes a test the same way each time, and would miss gradients that pile up."""
        events = [e for pair in self._coverage.pairs for e in pair.after.machine.autograd.events]
        passes = [set(_guards(e.point)) for e in events if e.action is Action.BACKWARD]
        for event in events:
            guards = set(_guards(event.point)) if event.action is Action.ZERO else set()
            varying = {each for each in guards if _varies(each[0])}
            if varying and not any(varying <= each for each in passes):
                yield f"{code_of(event.point)} runs only sometimes, so gradients may pile up"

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


def _is_trained(value: Value) -> bool:
    return any(
        isinstance(each, Tensor) and (each.storage.role is Role.PARAMETER or each.node is not None)
        for each in reachable([value])
    )


def _is_only_looked_at(source: Source, node: ast.expr) -> bool:
    parent = source.parents[node]
    is_printed = isinstance(parent, ast.FormattedValue) or last_name(parent) in ("float", "len")
    return is_printed or getattr(parent, "attr", "") in _ONLY_LOOKS


def _guards(point: ProgramPoint) -> Iterator[tuple[ast.expr, bool | None]]:
    """The tests that decide whether the point is reached, each with the arm that it lies in."""
    for frame, node in point.user_stack():
        source, inner = frame.source, None
        for outer in source.ancestors(node):
            if isinstance(outer, Branching) and inner is not outer.test:
                body = outer.body if isinstance(outer.body, list) else [outer.body]
                yield outer.test, inner in body
            if isinstance(outer, Scope):
                break
            if isinstance(outer, ast.stmt):
                siblings = source.block(outer)
                for earlier in siblings[: siblings.index(outer)]:
                    yield from ((each.test, None) for each in _jumps_in(earlier))
            inner = outer


def _jumps_in(statement: ast.stmt) -> Iterator[ast.If]:
    """The `if`s in it that skip what follows it, and come back."""
    if isinstance(statement, ast.If) and any(
        isinstance(each, (ast.Continue, ast.Return)) for each in ast.walk(statement)
    ):
        yield statement


def _varies(test: ast.expr) -> bool:
    """Any test may, but `x is None` holds for a whole run."""
    inner = test.operand if isinstance(test, ast.UnaryOp) else test
    is_identity = isinstance(inner, ast.Compare) and isinstance(inner.ops[0], (ast.Is, ast.IsNot))
    return not is_identity and last_name(getattr(test, "left", test)) != "__name__"
