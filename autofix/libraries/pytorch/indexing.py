"""Indexing, iterating and operators on tensors."""

from __future__ import annotations

from autofix.domain import strides
from autofix.domain.storage import ViewStep
from autofix.domain.strides import Axes
from autofix.domain.tensors import UNSEEN_DTYPE, Tensor, Unknown, axes_of, fresh
from autofix.domain.trace import Holder
from autofix.domain.values import (
    Arguments,
    Const,
    Kind,
    NonTensor,
    Seq,
    Slice,
    Value,
    constant,
    likely,
)
from autofix.interpreter.containers import indexes_scalar
from autofix.interpreter.machine import Machine
from autofix.libraries.pytorch import lineage, ops, views
from autofix.libraries.pytorch.saving import record
from autofix.libraries.pytorch.unseen import item_label, member
from autofix.libraries.pytorch.writes import copy_into
from autofix.libraries.tables import Spec
from autofix.model.hazards import WriteKind

_ROWS = hash("rows")
_GATHER = Spec("indexing", saves={"input": ("indices",)})
_OPERATORS = {
    "truediv": "div",
    "floordiv": "floor_divide",
    "mod": "remainder",
    "and": "bitwise_and",
    "or": "bitwise_or",
    "xor": "bitwise_xor",
    "invert": "bitwise_not",
    "lshift": "bitwise_left_shift",
    "rshift": "bitwise_right_shift",
}


def _indices(key: Value) -> list[Value]:
    return key.items if isinstance(key, Seq) and key.kind == "tuple" else [key]


def _is_basic(key: Value) -> bool:
    """Whether indexing with the key gives a view. An index that may be a mask is taken to copy."""
    return all(
        isinstance(index, (Const, Slice))
        or (isinstance(index, NonTensor) and index.kind is Kind.NUMBER)
        or (isinstance(index, Tensor) and _is_scalar_integer(index))
        for index in _indices(key)
    )


def _is_scalar_integer(index: Tensor) -> bool:
    """Whether an index is one integer. A default dtype counts, or the tensor could be no index."""
    return (index.rank, index.dtype) == (0, "int") or (
        index.axes == () and index.dtype in ("int", None)
    )


def _indexed(axes: Axes, indices: list[Value]) -> Axes | None:
    """The axes after indexing.

    Each end is done from the middle, so outer positions stay the same.
    """
    if len(indices) == 1 and constant(indices[0], 0) not in (None, ...):  # by far the commonest
        return _picked(axes, 0, indices[0])
    at = next((n for n, index in enumerate(indices) if constant(index) is ...), len(indices))
    result: Axes | None = axes
    for side, is_tail in ((indices[:at], False), (indices[:at:-1], True)):
        passed = sum(constant(index, 0) is not None for index in side)
        for index in reversed(side):
            is_new = constant(index, 0) is None
            passed -= not is_new
            dim = -1 - passed if is_tail else passed
            if result is None:
                return None
            result = strides.unsqueezed(result, dim) if is_new else _picked(result, dim, index)
    return result


def _picked(axes: Axes, dim: int, index: Value) -> Axes | None:
    if isinstance(index, Slice):
        start, stop, step = [constant(bound, "") for bound in index.bounds]
        if start is None and stop is None and step is None:
            return axes
        return strides.narrowed(axes, dim, has_step=step not in (None, 1))
    is_number = not isinstance(index, Const) or type(index.value) is int
    return strides.replaced(axes, dim) if is_number else None


def _view(m: Machine, tensor: Tensor, key: Value) -> Tensor:
    row, indices = likely(key), _indices(key)
    step = ViewStep(_ROWS, row) if type(row) is int and row >= 0 else ViewStep(key.term())
    view = m.autograd.view(tensor, step)
    is_sliced = any(constant(index, 0) not in (None, ...) for index in indices[1:])
    layout = views.sliced(tensor.layout) if is_sliced else tensor.layout
    views.settle(view, _indexed(axes_of(tensor), indices), layout)
    rank = tensor.rank or (len(indices) if len(indices) > 2 else None)
    if rank is not None:
        dropped = sum(
            isinstance(i, (NonTensor, Tensor)) or type(constant(i)) is int for i in indices
        )
        view.rank = rank - dropped + sum(constant(index, 0) is None for index in indices)
    return view


def _is_container(tensor: Tensor, key: Value) -> bool:
    if not isinstance(tensor, Unknown):
        return False
    return isinstance(likely(key), str) or not (tensor.is_tensor or isinstance(key, (Seq, Slice)))


def item(m: Machine, tensor: Tensor, key: Value) -> Value:
    if tensor.extent is not None and indexes_scalar(m, tensor, key):
        # As it was before torch 0.4: a number, or the same value with its graph.
        return tensor if tensor.node else m.invoke(tensor, "item")
    if isinstance(tensor, Unknown) and _is_container(tensor, key):
        return member(tensor, key)
    if isinstance(key, Seq) and (node := tensor.node) is not None:
        tensor.is_tensor |= node.is_sure
    if _is_basic(key):
        return _view(m, tensor, key)
    term = hash(("index", tensor.term(), key.term()))
    result = fresh(
        term, record(m, _GATHER, {"input": tensor, "indices": key}, term)[0], tensor.dtype
    )
    result.is_tensor = tensor.is_tensor
    lineage.follow(m, _GATHER, [tensor], result, result.node)
    return result


def set_item(m: Machine, tensor: Tensor, key: Value, value: Value) -> None:
    is_index = isinstance(key, Seq) or (isinstance(key, Tensor) and key.is_tensor)
    if isinstance(tensor, Unknown) and _is_container(tensor, key) and not is_index:
        m.assume_no_write(tensor)
        m.note_store(Holder.ITEM, tensor, value)
        tensor.items[item_label(key)] = value
    elif not (tensor.is_tensor or is_index):
        m.assume_no_write(tensor)
    elif _is_basic(key):
        copy_into(m, _view(m, tensor, key), value, WriteKind.INDEXED, None)
    else:
        copy_into(m, tensor, value, WriteKind.INDEXED, key)


def members(m: Machine, tensor: Tensor, count: int | None) -> list[Value]:
    if isinstance(tensor, Unknown) and not tensor.is_tensor:
        return [member(tensor, Const(number)) for number in range(count or 2)]
    m.fault("iterates over a tensor")
    axes = strides.replaced(axes_of(tensor), 0)
    return views.parts(
        m, tensor, "iteration", _ROWS, count or 2, axes, is_restricted=tensor.is_tensor
    ).items


def operate(m: Machine, operator: str, operands: list[Value]) -> Value:
    name = _OPERATORS.get(operator, operator)
    if name in ("mul", "add") and not isinstance(operands[0], Tensor):
        operands = operands[::-1]
    result = ops.apply(m, name, Arguments(operands, {}))
    if result is None:
        return Unknown(hash((name, *[operand.term() for operand in operands])))
    is_tensor, is_array, may_be_number, norm_point = False, False, True, None
    for operand in operands:
        if isinstance(operand, Tensor):
            is_tensor |= operand.is_tensor
            may_be_number &= operand.may_be_number
            norm_point = norm_point or operand.norm_point
        elif isinstance(operand, NonTensor):
            is_array |= operand.kind is Kind.ARRAY
    if isinstance(result, Tensor):
        result.norm_point = None if result.node else norm_point  # a mean of norms has their device
        result.may_be_number = may_be_number
        result.dtype = UNSEEN_DTYPE if is_array and result.dtype is None else result.dtype
    return result if is_tensor else ops.as_unknown(m, result)


def augment(m: Machine, operator: str, target: Tensor, operand: Value) -> Value:
    is_indexed = target.made is not None and target.made.node is getattr(m.node, "target", None)
    is_write = target.is_tensor or (is_indexed and isinstance(operand, Tensor))
    if not is_write or target.may_be_number:
        m.assume_no_write(
            target, is_likely=bool(target.node) and getattr(operand, "is_tensor", False)
        )
    is_array = isinstance(operand, NonTensor) and operand.kind is Kind.ARRAY
    if not is_write or is_array or operator == "matmul" or target.may_be_number:
        result = operate(m, operator, [target, operand])
        if isinstance(result, Tensor) and not target.may_be_number:
            result.extent = result.extent or target.extent  # a tensor would keep its shape
        return result
    kind = WriteKind.INDEXED if is_indexed else WriteKind.AUGMENTED
    name = f"{_OPERATORS.get(operator, operator)}_"
    return ops.apply(m, name, Arguments([target, operand]), is_method=True, kind=kind) or target
