"""Which code could change a gradient, or see a change of one, and so has to have been run."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator
from functools import cached_property

from autofix.domain.reach import reachable
from autofix.domain.storage import Role
from autofix.domain.tensors import Tensor, Unknown
from autofix.domain.values import Instance, ProgramPoint, Value
from autofix.index.mentions import Mention, last_name
from autofix.index.scopes import Scope, scope_of
from autofix.libraries import op_traits
from autofix.proof.changes import Difference, EditKind
from autofix.proof.late_changes import holds_parameters
from autofix.proof.sight import Sight, called_as
from autofix.syntax.source import FunctionNode, Source

GRADIENT_HOOKS = (
    *op_traits.TENSOR_HOOKS,
    *("register_backward_hook", "register_full_backward_hook", "register_full_backward_pre_hook"),
    *("register_step_pre_hook", "register_step_post_hook"),
)
_TRAINING = frozenset(
    {"backward", "manual_backward", "grad", "_grad", "zero_grad", "step", "add_param_group"}
    | {"clip_grad_norm_", "clip_grad_norm", "clip_grad_value_", "requires_grad_", "optim"}
    | {"param_groups", *GRADIENT_HOOKS}
)
_ONLY_LOOKS = frozenset({"item", "shape", "size", "dim", "tolist", "eval", "train", "device"})


def _spelt_in(node: ast.AST) -> Iterator[ast.Name | ast.Attribute]:
    return (each for each in ast.walk(node) if isinstance(each, (ast.Name, ast.Attribute)))


class Relevance:
    def __init__(self, sight: Sight, change: Difference, window: Iterable[ast.AST]) -> None:
        """`window` holds the statements whose order matters to the edit."""
        self.window = {node for each in window for node in ast.walk(each)}
        self._change, self._coverage = change, sight.coverage
        self._edited = scope_of(change.after, change.new[0])
        self._trains: dict[str, bool] = {}

    def is_in_window(self, point: ProgramPoint) -> bool:
        return any(node in self.window for _, node in point.stack())

    def _points(self) -> Iterator[ProgramPoint]:
        for pair in self._coverage.pairs:
            yield from (event.point for event in pair.after.machine.autograd.events)

    @cached_property
    def _central(self) -> set[ast.AST]:
        """The functions that lead to a part of an update, and the edited one."""
        frames = {frame for point in self._points() for frame, _ in point.stack()}
        return {self._edited, *(frame.definition or frame.source.tree for frame in frames)}

    def _called_from_window(self) -> set[ast.AST]:
        found, callers = set[ast.AST](), set(self.window)
        calls = [
            each for pair in self._coverage.pairs for each in pair.after.machine.log.calls.items()
        ]
        while new := {function for function, nodes in calls if nodes & callers} - found:
            found |= new
            callers = {node for function in new for node in ast.walk(function)}
        return found

    @cached_property
    def _reordered(self) -> set[ast.AST]:
        return self.window | {n for each in self._called_from_window() for n in ast.walk(each)}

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

    def matters(self, source: Source, scope: Scope, piece: ast.AST) -> bool:
        """Whether the code could change a gradient, or see a change of one."""
        if isinstance(piece, (ast.Raise, ast.Assert, ast.Pass)):
            return False
        if piece in self._reordered:
            return True
        is_near = scope in self._central
        handles = self._handles if is_near else self._deep_handles
        for node in _spelt_in(piece):
            name = last_name(node)
            if self._is_training(source, node):
                return True
            if name in handles and not _is_only_looked_at(source, node):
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
            return any(last_name(each) in self._handles for each in _spelt_in(call))
        if name in _TRAINING or (name == "requires_grad" and isinstance(node.ctx, ast.Store)):
            return True
        if name not in self._trains:
            self._trains[name] = False
            self._trains[name] = name not in _ONLY_LOOKS and any(
                self._is_training(home, each)
                for home, function in self._definitions.get(name, ())
                for each in _spelt_in(function)
            )
        return self._trains[name]

    def matters_in_window(self, source: Source, scope: Scope, piece: ast.AST) -> bool:
        return piece in self._reordered and self.matters(source, scope, piece)


def _is_trained(value: Value) -> bool:
    return any(
        isinstance(each, Tensor) and (each.storage.role is Role.PARAMETER or each.node is not None)
        for each in reachable([value])
    )


def _is_only_looked_at(source: Source, node: ast.expr) -> bool:
    parent = source.parents[node]
    is_printed = isinstance(parent, ast.FormattedValue) or last_name(parent) in ("float", "len")
    return is_printed or getattr(parent, "attr", "") in _ONLY_LOOKS
