"""Which results have one element, and whether they have a dimension."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cache

from autofix.domain.tensors import Extent, Tensor, Unknown
from autofix.domain.values import Arguments, Const, Kind, NonTensor, Seq, Value, constant, likely
from autofix.interpreter.machine import Machine

_SCALAR, _LIKELY_SCALAR = Extent(0), Extent(0, is_sure=False)
_REDUCTIONS = frozenset({"mean", "sum", "max", "min", "std", "var", "prod", "median", "trace"})
_ELEMENTWISE = frozenset(
    {"add", "sub", "mul", "div", "neg", "pow", "abs", "sqrt", "exp", "log", "clamp", "relu"}
    | {"log10", "log2", "log1p", "square", "sigmoid", "tanh", "softplus", "reciprocal", "rsqrt"}
)
_FILLED = frozenset({"ones", "zeros"})


@cache
def is_loss(name: str) -> bool:
    return name.endswith(("_loss", "Loss")) or "cross_entropy" in name or name == "kl_div"


def of_op(
    m: Machine, name: str, arguments: Arguments, operands: Mapping[str, Value]
) -> Extent | None:
    if name in _ELEMENTWISE:
        return _broadcast(arguments.all())
    if arguments.is_open:
        return None
    if name in _REDUCTIONS or name == "norm":
        subject = arguments.first()
        is_total = len(arguments.all()) == 1 or (
            name == "norm" and operands.keys() == {"input", "p"}
        )
        if not is_total or not isinstance(subject, Tensor):
            return None
        return _SCALAR if subject.is_tensor or subject.node else _LIKELY_SCALAR
    if name in _FILLED and list(map(constant, arguments.positional)) == [1]:
        return Extent(1, origin=m.here())
    if name == "dot":
        return _LIKELY_SCALAR  # an array's `dot` is a matrix product
    return _SCALAR if name == "dist" else of_loss(operands) if is_loss(name) else None


def of_loss(settings: Mapping[str, Value]) -> Extent | None:
    reduction = likely(settings.get("reduction") or Const("mean"))
    is_reduced = constant(settings.get("reduce") or Const(True), False) in (True, None)
    return _SCALAR if is_reduced and reduction in ("mean", "sum", "batchmean") else None


def of_data(m: Machine, data: Value) -> Extent | None:
    """The extent of a tensor that a constructor makes of this data, if it has one element."""
    if isinstance(data, Seq) and data.exact and len(data.items) == 1 and _is_number(data.items[0]):
        return Extent(1, origin=m.here())
    return data.extent if isinstance(data, Tensor) else _SCALAR if type(data) is Const else None


def _is_number(value: Value) -> bool:
    return isinstance(value, Const) or (isinstance(value, NonTensor) and value.kind is Kind.NUMBER)


def _broadcast(operands: list[Value]) -> Extent | None:
    widest, is_sure = None, True
    for operand in operands:
        if isinstance(operand, Tensor) and operand.extent is not None:
            is_sure &= operand.extent.is_sure
            widest = widest if widest and widest.rank else operand.extent
        elif is_setting(operand):
            is_sure &= _is_number(operand) or isinstance(likely(operand), (int, float))
        else:
            return None
    return widest if widest is None or is_sure else widest._replace(is_sure=False)


def is_setting(value: Value) -> bool:
    """Whether the value is a number, or may well be one."""
    if isinstance(value, Unknown):
        return not (value.is_tensor or value.is_data or value.node)
    return type(value) is Const or (isinstance(value, NonTensor) and value.kind is not Kind.ARRAY)
