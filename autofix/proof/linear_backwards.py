"""Whether each custom Function's `backward` is linear in its gradients, as torch's own are.

    return grad * ctx.mask        # linear
    return grad.clamp(-1, 1)      # a sum is clipped otherwise than its terms

Syntax that is not understood is taken not to be linear.
"""

from __future__ import annotations

import ast
from collections.abc import Iterator

from autofix.dataflow.classes import custom_backwards
from autofix.dataflow.effects import effects_of
from autofix.dataflow.instructions import Procedure
from autofix.dataflow.program import Program
from autofix.dataflow.side_effects import Aspect
from autofix.index.mentions import Mention
from autofix.index.scopes import own_nodes

_LINEAR_METHODS = frozenset(
    {
        *("clone", "contiguous", "expand", "flatten", "matmul", "mean", "mm", "mul", "neg"),
        *("permute", "reshape", "squeeze", "sum", "t", "transpose", "unsqueeze", "view", "view_as"),
    }
)


def nonlinear_backwards(program: Program) -> Iterator[Mention]:
    """The statements for which one call with a sum may differ from a call with each term."""
    for method in custom_backwards(program):
        reading = _Linearity(method)
        statements = [each for each in own_nodes(method.node) if isinstance(each, ast.stmt)]
        yield from ((method.source, each) for each in statements if not reading.holds_in(each))
        for effect in effects_of(program, method.instructions):
            outermost = list(effect.where.calls())[-1]
            is_local = effect.subject is Aspect.VARIABLE and effect.where.context is None
            if effect.is_write and not (is_local or reading.is_release(outermost.statement)):
                yield method.source, outermost.statement


class _Linearity:
    def __init__(self, method: Procedure) -> None:
        self._context, *gradients = [*method.parameters] or [""]
        self._dependent = set(gradients)
        """The variables that may be computed from a gradient."""
        assignments = [each for each in own_nodes(method.node) if isinstance(each, ast.Assign)]
        for _ in assignments:
            for each in assignments:
                if not self._is_constant(each.value):
                    self._dependent.update(e.id for e in each.targets if isinstance(e, ast.Name))

    def is_release(self, statement: ast.AST) -> bool:
        """Whether the statement only drops what the context holds, as `del ctx.mask` does."""
        match statement:
            case ast.Delete(targets) | ast.Assign(targets, ast.Constant(None)):
                owners = (getattr(each, "value", None) for each in targets)
                return all(getattr(each, "id", None) == self._context for each in owners)
        return False

    def holds_in(self, statement: ast.stmt) -> bool:
        match statement:
            case ast.Expr(ast.Constant()) | ast.Pass():
                return True
            case ast.If(test):
                return self._is_constant(test)
            case ast.Return(value):
                return value is None or self._is_linear(value)
            case ast.Assign(targets, value) if not self.is_release(statement):
                if all(map(self._is_constant, targets)):
                    return self._is_constant(value)
                return all(isinstance(e, ast.Name) for e in targets) and self._is_linear(value)
        return self.is_release(statement)

    def _is_constant(self, node: ast.AST) -> bool:
        names = (each.id for each in ast.walk(node) if isinstance(each, ast.Name))
        return self._dependent.isdisjoint(names)

    def _is_linear(self, node: ast.expr) -> bool:
        match node:
            case ast.Name(name):
                return name in self._dependent
            case ast.Constant(None):
                return True
            case ast.Tuple(members):
                return all(map(self._is_linear, members))
            case ast.UnaryOp(ast.USub(), operand):
                return self._is_linear(operand)
            case ast.BinOp(left, ast.Add() | ast.Sub(), right):
                return self._is_linear(left) and self._is_linear(right)
            case ast.BinOp(left, ast.Mult() | ast.MatMult(), right) if self._is_constant(left):
                return self._is_linear(right)
            case ast.BinOp(left, ast.Mult() | ast.MatMult() | ast.Div(), right):
                return self._is_linear(left) and self._is_constant(right)
            case ast.Call(ast.Attribute(owner, name), given, named) if name in _LINEAR_METHODS:
                return self._is_linear(owner) and all(map(self._is_constant, (*given, *named)))
        return False
