"""A tensor's axes: enough of their sizes and strides to tell a view from a copy.

Strides are symbols. Two axes can be merged without a copy when the stride of the first is the span
of the second. That holds for the axes of a new matrix, so `x.reshape(-1)` is a view; it does not
after `x.t()`, so the same call copies. Each function gives None where it does not know the result.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import count, pairwise
from typing import Final, NamedTuple

from autofix.domain.values import Const, NonTensor, Value, constant


class Axis(NamedTuple):
    size: Value | None
    span: object = None
    """The axis's size times its stride."""
    stride: object = None


Axes = tuple[Axis, ...]
Sizes = Sequence[Value | None]

_ELEMENT: Final = "the stride of the innermost axis of a contiguous tensor"
_REPEATED: Final = "the stride of an expanded axis"
_ANY_NUMBER: Final = Value()
"""The size of an entry that stands for any number of axes, which are joined if it has a stride."""
ANY_CONTIGUOUS: Final[Axes] = (Axis(_ANY_NUMBER, None, _ELEMENT),)
ANY_STRIDED: Final[Axes] = (Axis(_ANY_NUMBER),)
SINGLE: Final = Axis(Const(1))
_HIGHEST_RANK = 16
_symbols = count()


def product() -> Value:
    """A new size for merged axes, which equals no other size."""
    return NonTensor(next(_symbols))


def is_same_size(one: Value | None, other: Value | None) -> bool:
    if one is None or other is None or _ANY_NUMBER in (one, other):
        return False
    return one is other or one.term() == other.term()


def is_single(axis: Axis) -> bool:
    return isinstance(axis.size, Const) and axis.size.value == 1


def _open_at(axes: Axes) -> int | None:
    for index, axis in enumerate(axes):
        if axis.size is _ANY_NUMBER:
            return index
    return None


def has_known_rank(axes: Axes) -> bool:
    return _open_at(axes) is None


def merged(axes: Axes) -> Axis | None:
    """The one axis that a view can make of these axes, or None if that may need a copy."""
    real = [axis for axis in axes if not is_single(axis)]
    if not real:
        return SINGLE
    if len(real) == 1 and real[0].size is not _ANY_NUMBER:
        return real[0]
    if real[-1].stride is None or any(
        outer.stride is None or outer.stride is not inner.span for outer, inner in pairwise(real)
    ):
        return None
    return Axis(product(), real[0].span, real[-1].stride)


def split(axis: Axis, sizes: Sizes) -> Axes:
    """The axes of the given sizes that a view makes of one axis."""
    real = [index for index, size in enumerate(sizes) if constant(size) != 1]
    parts, span = [SINGLE] * len(sizes), axis.span
    for index in real:
        is_kept = index == real[-1] or axis.stride is _REPEATED
        stride = axis.stride if is_kept else object()
        parts[index], span = Axis(sizes[index], span, stride), None if is_kept else stride
    return tuple(parts)


def contiguous(sizes: Sizes) -> Axes:
    return split(ANY_CONTIGUOUS[0], sizes)


def sizes_of(axes: Axes) -> Sizes:
    return [axis.size for axis in axes]


def is_contiguous(axes: Axes) -> bool:
    whole = merged(axes)
    return whole is not None and (whole is SINGLE or whole.stride is _ELEMENT)


def is_expanded(axes: Axes) -> bool:
    return any(axis.stride is _REPEATED for axis in axes)


def overlaps_itself(axes: Axes) -> bool:
    """Whether several elements surely share their memory. An axis of unknown size may be single."""
    sizes = [constant(axis.size) for axis in axes if axis.stride is _REPEATED]
    return any(type(size) is int and size > 1 for size in sizes)


def _opened(axes: Axes, at: int, sizes: Sizes) -> Axes:
    entry = axes[at]
    parts = split(entry, sizes) if entry.stride is not None else tuple(map(Axis, sizes))
    return axes[:at] + parts + axes[at + 1 :]


def of_rank(axes: Axes, rank: int) -> Axes | None:
    at = _open_at(axes)
    if at is None:
        return axes if len(axes) == rank else None
    if rank >= len(axes):
        return _opened(axes, at, [None] * (rank - len(axes) + 1))
    if rank < len(axes) - 1:
        return None
    head, entry = axes[:at], axes[at]
    closed = [a._replace(stride=entry.stride) if a.stride is entry.span else a for a in head]
    return (*(head if entry.span is None else closed), *axes[at + 1 :])


def locate(axes: Axes, dim: object) -> tuple[Axes, int] | None:
    """The axes with an entry of its own for `dim`, and the position of that entry."""
    if type(dim) is not int or abs(dim) > _HIGHEST_RANK:
        return None
    at = _open_at(axes)
    if at is None:
        return (axes, dim % len(axes)) if -len(axes) <= dim < len(axes) else None
    head, tail = axes[:at], axes[at + 1 :]
    missing = dim + 1 - len(head) if dim >= 0 else -dim - len(tail)
    if missing > 0:
        # What is counted from the other end may be among the axes that now have entries.
        run = axes[at:] if dim >= 0 else axes[: at + 1]
        is_alone = len(run) == 1 and run[0].stride is not None
        entry = run[0] if is_alone else (merged(run) or ANY_STRIDED[0])._replace(size=_ANY_NUMBER)
        new = [None] * missing
        if dim >= 0:
            axes = _opened((*head, entry), at, [*new, _ANY_NUMBER])
        else:
            axes = _opened((entry, *tail), 0, [_ANY_NUMBER, *new])
    return axes, dim % len(axes)


def replaced(axes: Axes, dim: object, *parts: Axis) -> Axes | None:
    found = locate(axes, dim)
    return found and found[0][: found[1]] + parts + found[0][found[1] + 1 :]


def narrowed(
    axes: Axes, dim: object, *, has_step: bool = False, chunks: object = None
) -> Axes | None:
    if (found := locate(axes, dim)) is None:
        return None
    axis = found[0][found[1]]
    whole, size = constant(axis.size), None
    if type(whole) is int and type(chunks) is int and chunks > 0 and not whole % chunks:
        size = Const(whole // chunks)
    return replaced(found[0], dim, Axis(size, None, None if has_step else axis.stride))


def unsqueezed(axes: Axes, dim: object) -> Axes | None:
    if type(dim) is not int:
        return None
    if dim in (0, -1):
        return (*axes, SINGLE) if dim else (SINGLE, *axes)
    if (found := locate(axes, dim - 1 if dim > 0 else dim + 1)) is None:
        return None
    at = found[1] + (dim > 0)
    return (*found[0][:at], SINGLE, *found[0][at:])


def _both(axes: Axes, first: object, second: object) -> tuple[Axes, int, int] | None:
    one = locate(axes, first)
    other = one and locate(one[0], second)
    again = other and locate(other[0], first)
    return (again[0], again[1], other[1]) if other and again and again[0] is other[0] else None


def transposed(axes: Axes, first: object, second: object) -> Axes | None:
    if (found := _both(axes, first, second)) is None:
        return None
    swapped, one, other = list(found[0]), found[1], found[2]
    swapped[one], swapped[other] = swapped[other], swapped[one]
    return tuple(swapped)


def permuted(axes: Axes, order: Sequence[object]) -> Axes | None:
    rank = len(order)
    dims = [dim for dim in order if type(dim) is int and -rank <= dim < rank]
    known = of_rank(axes, rank)
    return tuple(known[dim] for dim in dims) if known and len(dims) == rank else None


def flattened(axes: Axes, first: object, last: object) -> tuple[Axes | None, bool]:
    """The result's axes, and whether it is a view."""
    if last == -1 and type(first) is int and first >= 0 and (start := locate(axes, first)):
        found: tuple[Axes, int, int] | None = start[0], start[1], len(start[0])
    else:
        found = _both(axes, first, last)
    if found is None:
        return None, False
    axes, one, other = found
    whole = merged(axes[one : other + 1])
    result = (*axes[:one], whole or Axis(product()), *axes[other + 1 :])
    return result, whole is not None


def _last_factors(whole: Value | None, sizes: Sizes) -> int:
    """How many of the last sizes multiply to the whole; 0 if that is not known."""
    if is_same_size(whole, sizes[-1]):
        return 1
    total = 1
    for number, size in enumerate(reversed(sizes), 1):
        if type(factor := constant(size)) is not int:
            break
        total *= factor
        if total == constant(whole):
            return number
    return 0


def reshaped(axes: Axes, sizes: Sizes) -> Axes | None:
    """The axes of a view with these sizes, if there surely is one."""
    old = [axis for axis in axes if not is_single(axis)]
    new = [size for size in sizes if constant(size) != 1]
    head: list[Axis] = []
    tail: list[Axis] = []
    while old and new and is_same_size(old[0].size, new[0]):
        head.append(old.pop(0))
        del new[0]
    while old and new and (factors := _last_factors(old[-1].size, new)):
        tail[:0] = split(old.pop(), new[-factors:])
        del new[-factors:]
    whole = merged(tuple(old))
    if whole is None:
        return None
    parts = iter([*head, *split(whole, new), *tail])
    return tuple(SINGLE if constant(size) == 1 else next(parts) for size in sizes)


def repeated(size: Value | None) -> Axis:
    return SINGLE if constant(size) == 1 else Axis(size, None, _REPEATED)


def expanded(axes: Axes, sizes: Sizes) -> Axes | None:
    known = axes if has_known_rank(axes) else of_rank(axes, len(sizes))
    if known is None or len(known) > len(sizes):
        return None
    result = []
    for axis, size in zip((SINGLE,) * (len(sizes) - len(known)) + known, sizes, strict=True):
        if constant(size) == -1 or is_same_size(axis.size, size):
            result.append(axis)
        else:
            result.append(repeated(size) if is_single(axis) else Axis(size))
    return tuple(result)
