"""Arithmetic on everything but tensors."""

from __future__ import annotations

import ast
import operator
from collections.abc import Callable
from typing import Any

from autofix import limits
from autofix.domain.tensors import Tensor
from autofix.domain.values import (
    NO_HINT,
    Const,
    Dict,
    Instance,
    Kind,
    NonTensor,
    Seq,
    Value,
    constant,
    likely,
)
from autofix.interpreter.classes import member_of
from autofix.interpreter.containers import can_fold_text, extend
from autofix.interpreter.machine import Machine
from autofix.interpreter.texts import on_texts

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
_FUNCTIONS: dict[str, Callable[[Any, Any], Any]] = {
    name: getattr(operator, f"__{name}__") for name in NAMES.values()
}
_NUMBER = (int, float)


def operate(m: Machine, name: str, left: Value, right: Value) -> Value:
    if type(left) is Instance and member_of(m, left.cls, f"__{name}__"):
        return m.invoke(left, f"__{name}__", right)
    if type(left) is Seq or type(right) is Seq:
        return _on_sequences(m, name, left, right)
    if isinstance(left, Tensor):
        return m.library.operate(m, name, [left, right])
    if type(left) is Dict and type(right) is Dict:
        return Dict({**left.entries, **right.entries})
    if isinstance(right, Tensor) and not (isinstance(left, Const) and isinstance(left.value, str)):
        return m.library.operate(m, name, [left, right])
    folded = _fold(name, likely(left, NO_HINT), likely(right, NO_HINT))
    if folded is not NO_HINT and isinstance(left, Const) and isinstance(right, Const):
        return Const(folded)
    kind, other = _kind(left), _kind(right)
    if other is not kind and (other is Kind.ARRAY or kind is Kind.OTHER):
        kind = other
    identity = hash((name, left.term(), right.term()))
    if kind is Kind.OTHER and (text := on_texts(m, name, left, right, identity)):
        return text
    result = NonTensor(identity, kind, folded)
    is_zero = name == "mul" and 0 in (constant(left), constant(right))
    return result if is_zero else m.autograd.cuts.carry(result, left, right)


def augment(m: Machine, name: str, target: Value, operand: Value) -> Value:
    if isinstance(target, Seq) and target.kind != "tuple" and name in ("add", "or"):
        extend(m, target, operand)
        return target
    if isinstance(target, Tensor) and not isinstance(operand, Seq):
        return m.library.augment(m, name, target, operand)
    if type(target) is Instance and member_of(m, target.cls, f"__i{name}__"):
        return m.invoke(target, f"__i{name}__", operand)
    return operate(m, name, target, operand)


def _kind(value: Value) -> Kind:
    if isinstance(value, Const):
        return Kind.NUMBER if isinstance(value.value, _NUMBER) else Kind.OTHER
    return value.kind if isinstance(value, NonTensor) else Kind.OTHER


def _fold(name: str, left: Any, right: Any) -> Any:
    if left is NO_HINT or right is NO_HINT:
        return NO_HINT
    is_left_number, is_right_number = isinstance(left, _NUMBER), isinstance(right, _NUMBER)
    grows_fast = name in ("pow", "lshift") or is_left_number != is_right_number
    limit = limits.FOLDED_POWER if grows_fast else limits.FOLDED_NUMBER
    if (is_left_number and abs(left) > limit) or (is_right_number and abs(right) > limit):
        return NO_HINT
    if isinstance(left, (str, bytes)) and not can_fold_text(left, right, is_format=name == "mod"):
        return NO_HINT
    if isinstance(right, (str, bytes)) and not can_fold_text(right):
        return NO_HINT
    try:
        return _FUNCTIONS[name](left, right)
    except (ArithmeticError, TypeError, ValueError, MemoryError):
        return NO_HINT


def _on_sequences(m: Machine, name: str, left: Value, right: Value) -> Value:
    sequence, other = (left, right) if isinstance(left, Seq) else (right, left)
    assert isinstance(sequence, Seq)
    if name == "mul":
        count = likely(other)
        is_short = isinstance(count, int) and count <= limits.EXACT_ITERATIONS
        exact = is_short and isinstance(other, Const) and sequence.exact
        return joined(m, sequence.items * (count if is_short else 2), sequence.kind, exact)
    if name in ("add", "or"):
        first, second = m.collect(left), m.collect(right)
        return joined(m, first.items + second.items, sequence.kind, first.exact and second.exact)
    identity = hash((name, left.term(), right.term()))
    return on_texts(m, name, left, right, identity) or NonTensor(identity)


def joined(m: Machine, items: list[Value], kind: str, is_exact: bool) -> Seq:
    most = limits.JOINED_LENGTH
    if len(items) > most:
        m.note_guess()
    return Seq(items[:most], kind, exact=is_exact and len(items) <= most)
