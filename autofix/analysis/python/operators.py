"""Arithmetic on everything but tensors."""

from __future__ import annotations

import ast
import operator
from collections.abc import Callable
from typing import Any

from autofix.analysis.autograd.tensors import Tensor
from autofix.analysis.machine import Machine
from autofix.analysis.python.classes import member_of
from autofix.analysis.python.containers import extend
from autofix.analysis.values import (
    EXACT_ROUNDS,
    NO_HINT,
    Const,
    Dict,
    Instance,
    Kind,
    Plain,
    Seq,
    Value,
    likely,
)

NAMES: dict[type[ast.operator], str] = {
    ast.Add: "add",
    ast.Sub: "sub",
    ast.Mult: "mul",
    ast.Div: "truediv",
    ast.FloorDiv: "floordiv",
    ast.Mod: "mod",
    ast.Pow: "pow",
    ast.MatMult: "matmul",
    ast.BitAnd: "and",
    ast.BitOr: "or",
    ast.BitXor: "xor",
    ast.LShift: "lshift",
    ast.RShift: "rshift",
}
_LARGEST_FOLDED = 1 << 40


def operate(m: Machine, name: str, left: Value, right: Value) -> Value:
    if isinstance(left, Seq) or isinstance(right, Seq):
        return _on_sequences(m, name, left, right)
    if isinstance(left, Instance) and member_of(m, left.cls, f"__{name}__"):
        return m.invoke(left, f"__{name}__", right)
    if isinstance(left, Dict) and isinstance(right, Dict):
        return Dict({**left.entries, **right.entries})
    is_text = isinstance(left, Const) and isinstance(left.value, str)
    if not is_text and (isinstance(left, Tensor) or isinstance(right, Tensor)):
        return m.library.operate(m, name, [left, right])
    folded = _fold(name, likely(left, NO_HINT), likely(right, NO_HINT))
    if folded is not NO_HINT and isinstance(left, Const) and isinstance(right, Const):
        return Const(folded)
    kinds = {_kind(left), _kind(right)}
    kind = (
        Kind.ARRAY if Kind.ARRAY in kinds else Kind.NUMBER if Kind.NUMBER in kinds else Kind.OTHER
    )
    return Plain(hash((name, left.term(), right.term())), kind, folded)


def augment(m: Machine, name: str, target: Value, operand: Value) -> Value:
    if isinstance(target, Seq) and target.kind != "tuple" and name in ("add", "or"):
        extend(m, target, operand)
        return target
    if isinstance(target, Tensor) and not isinstance(operand, Seq):
        return m.library.augment(m, name, target, operand)
    return operate(m, name, target, operand)


def _kind(value: Value) -> Kind:
    if isinstance(value, Const):
        return Kind.NUMBER if isinstance(value.value, (int, float)) else Kind.OTHER
    return value.kind if isinstance(value, Plain) else Kind.OTHER


def _fold(name: str, left: Any, right: Any) -> Any:
    if left is NO_HINT or right is NO_HINT:
        return NO_HINT
    numbers = [side for side in (left, right) if isinstance(side, (int, float))]
    grows_fast = name in ("pow", "lshift") or len(numbers) == 1
    if any(abs(number) > (64 if grows_fast else _LARGEST_FOLDED) for number in numbers):
        return NO_HINT
    function: Callable[[Any, Any], Any] = getattr(operator, f"__{name}__")
    try:
        return function(left, right)
    except (ArithmeticError, TypeError, ValueError, MemoryError):
        return NO_HINT


def _on_sequences(m: Machine, name: str, left: Value, right: Value) -> Value:
    sequence, other = (left, right) if isinstance(left, Seq) else (right, left)
    assert isinstance(sequence, Seq)
    if name == "mul":
        count = likely(other)
        is_short = isinstance(count, int) and count <= EXACT_ROUNDS
        exact = is_short and isinstance(other, Const) and sequence.exact
        return Seq(sequence.items * (count if is_short else 2), sequence.kind, exact=exact)
    if name in ("add", "or"):
        first, second = m.collect(left), m.collect(right)
        return Seq(first.items + second.items, sequence.kind, exact=first.exact and second.exact)
    return Plain(hash((name, left.term(), right.term())))
