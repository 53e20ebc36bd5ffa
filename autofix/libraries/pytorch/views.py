"""The ops that give views, and those that do so only where the strides allow it."""

from __future__ import annotations

from autofix import limits
from autofix.domain import strides
from autofix.domain.storage import ViewStep
from autofix.domain.strides import Axes
from autofix.domain.tensors import Layout, Restriction, Tensor, axes_of
from autofix.domain.values import Arguments, NonTensor, Seq, Value, constant
from autofix.interpreter.machine import Machine
from autofix.libraries.pytorch.shapes import sizes_given

_PERMUTATIONS = frozenset(
    {"transpose", "permute", "t", "movedim", "moveaxis", "swapaxes", "swapdims"}
)
_EXPANSIONS = frozenset({"expand", "expand_as", "broadcast_to"})
_SLICES = frozenset({"narrow", "select", "diagonal"})
_COPIES_IF_STRIDED = frozenset({"reshape", "flatten", "reshape_as", "ravel"})
_SPLITS = frozenset({"chunk", "split", "split_with_sizes", "tensor_split"})


def settle(view: Tensor, axes: Axes | None, otherwise: Layout) -> None:
    """Give a view its axes, and the layout that it has unless those show it to be contiguous."""
    view.axes = axes
    if axes is None:
        view.layout = otherwise
    elif strides.is_contiguous(axes):
        view.layout = Layout.CONTIGUOUS
    else:
        view.layout = sliced(otherwise)


def sliced(layout: Layout) -> Layout:
    return Layout.SLICED if layout is Layout.CONTIGUOUS else layout


def view(m: Machine, name: str, base: Tensor, family: int, arguments: Arguments) -> Tensor:
    """The result of a view op. Where a reshape may copy, it is taken to."""
    given = arguments.rest() if arguments.positional else Arguments([], is_open=True)
    if name in _COPIES_IF_STRIDED or name in ("view", "view_as"):
        axes, is_view = _reshaped(name, base, given)
        # `x.reshape(*x.shape[:-1], -1, 2)` only splits a dimension, which any strides allow.
        splits = given.spread is not None and len(given.positional) > 1
        is_view |= splits or base.layout is Layout.CONTIGUOUS or name not in _COPIES_IF_STRIDED
        if not is_view:
            base = m.autograd.clone(base)
        if axes is not None and base.layout is Layout.CONTIGUOUS:
            axes = strides.contiguous(strides.sizes_of(axes))
    else:
        axes = None if given.is_open else _rearranged(name, axes_of(base), given)
    result = m.autograd.view(base, ViewStep(family))
    layout = base.layout
    if name in _PERMUTATIONS:
        # Transposing twice is how code usually gets back to the layout that it started from.
        is_back = base.path[-1:] == result.path[-1:] and layout is Layout.PERMUTED
        layout = Layout.CONTIGUOUS if is_back else Layout.PERMUTED
    elif name in _EXPANSIONS and layout is not Layout.PERMUTED:
        layout = Layout.EXPANDED
    elif name in _SLICES:
        layout = sliced(layout)
    settle(result, axes, layout)
    return result


def _dim(given: Arguments, position: int, name: str = "dim", default: int | None = None) -> object:
    value = given.get(position, name)
    return default if value is None and not given.is_open else constant(value)


def _sizes(given: Arguments) -> list[Value] | None:
    return None if given.is_open else sizes_given(given.all())


def _reshaped(name: str, base: Tensor, given: Arguments) -> tuple[Axes | None, bool]:
    """The result's axes, and whether the strides surely allow a view."""
    axes = axes_of(base)
    if name in ("flatten", "ravel"):
        return strides.flattened(
            axes, _dim(given, 0, "start_dim", 0), _dim(given, 1, "end_dim", -1)
        )
    listed = None if name.endswith("_as") else _sizes(given)
    if listed is None:
        return None, strides.merged(axes) is not None
    sizes = [strides.product() if constant(each) == -1 else each for each in listed]
    if _is_shape_of_same_batch(axes, given.positional):
        axes = (axes[0]._replace(size=sizes[0]), *axes[1:])
    viewed = strides.reshaped(axes, sizes)
    return viewed or tuple(map(strides.Axis, sizes)), viewed is not None


def _is_shape_of_same_batch(axes: Axes, given: list[Value]) -> bool:
    """Whether a batch is given another's whole shape, and so is taken to be as long."""
    measures = [each.measure for each in given if isinstance(each, NonTensor) and each.measure]
    if not 2 < len(measures) == len(given) >= len(axes) > 1:
        return False
    other = measures[0].tensor
    if not isinstance(other, Tensor) or len(other.axes or ()) != len(given):
        return False
    is_whole = all(each.tensor is other and each.dim == n for n, each in enumerate(measures))
    return is_whole and _may_count_samples(axes[0].size) and _may_count_samples(measures[0].size)


def _may_count_samples(size: Value | None) -> bool:
    measure = size.measure if isinstance(size, NonTensor) else None
    return size is None or (measure is not None and measure.dim == 0)


def _rearranged(name: str, axes: Axes, given: Arguments) -> Axes | None:
    match name:
        case "transpose" | "swapaxes" | "swapdims":
            return strides.transposed(axes, _dim(given, 0, "dim0"), _dim(given, 1, "dim1"))
        case "permute" if order := _sizes(given):
            return strides.permuted(axes, [constant(each) for each in order])
        case "unsqueeze":
            return strides.unsqueezed(axes, _dim(given, 0))
        case "narrow":
            return strides.narrowed(axes, _dim(given, 0))
        case "select":
            return strides.replaced(axes, _dim(given, 0))
        case "expand" | "broadcast_to" if sizes := _sizes(given):
            return strides.expanded(axes, sizes)
    return None


def part_count(name: str, arguments: Arguments) -> int | None:
    sections = arguments.get(1) or arguments.named.get("chunks")
    if isinstance(sections, Seq) and sections.exact:
        return len(sections.items)
    count = constant(sections)
    return (
        count
        if name == "chunk" and type(count) is int and count <= 2 * limits.EXACT_ITERATIONS
        else None
    )


def part_axes(name: str, base: Tensor, arguments: Arguments) -> Axes | None:
    if name in _SPLITS:
        chunks = constant(arguments.get(1, "chunks")) if name == "chunk" else None
        return strides.narrowed(axes_of(base), _dim(arguments, 2, default=0), chunks=chunks)
    if name == "unbind":
        return strides.replaced(axes_of(base), _dim(arguments, 1, default=0))
    return None


def parts(
    m: Machine,
    base: Tensor,
    name: str,
    family: int,
    count: int | None,
    axes: Axes | None,
    *,
    is_restricted: bool,
) -> Seq:
    """The views that chunk, split, unbind or iteration give."""
    point = m.here()
    restriction = None
    if is_restricted and m.autograd.grad_enabled:
        restriction = Restriction(point, name, len(base.storage.writes))

    def make(count: int) -> list[Value]:
        views = [m.autograd.view(base, ViewStep(family, number)) for number in range(count)]
        for view in views:
            view.restriction, view.made = restriction or view.restriction, point
            settle(view, axes, base.layout if name == "iteration" else sliced(base.layout))
            view.rank = None if name in ("iteration", "unbind") else base.rank
        return list(views)

    result = Seq(make(count or 2), "tuple", exact=count is not None)
    result.parts = None if count else make
    return result
