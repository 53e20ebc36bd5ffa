"""The built-in functions that add, compare and convert numbers, which may be tensors."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from autofix.domain.cuts import CutKind
from autofix.domain.tensors import Tensor, fresh, join
from autofix.domain.values import (
    NO_HINT,
    Arguments,
    Const,
    Kind,
    NonTensor,
    Value,
    likely,
)
from autofix.interpreter import texts
from autofix.interpreter.classes import shown
from autofix.interpreter.machine import Machine
from autofix.interpreter.native import Handler


def _sum(m: Machine, arguments: Arguments) -> Value:
    total, node = arguments.get(1, "start") or Const(0), m.node
    items = m.collect(arguments.first())
    m.node = node
    for item in items.items:
        total = m.operate("add", total, item)
    return (
        NonTensor(total.term(), Kind.NUMBER)
        if isinstance(total, Const) and not items.exact
        else total
    )


def _extreme(pick: Callable[[list[Any]], Any]) -> Handler:
    def extreme(m: Machine, arguments: Arguments) -> Value:
        given = arguments.positional
        options = given if len(given) > 1 else m.collect(arguments.first()).items
        tensors = [each for each in options if isinstance(each, Tensor) and each.node]
        if tensors:
            # Any of them may be the one, so the result depends on them all.
            term = hash((pick.__name__, *[each.term() for each in options]))
            edges = [(each.node, hash((term, n))) for n, each in enumerate(tensors)]
            node = join(edges, m.here()) if m.autograd.grad_enabled else None
            chosen = fresh(term, node, tensors[0].dtype)
            chosen.may_be_number = len(tensors) < len(options)
            return chosen
        if any(isinstance(each, Tensor) for each in options):
            m.note_guess()
        numbers = [None if "key" in arguments.named else likely(each) for each in options]
        best = (
            pick(numbers) if options and all(type(n) in (int, float) for n in numbers) else NO_HINT
        )
        if len(given) > 1 and best is not NO_HINT and all(isinstance(v, Const) for v in given):
            return Const(best)
        return NonTensor(hash((pick.__name__, arguments.term())), Kind.NUMBER, best)

    return extreme


def _converter(convert: Callable[[Any], Any], kind: Kind) -> Handler:
    def converted(m: Machine, arguments: Arguments) -> Value:
        value = shown(m, arguments.first()) if convert is str else arguments.first()
        if convert is abs and isinstance(value, Tensor):
            return m.library.operate(m, "abs", [value])
        try:
            hint = NO_HINT if likely(value) is None else convert(likely(value))
        except (TypeError, ValueError, OverflowError):
            hint = NO_HINT
        if isinstance(value, Const) and hint is not NO_HINT and len(arguments.all()) == 1:
            return Const(hint)
        if convert is str and hint is NO_HINT:
            return texts.file_at(m, hash(("str", arguments.term())), value)
        result = NonTensor(hash((convert.__name__, arguments.term())), kind, hint)
        result.setting = None if hint is NO_HINT else getattr(value, "setting", None)
        return m.autograd.cuts.cut(CutKind.NUMBER, result, value) if convert is float else result

    return converted


HANDLERS: dict[str, Handler] = {
    "sum": _sum,
    "max": _extreme(max),
    "min": _extreme(min),
    "int": _converter(int, Kind.NUMBER),
    "float": _converter(float, Kind.NUMBER),
    "round": _converter(round, Kind.NUMBER),
    "abs": _converter(abs, Kind.NUMBER),
    "str": _converter(str, Kind.OTHER),
}
