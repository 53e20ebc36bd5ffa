"""einops: a pattern splits axes, permutes them and merges them, and only a merge may copy."""

from __future__ import annotations

import re
from functools import lru_cache

from autofix.domain import strides
from autofix.domain.storage import ViewStep
from autofix.domain.strides import Axes, Axis
from autofix.domain.tensors import Layout, Tensor, axes_of
from autofix.domain.values import NONE, Arguments, Value, constant
from autofix.interpreter.machine import Machine
from autofix.libraries.pytorch import ops, views
from autofix.libraries.pytorch.shapes import size_of

_Side = tuple[tuple[str, ...], ...]
"""For each axis on one side of a pattern, the names that it is made of."""

_AXIS = re.compile(r"\(([^()]*)\)|([^\s()]+)")
_OTHERS = "..."
_MERGED_OTHERS = re.compile(r"\([^()]*\.\.\.")


def rearrange(m: Machine, arguments: Arguments) -> Value:
    """Model `rearrange` and `repeat`. A result that may be a copy is taken for one."""
    subject, pattern = arguments.first(), constant(arguments.get(1, "pattern"))
    sides = _parse(pattern) if isinstance(pattern, str) else None
    if sides is None or not isinstance(subject, Tensor) or not subject.is_tensor:
        return ops.apply(m, "roll", arguments) or NONE  # a list is stacked first
    axes, is_view = _follow(axes_of(subject), *sides, arguments.named)
    result = m.autograd.view(subject, ViewStep(hash(("einops", arguments.rest().term()))))
    if not is_view:
        result = m.autograd.clone(result)
        result.axes = None if axes is None else strides.contiguous(strides.sizes_of(axes))
    else:
        before, after = ([name for axis in side for name in axis] for side in sides)
        is_moved = [name for name in after if name in before] != before
        layout = Layout.EXPANDED if len(after) > len(before) else subject.layout
        views.settle(result, axes, Layout.PERMUTED if is_moved else layout)
    result.rank = None if _OTHERS in pattern else len(sides[1])
    return result


@lru_cache(maxsize=1024)
def _parse(pattern: str) -> tuple[_Side, _Side] | None:
    if _MERGED_OTHERS.search(pattern):
        return None
    sides = [
        tuple(
            tuple(name for name in (group or single).split() if name != "1")
            for group, single in _AXIS.findall(side)
        )
        for side in pattern.split("->")
    ]
    return (sides[0], sides[1]) if len(sides) == 2 else None


def _follow(
    axes: Axes, before: _Side, after: _Side, lengths: dict[str, Value]
) -> tuple[Axes | None, bool]:
    """The result's axes, and whether it is surely a view."""
    sizes = {name: size_of(value) for name, value in lengths.items()}
    is_open = (_OTHERS,) in before
    if not is_open:
        source = strides.of_rank(axes, len(before))
    elif strides.is_contiguous(axes):
        # The axes behind the ellipsis are joined, and so behave as one.
        source = strides.contiguous([None] * len(before))
    else:
        source = None
    named: dict[str, Axis] = {}
    for names, axis in zip(before, source or [Axis(None)] * len(before), strict=True):
        parts = strides.split(axis, [sizes.get(name) for name in names])
        named.update(zip(names, [axis] if len(names) == 1 else parts, strict=True))
    result, is_view = [], True
    for names in after:
        group = tuple(named.get(name) or strides.repeated(sizes.get(name)) for name in names)
        whole = strides.merged(group)
        is_view &= whole is not None
        result.append(whole or Axis(strides.product()))
    return None if is_open else tuple(result), is_view
