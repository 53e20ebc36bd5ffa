"""Handing on, through an operation, which cuts lie behind its operands."""

from __future__ import annotations

from collections.abc import Collection
from typing import TypeVar

from autofix.domain.cuts import CutKind
from autofix.domain.graph import Node
from autofix.domain.tensors import Tensor, Unknown
from autofix.domain.values import Const, Kind, NonTensor, Seq, Value
from autofix.interpreter.machine import Machine
from autofix.libraries.pytorch.extents import is_loss, is_setting
from autofix.libraries.tables import Spec

_Result = TypeVar("_Result", bound=Value)
_SUMS = frozenset({"add", "add_", "sub", "sub_"})
_SCALINGS = frozenset({"mul", "mul_", "div", "div_"})


def follow(
    m: Machine, spec: Spec, operands: Collection[Value], result: Tensor, node: Node | None
) -> None:
    """Hand the cuts behind the operands on to the result, whose node is `node`.

    For a write, call it while the target has its old history.
    """
    cuts = m.autograd.cuts
    inputs: list[Value] = []
    is_lost = False  # such a call raises, so the run has lost track of what the list holds
    # An unknown is only taken for a constant factor beside a tensor, or a value cut from one.
    has_factors = (
        spec.stem in _SCALINGS
        and Unknown in map(type, operands)
        and any(
            not _is_factor(each) and (isinstance(each, Tensor) or cuts.behind([each]))
            for each in operands
        )
    )
    for operand in operands:
        if type(operand) is Seq:
            inputs += operand.items
            is_lost |= "tensors" in spec.params and not (operand.items and _are_tensors(operand))
        elif not (has_factors and _is_factor(operand)):
            inputs.append(operand)
    if node is not None:
        if behind := cuts.behind(inputs):
            cuts.give(result, behind, node)
            if spec.stem in _SUMS and all(map(_is_number_or_live, inputs)):
                cuts.constant_terms.add(node)
    elif spec.dtype in ("int", "bool"):
        cuts.cut(CutKind.DISCRETE, result, *inputs)
    elif not spec.saves or (spec.stem in _SCALINGS and any(map(_is_zero, inputs))):
        return  # as with `zeros_like`, the values do not matter
    elif m.autograd.grad_enabled and (is_lost or _may_hide_graph(m, spec, inputs)):
        cuts.doubt(result)
    elif m.autograd.grad_enabled or spec.returns == "written":
        cuts.carry(result, *inputs)
    else:
        cuts.cut(CutKind.NO_GRAD, result, *inputs)


def copy_of(m: Machine, result: _Result, data: Value) -> _Result:
    """Note that a tensor's constructor takes the values of its data, and no graph."""
    if isinstance(data, Seq):
        return m.autograd.cuts.cut(CutKind.LIST, result, *data.items)
    return m.autograd.cuts.cut(CutKind.COPY, result, data)


def _may_hide_graph(m: Machine, spec: Spec, inputs: list[Value]) -> bool:
    """Whether an input is an unknown that may have a graph: no batch, target or cut value."""
    return Unknown in map(type, inputs) and any(
        type(each) is Unknown
        and not (each.is_data or each.is_computed or m.autograd.cuts.behind([each]))
        for each in (inputs[:1] if is_loss(spec.stem) else inputs)
    )


def _are_tensors(listed: Seq) -> bool:
    return all(isinstance(each, Tensor) for each in listed.items)


def _is_factor(value: Value) -> bool:
    """Whether the value is a factor from the settings, which hides no graph."""
    return type(value) is Unknown and not value.is_computed and is_setting(value)


def _is_zero(value: Value) -> bool:
    return type(value) is Const and value.value == 0


def _is_number_or_live(value: Value) -> bool:
    if isinstance(value, Tensor):
        return value.extent is not None or value.node is not None
    return isinstance(value, NonTensor) and value.kind is Kind.NUMBER
