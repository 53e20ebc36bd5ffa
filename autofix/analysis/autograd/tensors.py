"""Abstract tensors: memory that views share, and a place in the graph."""

from __future__ import annotations

from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, NamedTuple

from autofix.analysis.autograd.graph import Edge, Leaf, Node, Updater, Write, site_of
from autofix.analysis.values import NO_HINT, Instance, Site, Value

_REMEMBERED_PIECES = 24


class Step(NamedTuple):
    """One view operation. Steps of one family with different parts do not overlap."""

    family: int
    part: int = -1


Path = tuple[Step, ...]


class Role(Enum):
    ACTIVATION = auto()
    PARAMETER = auto()
    BUFFER = auto()


class Layout(Enum):
    CONTIGUOUS = auto()
    SLICED = auto()
    PERMUTED = auto()


# Looking a member up on its enum costs as much as the rest of making a tensor.
_ACTIVATION, _CONTIGUOUS = Role.ACTIVATION, Layout.CONTIGUOUS


def _shared_length(path: Path, written: Path) -> int | None:
    """How many leading steps two views share, or None when they cannot overlap."""
    for position, (mine, theirs) in enumerate(zip(path, written, strict=False)):
        if mine != theirs:
            apart = mine.family == theirs.family and mine.part >= 0 and theirs.part >= 0
            return None if apart else position
    return min(len(path), len(written))


class Memory:
    """The values of a storage, and who wrote to it."""

    __slots__ = ("gradient_of", "pieces", "role", "shape", "whole", "writes")

    def __init__(self, whole: int) -> None:
        self.whole = self.shape = whole
        self.pieces: tuple[tuple[Path, int], ...] = ()
        """Writes through views since the last write to the whole."""
        self.writes: list[Write] = []
        self.role = _ACTIVATION
        self.gradient_of: Leaf | None = None

    def read(self, path: Path, count: int | None = None) -> int:
        term, rest = self.whole, path
        index = len(self.pieces) if count is None else count
        while index:
            index -= 1
            written, value = self.pieces[index]
            shared = _shared_length(path, written)
            if shared is not None:
                term, rest = value, path[shared:]
                if shared < len(written):
                    term = hash((self.read(path[:shared], index), written[shared:], value))
                break
        for step in rest:
            term = hash((term, step))
        return term

    def store(self, path: Path, value: int) -> None:
        if len(self.pieces) > _REMEMBERED_PIECES:
            self.whole, self.pieces = self.read(()), ()
        if path:
            self.pieces += ((path, value),)
        else:
            self.whole, self.pieces = value, ()


class History:
    """The graph behind a tensor and its views. `detach` starts a new one on the same memory."""

    __slots__ = ("_views", "depth", "leaf", "pieces", "whole")

    def __init__(self, whole: Node | None, depth: int = 0) -> None:
        self.whole = whole
        self.depth = depth
        """How many steps of a tensor's path lead to this history's base."""
        self.leaf: Leaf | None = None
        self.pieces: tuple[tuple[Path, Node | None, Site], ...] = ()
        self._views: dict[tuple[Path, int], Node | None] | None = None

    def store(self, path: Path, node: Node | None, site: Site) -> None:
        if len(self.pieces) > _REMEMBERED_PIECES:
            self.restart(self.read((), site))
        if path:
            self.pieces += ((path, node, site),)
        else:
            self.restart(node)

    def restart(self, node: Node | None) -> None:
        self.whole, self.pieces, self._views = node, (), None

    def read(self, path: Path, site: Site, count: int | None = None) -> Node | None:
        """The node of a view. It mirrors `Memory.read`, so a view and its clone agree."""
        count = len(self.pieces) if count is None else count
        if self._views is None:
            self._views = {}
        elif (path, count) in self._views:
            return self._views[path, count]
        node, rest = self.whole, path
        for index in reversed(range(count)):
            written, value, moment = self.pieces[index]
            shared = _shared_length(path, written)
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
            node = Node([(node, factor)], site, "view")
        self._views[path, count] = node
        return node


def join(edges: list[tuple[Node | None, int]], site: Site) -> Node | None:
    live: list[Edge] = [(node, factor) for node, factor in edges if node is not None]
    return Node(live, site, "view") if live else None


@dataclass(slots=True, eq=False)
class Restriction:
    """Why a view may not be written while it needs a gradient."""

    site: Site
    operation: str
    writes_before: int | None = None
    """How often the memory had been written when the view was made; None once that is reported."""


class Tensor(Value):
    __slots__ = (
        "dtype",
        "history",
        "is_tensor",
        "layout",
        "made",
        "may_be_number",
        "may_be_view",
        "memory",
        "norm_site",
        "path",
        "rank",
        "restriction",
        "version",
    )

    def __init__(self, memory: Memory, history: History, dtype: str | None = None) -> None:
        self.memory = memory
        self.history = history
        self.version: object = memory
        self.path: Path = ()
        self.dtype = dtype
        """None for the default float type."""
        self.rank: int | None = None
        self.layout = _CONTIGUOUS
        self.is_tensor = True
        self.may_be_number = False
        self.may_be_view = False
        self.restriction: Restriction | None = None
        self.made: Site | None = None
        """Where a view was taken."""
        self.norm_site: Site | None = None
        """Where clipping returned it: such a norm lives on the parameters' device."""

    def term(self, depth: int = 0) -> int:
        memory = self.memory
        return memory.read(self.path) if self.path or memory.pieces else memory.whole

    @property
    def shape(self) -> int:
        """A term for its shape, which a write leaves alone."""
        term = self.memory.shape
        for step in self.path:
            term = hash((term, step))
        return term

    @property
    def node(self) -> Node | None:
        """Its place in the graph, or None when it needs no gradient."""
        history = self.history
        if history.leaf is not None and not history.leaf.requires_grad and not history.pieces:
            return None
        if not history.pieces and (history.whole is None or len(self.path) <= history.depth):
            return history.whole
        path = self.path[history.depth :]
        site = self.made or (history.pieces[-1][2] if history.pieces else site_of(history.whole))
        assert site is not None
        node = history.read(path, site)
        if path and history.pieces and self.restriction is None:
            # Torch walks every write to the base, though no gradient flows to other parts.
            return join([(node, 1), (history.read((), site), 0)], history.pieces[-1][2])
        return node


class Unknown(Tensor):
    """Anything at all, named by its access path. Use may show it to be a tensor or a module."""

    __slots__ = (
        "attributes",
        "hint",
        "holder",
        "identity",
        "is_computed",
        "is_used",
        "items",
        "owner",
        "updater",
        "weights",
        "wraps",
    )

    def __init__(self, identity: int, node: Node | None = None) -> None:
        Tensor.__init__(self, Memory(identity), History(node))
        self.is_tensor = False
        self.identity = identity
        self.attributes: dict[str, Value] = {}
        self.items: dict[int, Value] = {}
        self.owner: Unknown | None = None
        self.holder: Instance | None = None
        """The object whose missing attribute it stands for."""
        self.hint: Any = NO_HINT
        self.is_used = False
        """It was called or looked into, so it is not None."""
        self.is_computed = False
        """It came out of arithmetic, so it is no module."""
        self.weights: Tensor | None = None
        """Stands for all its parameters, should it be a module."""
        self.updater: Updater | None = None
        self.wraps: Updater | None = None


def fresh(term: int, node: Node | None = None, dtype: str | None = None) -> Tensor:
    return Tensor(Memory(term), History(node), dtype)


def alias(base: Tensor, history: History) -> Tensor:
    """Another tensor on the same memory and version counter."""
    other = Tensor(base.memory, history, base.dtype)
    other.version, other.path, other.made = base.version, base.path, base.made
    other.layout, other.rank, other.is_tensor = base.layout, base.rank, base.is_tensor
    return other


def detached(base: Tensor) -> Tensor:
    other = alias(base, History(None, len(base.path)))
    other.norm_site = base.norm_site
    return other
