"""The axes of the results that have memory of their own."""

from __future__ import annotations

from collections.abc import Sequence

from autofix import limits
from autofix.domain import strides
from autofix.domain.strides import Axes, Axis
from autofix.domain.tensors import Layout, Tensor, lay_out_like
from autofix.domain.values import Arguments, Const, NonTensor, Seq, Value, constant
from autofix.libraries.op_traits import KEEPS_STRIDES

_ELEMENTWISE = KEEPS_STRIDES | {"gelu", "softplus"}
_FILLED = frozenset({"zeros", "ones", "empty", "rand", "randn"})
_INDEX_RANKS = {"arange": 1, "randperm": 1, "nonzero": 2, "argwhere": 2}


def sizes_given(values: Sequence[Value]) -> list[Value] | None:
    """The sizes in `(2, 3)` or in `((2, 3),)`."""
    if len(values) == 1 and isinstance(only := values[0], Seq):
        values = only.items if only.exact else ()
    elif len(values) == 1 and not (isinstance(values[0], Const) or _is_measured(values[0])):
        return None  # it may be a whole shape
    return [size_of(each) for each in values] or None


def _is_measured(value: Value) -> bool:
    return isinstance(value, NonTensor) and value.measure is not None


def size_of(value: Value) -> Value:
    """What is known of a number that may have been read off an axis."""
    return (isinstance(value, NonTensor) and value.measure and value.measure.size) or value


def of_op(result: Tensor, name: str, tensors: list[Tensor], arguments: Arguments) -> None:
    if name in _ELEMENTWISE and tensors:
        lay_out_like(result, tensors[0])
        if result.axes is not None and len(tensors) > 1:
            result.axes = _broadcast(result.axes, tensors[1:])
    elif name in _INDEX_RANKS:
        result.axes = strides.contiguous([None] * _INDEX_RANKS[name])
    elif name in _FILLED and not arguments.is_open and (sizes := sizes_given(arguments.positional)):
        result.axes = strides.contiguous(sizes)


def _broadcast(axes: Axes, others: list[Tensor]) -> Axes | None:
    for other in others:
        if other.axes is axes:
            continue
        if other.axes is None or len(other.axes) > len(axes):
            return None
        if not (strides.has_known_rank(axes) and strides.has_known_rank(other.axes)):
            return None
        for mine, theirs in zip(reversed(axes), reversed(other.axes), strict=False):
            if not (strides.is_single(theirs) or strides.is_same_size(mine.size, theirs.size)):
                return None
    return axes


def of_layer(result: Tensor, name: str, subject: Tensor, width: Value | None) -> None:
    axes = subject.axes
    if axes is not None and name == "Linear":
        axes = strides.replaced(axes, -1, Axis(width))
    elif name != "LayerNorm":
        return
    if axes is not None:
        is_same = axes is subject.axes and subject.layout is Layout.CONTIGUOUS
        result.axes = axes if is_same else strides.contiguous(strides.sizes_of(axes))


def of_integers(data: Value, depth: int = limits.CONTAINER_DEPTH) -> Axes | None:
    """The axes of a tensor that is made of a literal of integers, and may serve as an index."""
    if type(constant(data)) is int:
        return ()
    if not (depth and isinstance(data, Seq) and data.items):
        return None
    inner = of_integers(data.items[0], depth - 1)
    size = Const(len(data.items)) if data.exact else None
    return None if inner is None else strides.contiguous([size, *strides.sizes_of(inner)])
