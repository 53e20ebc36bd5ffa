"""The machine with Python's semantics plugged in."""

from __future__ import annotations

import ast

from autofix.domain.values import Arguments, Consumer, Namespace, Seq, Value
from autofix.interpreter import (
    calls,
    classes,
    conditions,
    containers,
    expressions,
    imports,
    loops,
    operators,
    statements,
)
from autofix.interpreter.machine import Flow, Machine


class Interpreter(Machine):
    """The machine, with each operation bound to the module that implements it."""

    def evaluate(self, node: ast.expr) -> Value:
        return expressions.evaluate(self, node)

    def execute(self, block: list[ast.stmt]) -> Flow | None:
        return statements.execute(self, block)

    def assign(self, target: ast.expr, value: Value) -> None:
        statements.assign(self, target, value)

    def call(self, callee: Value, arguments: Arguments) -> Value:
        return calls.call(self, callee, arguments)

    def call_method(self, receiver: Value, name: str, arguments: Arguments) -> Value:
        return calls.call_method(self, receiver, name, arguments)

    def attribute(self, owner: Value, name: str) -> Value:
        return classes.attribute(self, owner, name)

    def set_attribute(self, owner: Value, name: str, value: Value) -> None:
        classes.set_attribute(self, owner, name, value)

    def item(self, owner: Value, key: Value) -> Value:
        return containers.item(self, owner, key)

    def operate(self, name: str, left: Value, right: Value) -> Value:
        return operators.operate(self, name, left, right)

    def truth(self, value: Value, default: bool | None = None) -> bool:
        return conditions.truth(self, value, default)

    def collect(self, iterable: Value) -> Seq:
        return loops.collect(self, iterable)

    def each(self, iterable: Value, consume: Consumer) -> None:
        loops.each(self, iterable, consume)

    def global_value(self, space: Namespace, name: str) -> Value | None:
        return imports.global_value(self, space, name)
