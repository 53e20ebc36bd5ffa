"""Abstract tensors: a view of a storage, and a place in the graph."""

from __future__ import annotations

from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, NamedTuple

from autofix import limits
from autofix.domain import strides
from autofix.domain.graph import Edge, Leaf, Node, point_of
from autofix.domain.storage import Storage, ViewPath, shared_length
from autofix.domain.strides import Axes
from autofix.domain.values import NO_HINT, Instance, Measure, NonTensor, ProgramPoint, Value

UNSEEN_DTYPE = "unseen"
"""The dtype of what comes from out of sight. Finding bugs takes it for the default."""


class Layout(Enum):
    CONTIGUOUS = auto()
    SLICED = auto()
    PERMUTED = auto()
    EXPANDED = auto()


# Looking a member up on its enum costs as much as the rest of making a tensor.
_CONTIGUOUS = Layout.CONTIGUOUS


class Extent(NamedTuple):
    """The shape of a tensor with one element."""

    rank: int
    is_sure: bool = True
    """False when an operand that nothing shows to be a tensor was taken for a number."""
    origin: ProgramPoint | None = None
    """Where the tensor got its dimension."""


class GradHistory:
    """The graph behind a tensor and its views. `detach` starts a new one on the same memory."""

    __slots__ = ("_views", "depth", "leaf", "pieces", "whole")

    def __init__(self, whole: Node | None, depth: int = 0) -> None:
        self.whole = whole
        self.depth = depth
        """How many steps of a tensor's path lead to this history's base."""
        self.leaf: Leaf | None = None
        self.pieces: tuple[tuple[ViewPath, Node | None, ProgramPoint], ...] = ()
        self._views: dict[tuple[ViewPath, int], Node | None] | None = None

    def store(self, path: ViewPath, node: Node | None, point: ProgramPoint) -> None:
        if len(self.pieces) > limits.REMEMBERED_PIECES:
            self.restart(self.read((), point))
        if path:
            self.pieces += ((path, node, point),)
        else:
            self.restart(node)

    def restart(self, node: Node | None) -> None:
        self.whole, self.pieces, self._views = node, (), None

    def read(self, path: ViewPath, point: ProgramPoint, count: int | None = None) -> Node | None:
        """The node of the view at `path`, after the first `count` writes through views.

        It mirrors `Storage.read`, so that a view and its clone agree.
        """
        count = len(self.pieces) if count is None else count
        if self._views is None:
            self._views = {}
        elif (path, count) in self._views:
            return self._views[path, count]
        node, rest = self.whole, path
        for index in reversed(range(count)):
            written, value, moment = self.pieces[index]
            shared = shared_length(path, written)
            if shared is not None:
                node, rest = value, path[shared:]
                if shared < len(written):
                    old, where = self.read(path[:shared], moment, index), hash(written[shared:])
                    node = join([(old, hash((where, 0))), (value, hash((where, 1)))], moment)
                break
        if rest and node is not None:
            factor = 1
            for step in rest:
                factor *= hash(step)
            node = Node([(node, factor)], point, "view")
        self._views[path, count] = node
        return node


def join(edges: list[tuple[Node | None, int]], point: ProgramPoint) -> Node | None:
    live: list[Edge] = [(node, factor) for node, factor in edges if node is not None]
    return Node(live, point, "view") if live else None


@dataclass(slots=True, eq=False)
class Restriction:
    """Why a view may not be written while it needs a gradient."""

    point: ProgramPoint
    operation: str
    writes_before: int | None = None
    """How often the memory had been written when the view was made; None once that is moot."""


class Tensor(Value):
    """A view of a storage, with a place in the graph. It holds a term in place of numbers."""

    __slots__ = (
        "axes",
        "dtype",
        "extent",
        "history",
        "is_tensor",
        "layout",
        "made",
        "may_be_number",
        "may_be_view",
        "norm_point",
        "path",
        "rank",
        "restriction",
        "storage",
        "version",
    )

    def __init__(self, storage: Storage, history: GradHistory, dtype: str | None = None) -> None:
        self.storage = storage
        self.history = history
        self.version: object = storage
        self.path: ViewPath = ()
        self.dtype = dtype
        """The name of the dtype, or None for the default float type."""
        self.rank: int | None = None
        self.extent: Extent | None = None
        self.layout = _CONTIGUOUS
        self.axes: Axes | None = None
        """The sizes and strides, or None if only the `layout` is known."""
        self.is_tensor = True
        self.may_be_number = False
        self.may_be_view = False
        self.restriction: Restriction | None = None
        self.made: ProgramPoint | None = None
        """Where the tensor was taken from its base, if it is a view."""
        self.norm_point: ProgramPoint | None = None
        """Where clipping returned the tensor, if it did.

        Such a norm is on the parameters' device.
        """

    def term(self, depth: int = 0) -> int:
        storage = self.storage
        return storage.read(self.path) if self.path or storage.pieces else storage.whole

    @property
    def shape(self) -> int:
        """A term for the tensor's shape, which a write leaves alone."""
        term = self.storage.shape
        for step in self.path:
            term = hash((term, step))
        return term

    @property
    def node(self) -> Node | None:
        """The tensor's place in the graph, or None when it needs no gradient."""
        history = self.history
        if history.leaf is not None and not history.leaf.requires_grad and not history.pieces:
            return None
        if not history.pieces and (history.whole is None or len(self.path) <= history.depth):
            return history.whole
        path = self.path[history.depth :]
        point = self.made or (history.pieces[-1][2] if history.pieces else point_of(history.whole))
        assert point is not None
        node = history.read(path, point)
        if path and history.pieces and self.restriction is None:
            # Torch walks every write to the base, though no gradient flows to other parts.
            return join([(node, 1), (history.read((), point), 0)], history.pieces[-1][2])
        return node


@dataclass(slots=True, eq=False)
class OptimizerState:
    """An optimizer, as far as autograd is concerned."""

    parameters: list[Tensor]
    is_fused: bool = False
    schedule: int = 0
    steps: int = 0


class Unknown(Tensor):
    """A value from out of sight, named by its access path.

    Use may show it to be a tensor or a module. It derives from `Tensor` so that, should it be a
    tensor, the saves and writes before that showed are on record. So `isinstance(value, Tensor)`
    only means "may be a tensor", and `is_tensor` means "is one".
    """

    __slots__ = (
        "attributes",
        "hint",
        "holder",
        "identity",
        "is_computed",
        "is_data",
        "is_used",
        "items",
        "optimizer_state",
        "owner",
        "weights",
        "wraps",
    )

    def __init__(self, identity: int, node: Node | None = None) -> None:
        Tensor.__init__(self, Storage(identity), GradHistory(node), UNSEEN_DTYPE)
        self.is_tensor = False
        self.identity = identity
        self.attributes: dict[str, Value] = {}
        self.items: dict[int, Value] = {}
        self.owner: Unknown | None = None
        self.holder: Instance | None = None
        """The object whose missing attribute this value stands for."""
        self.hint: Any = NO_HINT
        self.is_used = False
        """Whether the value was called or looked into, and so is not None."""
        self.is_computed = False
        """Whether the value came out of arithmetic or is declared plain, and so is no module."""
        self.is_data = False
        """Whether the value came from a loader, and so is no module and may hold integers."""
        self.weights: Tensor | None = None
        """One tensor that stands for all the parameters, should the value be a module."""
        self.optimizer_state: OptimizerState | None = None
        self.wraps: OptimizerState | None = None


def fresh(term: int, node: Node | None = None, dtype: str | None = None) -> Tensor:
    return Tensor(Storage(term), GradHistory(node), dtype)


def alias(base: Tensor, history: GradHistory) -> Tensor:
    """Another tensor on the same memory and version counter."""
    other = Tensor(base.storage, history, base.dtype)
    other.version, other.path, other.made = base.version, base.path, base.made
    other.layout, other.rank, other.is_tensor = base.layout, base.rank, base.is_tensor
    other.axes = base.axes
    return other


def axes_of(tensor: Tensor) -> Axes:
    if tensor.axes is not None:
        return tensor.axes
    return strides.ANY_CONTIGUOUS if tensor.layout is _CONTIGUOUS else strides.ANY_STRIDED


def lay_out_like(result: Tensor, source: Tensor, *, keeps_order: bool = True) -> None:
    """Give a copy or an elementwise result its source's sizes and order of axes, with no gaps."""
    axes = source.axes
    if keeps_order and source.layout is Layout.PERMUTED:
        result.layout = Layout.PERMUTED
        axes = None if axes is None or strides.is_expanded(axes) else axes
    elif axes is not None and source.layout is not _CONTIGUOUS:
        axes = strides.contiguous(strides.sizes_of(axes))
    result.axes = axes


def learn_rank(tensor: Tensor, rank: int) -> None:
    tensor.rank, tensor.axes = rank, strides.of_rank(axes_of(tensor), rank)


def measured(size: NonTensor, tensor: Tensor, dim: object) -> NonTensor:
    """Tie a number to the axis that it is read off, so that a reshape can recognise it."""
    if isinstance(dim, int) and (found := strides.locate(axes_of(tensor), dim)):
        axis = found[0][found[1]]
        size.measure = Measure(tensor, dim, axis.size)
        if axis.size is None:
            tensor.axes = strides.replaced(found[0], dim, axis._replace(size=size))
    return size


def detached(base: Tensor) -> Tensor:
    other = alias(base, GradHistory(None, len(base.path)))
    other.norm_point, other.extent = base.norm_point, base.extent
    return other
