"""Whether the source of one function shows two tensors to have the same dtype, on every branch.

Each value gets a label, and values with one label have one dtype. A convolution refuses an input
of another dtype than its weights', so that input and the result both get the weights' label.
"""

from __future__ import annotations

import ast
from collections.abc import Hashable, Iterable
from enum import Enum, auto

from autofix.domain.values import Instance
from autofix.index.bindings import bindings
from autofix.index.mentions import imported_name, last_name
from autofix.index.scopes import captured_names, local_names, scope_of
from autofix.libraries import op_traits
from autofix.proof.callees import Callees
from autofix.proof.stores import assignments
from autofix.syntax.source import Source

_Names = dict[str, Hashable]
_WEIGHTS = "weights"
_OP_PACKAGES = ("torch", "torch.nn.functional")


class _Layer(Enum):
    KEEPS = auto()
    """The result has the input's dtype."""
    HAS_WEIGHTS = auto()


def have_one_dtype(
    callees: Callees, source: Source, first: ast.expr, second: ast.expr, *, under_autocast: bool
) -> bool:
    """For two operands of one operation. The program must give all its weights one dtype."""
    scope = scope_of(source, first)
    if isinstance(scope, ast.Lambda):
        return False
    labels = _Labels(callees, source, first, second, under_autocast)
    labels.block(scope.body)
    return labels.are_equal


class _Labels:
    def __init__(
        self, callees: Callees, source: Source, first: ast.expr, second: ast.expr, autocast: bool
    ) -> None:
        self._callees, self._source, self._pair = callees, source, (first, second)
        self._under_autocast = autocast
        scope = scope_of(source, first)
        is_function = not isinstance(scope, ast.Module)
        self._own = (
            local_names(source, scope) - captured_names(source, scope) if is_function else ()
        )
        self._names: _Names = {}
        self._weights: Hashable = _WEIGHTS
        self.are_equal = False

    def block(self, statements: Iterable[ast.stmt]) -> None:
        for statement in statements:
            self._statement(statement)

    def _statement(self, node: ast.stmt) -> None:
        if any(isinstance(each, ast.NamedExpr) for each in ast.walk(node)):
            self._forget(node)
            return
        match node:
            case ast.Assign([ast.Name(name)], value):
                label = self._value(value)  # which may replace all the labels
                self._names[name] = label
            case ast.Return(ast.expr() as value):
                self._value(value)
            case ast.If():
                self._either(node)
            case ast.For(body=body) | ast.While(body=body) | ast.With(body=body):
                self._apart(node, body)
            case _:
                self._forget(node)

    def _either(self, node: ast.If) -> None:
        start, ends = self._names, []
        for arm in (node.body, node.orelse):
            self._names = dict(start)
            self.block(arm)
            ends.append(self._names)
        one, other = ends
        self._names = {
            name: label if label == other[name] else (node, label, other[name])
            for name, label in one.items()
            if name in other
        }

    def _apart(self, node: ast.stmt, body: list[ast.stmt]) -> None:
        """A block that may run any number of times, be left early, or turn autocast on or off."""
        self._forget(node)
        names, weights = dict(self._names), self._weights
        self._weights = object() if self._under_autocast else weights
        self.block(body)
        self._names, self._weights = names, weights

    def _forget(self, node: ast.stmt) -> None:
        for each in ast.walk(node):
            if isinstance(each, ast.Name) and not isinstance(each.ctx, ast.Load):
                self._names.pop(each.id, None)

    def _value(self, node: ast.expr) -> Hashable:
        match node:
            case ast.Name(name) if name in self._own:
                return self._names.setdefault(name, object())
            case ast.BinOp(left, ast.Add() | ast.Sub() | ast.Mult() | ast.Div(), right):
                labels = [self._value(each) for each in (left, right)]
                # The second operand may have shown more about the first.
                labels[0] = self._value(left) if isinstance(left, ast.Name) else labels[0]
                self.are_equal |= (left, right) == self._pair and labels[0] == labels[1]
                if labels[0] == labels[1] or isinstance(right, ast.Constant):
                    return labels[0]
            case ast.Call() if not any(
                each.arg in ("dtype", "out", None) for each in node.keywords
            ):
                return self._call(node)
        return object()

    def _call(self, call: ast.Call) -> Hashable:
        package, _, name = (imported_name(self._source, call.func) or "").rpartition(".")
        operands, is_op = list(call.args), package in _OP_PACKAGES
        if isinstance(method := call.func, ast.Attribute) and not package:
            is_op, name = self._callees.sight.is_always_tensor(method.value), method.attr
            operands[:0] = [method.value] * is_op
        if not operands:
            return object()
        if is_op and name in op_traits.OPS_OF_ONE_DTYPE and not self._under_autocast:
            first, *others = map(self._value, operands[:2])
            return self._unify(first, others[0]) if others else object()
        layer = (_Layer.KEEPS if self._keeps(name) else None) if is_op else self._layer(call)
        given = self._value(operands[0])
        if layer is _Layer.HAS_WEIGHTS:
            return self._weights if self._under_autocast else self._unify(given, self._weights)
        return given if layer is _Layer.KEEPS else object()

    def _keeps(self, name: str) -> bool:
        kept_otherwise = () if self._under_autocast else op_traits.KEEPS_DTYPE_WITHOUT_AUTOCAST
        return name in op_traits.KEEPS_DTYPE or name in kept_otherwise

    def _unify(self, one: Hashable, other: Hashable) -> Hashable:
        old, new = (other, one) if one == self._weights else (one, other)
        self._names = {name: new if each == old else each for name, each in self._names.items()}
        return new

    def _layer(self, call: ast.Call) -> _Layer | None:
        """What the callee is, whichever assignment has made it."""
        callees = self._callees
        seen = callees.sight.coverage.callees.get(call, ())
        if not seen or any(not isinstance(e, Instance) or callees.is_watched(e) for e in seen):
            return None
        if last_name(getattr(call.func, "value", call)) != "self" or callees.surgery is not None:
            return None
        found = assignments(callees.sight, self._source, call.func)
        kinds = {self._built(home, value) for home, _, value in found}
        return kinds.pop() if len(kinds) == 1 else None

    def _built(self, source: Source, value: ast.expr | None) -> _Layer | None:
        if not isinstance(value, ast.Call) or any(k.arg in ("dtype", None) for k in value.keywords):
            return None
        package, _, name = (imported_name(source, value.func) or "").rpartition(".")
        if package != "torch.nn":
            return self._built(source, _result_of(source, value.func))
        if name == "Sequential":
            kinds = {self._built(source, each) for each in value.args}
            if None in kinds:
                return None
            return _Layer.HAS_WEIGHTS if _Layer.HAS_WEIGHTS in kinds else _Layer.KEEPS
        if name in op_traits.LAYERS_OF_ONE_DTYPE:
            return _Layer.HAS_WEIGHTS
        return _Layer.KEEPS if self._keeps(name) else None


def _result_of(source: Source, callee: ast.expr) -> ast.expr | None:
    """Of a function such as `conv3x3`, which only returns a call of torch's."""
    name = getattr(callee, "id", "")
    if name in local_names(source, scope_of(source, callee)):
        return None
    match bindings(source).by_name.get(name):
        case [ast.FunctionDef(body=[*above, ast.Return(ast.Call() as made)], decorator_list=[])]:
            is_plain = all(isinstance(each, ast.Expr) for each in above)
            return made if is_plain and imported_name(source, made.func) else None
    return None
