"""Autograd under the reference semantics: it notes what torch would refuse, and goes on.

Each storage lists its writes, and each save notes how long that list was. In

    h = net(x).exp()    # saves its result, after 0 writes
    h += 1              # the first write
    h.sum().backward()  # finds a write that is newer than the save

torch raises. The model adds a `Violation` and goes on with the saved values, as if `h` had been
cloned. So one run shows every bug, and the gradients that a right fix must give.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from typing import Any

from autofix.domain.cuts import CutKind, Cuts
from autofix.domain.graph import (
    MODULUS,
    Backward,
    Leaf,
    Node,
    Saved,
    consumers_first,
    latest_first,
    reaching,
)
from autofix.domain.reentries import Reentry, freed_early
from autofix.domain.storage import Storage, ViewStep, Write
from autofix.domain.tensors import (
    OptimizerState,
    Restriction,
    Tensor,
    alias,
    detached,
    fresh,
    lay_out_like,
)
from autofix.domain.values import Arguments, ProgramPoint, Value
from autofix.model.hazards import HazardKind, WriteKind


class Action(Enum):
    """The parts of an update, which a repair may reorder."""

    ZERO = auto()
    BACKWARD = auto()
    CLIP = auto()
    STEP = auto()
    SCHEDULE = auto()
    WRITE_WEIGHTS = auto()


@dataclass(slots=True, eq=False)
class Event:
    action: Action
    point: ProgramPoint
    leaves: list[Leaf] = field(default_factory=list)
    """The parameters that the event concerns, where they are known."""
    subject: Any = None
    """A pass's `Backward`, a clip's limit, or the optimizer that steps or zeroes."""


@dataclass(slots=True, eq=False)
class Violation:
    """One thing that went wrong, in terms of the run's own objects."""

    kind: HazardKind
    point: ProgramPoint
    node: Node | None = None
    saved: Saved | None = None
    write: Write | None = None
    backward: Backward | None = None
    freed_by: Backward | None = None
    storage: Storage | None = None
    origin: ProgramPoint | None = None
    """Where the tensor at fault was made, for an error that is raised on the spot."""
    operation: str = ""
    sources: Sequence[Node] = ()
    """For a write to a leaf, the nodes of what is written."""
    is_latent: bool = False
    is_ambiguous: bool = False

    @property
    def is_silent(self) -> bool:
        """Whether the write bypassed torch's version counter, so that nothing raises."""
        write, saved = self.write, self.saved
        return write is not None and saved is not None and write.version is not saved.version


@dataclass(slots=True, eq=False)
class Autograd:
    """The state of autograd in one run: its modes, leaves, backward passes and violations."""

    here: Callable[[], ProgramPoint]
    grad_enabled: bool = True
    autocast: bool = False
    uses_accelerator: bool = False
    draws: int = 0
    saves: int = 0
    """How many tensors the run's operations have saved."""
    latest_save: int = 0
    """The time of the latest save."""
    writes: int = 0
    """How many of the program's own writes have hit a tensor."""
    leaves: list[Leaf] = field(default_factory=list)
    backwards: list[Backward] = field(default_factory=list)
    reentries: list[Reentry] = field(default_factory=list)
    events: list[Event] = field(default_factory=list)
    violations: list[Violation] = field(default_factory=list)
    observed: list[int] = field(default_factory=list)
    """Every gradient that was used, in no particular order."""
    optimizers: dict[OptimizerState, ProgramPoint] = field(default_factory=dict)
    """Each optimizer of the run, with the point at which it was built."""
    stepped: dict[Backward, list[OptimizerState]] = field(default_factory=dict)
    """The optimizers that step between each backward pass and the next."""
    gradient_owners: dict[Storage, Leaf] = field(default_factory=dict)
    """The leaf behind each `.grad` that the program has read."""
    retained: dict[Tensor, int | None] = field(default_factory=dict)
    """The gradient of each tensor that was told to `retain_grad`."""
    arrays: dict[Value, Tensor] = field(default_factory=dict)
    """The tensor that shares each numpy array's memory."""
    is_accumulating: bool = False
    """Whether a framework holds back the optimizers' `zero_grad` for now."""
    ranks_drift: bool = False
    """Whether a step has used a gradient that was not averaged over the ranks."""
    cuts: Cuts = field(init=False)
    _twins: dict[int, int] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.cuts = Cuts(self.here)

    def draw(self) -> int:
        self.draws += 1
        return hash(("draw", self.draws))

    def note(self, action: Action, leaves: Iterable[Leaf] = (), subject: object = None) -> None:
        self.events.append(Event(action, self.here(), list(leaves), subject))

    def make_leaf(self, tensor: Tensor, *, is_sure: bool = True) -> Leaf:
        cuts = self.cuts.behind([tensor])
        if tensor.path[tensor.history.depth :]:
            tensor.history = detached(tensor).history
        if tensor.restriction is not None:  # a leaf has no history that a write could outdate
            tensor.restriction = replace(tensor.restriction, writes_before=None)
        term = tensor.term()
        number = self._twins[term] = self._twins.get(term, 0) + 1
        leaf = Leaf(tensor.storage, tensor.path, hash((term, number)))
        leaf.node = Node([], self.here())
        leaf.node.leaf, leaf.node.is_sure = leaf, is_sure
        tensor.history.restart(leaf.node)
        tensor.history.leaf = leaf
        self.leaves.append(leaf)
        self.cuts.give(tensor, cuts, leaf.node)
        return leaf

    def set_requires_grad(self, tensor: Tensor, wanted: bool) -> None:
        if tensor.history.leaf is not None:
            tensor.history.leaf.requires_grad = wanted
        elif wanted and tensor.node is None:
            self.make_leaf(tensor)

    def view(self, base: Tensor, step: ViewStep) -> Tensor:
        if base.restriction is not None:
            self.check_view(base)
        view = alias(base, base.history) if self.grad_enabled else detached(base)
        view.path, view.made, view.rank = (*base.path, step), self.here(), None
        view.restriction, view.extent, view.axes = base.restriction, None, None
        return view if self.grad_enabled else self.cuts.cut(CutKind.NO_GRAD, view, base)

    def check_view(self, view: Tensor) -> None:
        """Note a violation if a view such as `unbind` gives is used after its base changed."""
        restriction = view.restriction
        if restriction is None or restriction.writes_before is None or not self.grad_enabled:
            return
        if (node := view.node) is not None and node.is_sure:
            writes = view.storage.writes[restriction.writes_before :]
            if write := next((each for each in writes if each.version is view.version), None):
                self.refuse_view(view, restriction, write)

    def refuse_view(self, view: Tensor, restriction: Restriction, write: Write) -> None:
        restriction.writes_before = None
        violation = Violation(HazardKind.VIEW_WRITE, write.point, write=write, storage=view.storage)
        violation.origin, violation.operation = restriction.point, restriction.operation
        self.violations.append(violation)

    def clone(self, base: Tensor, *, keeps_order: bool = False) -> Tensor:
        self.check_view(base)
        parent = base.node if self.grad_enabled else None
        copy = fresh(base.term(), parent and Node([(parent, 1)], self.here(), "clone"), base.dtype)
        copy.rank, copy.storage.shape, copy.extent = base.rank, base.shape, base.extent
        lay_out_like(copy, base, keeps_order=keeps_order)
        return copy if parent else self.cuts.carry(copy, base)

    def save(
        self, node: Node, tensor: Tensor, *, is_result: bool = False, is_read: bool = True
    ) -> None:
        storage = tensor.storage
        storage.is_saved = True
        self.saves, self.latest_save = self.saves + 1, node.point.time
        node.saved.append(
            Saved(
                storage,
                tensor.version,
                len(storage.writes),
                tensor.path,
                tensor.term(),
                is_result,
                is_read,
            )
        )
        node.holds_buffers = True

    def write(self, target: Tensor, term: int, node: Node | None, write: Write) -> None:
        """Overwrite a tensor's values and, with gradients on, its place in the graph."""
        storage, history = target.storage, target.history
        storage.store(target.path, term)
        storage.writes.append(write)
        self.writes += write.operation != "nn.init"
        if self.grad_enabled and (node or history.whole or history.pieces):
            history.store(target.path[history.depth :], node, write.point)
            history.leaf = None
        if (owner := self.gradient_owners.get(storage)) is not None:
            if write.operation == "zero_":
                owner.gradient, owner.pending = 0, []
            else:
                owner.gradient = storage.read(())

    def backward(self, backward: Backward, wanted: list[Node] | None = None) -> dict[Node, int]:
        """Walk the graph, checking each node, and return the gradient that reaches each."""
        order = consumers_first(backward.roots)
        if wanted is not None:
            needed = reaching(order, wanted)
            order = [node for node in order if node in needed]
        if any(node.own_backward for node in order):
            order = latest_first(order)
        backward.visited = order
        self.backwards.append(backward)
        self.events.append(Event(Action.BACKWARD, backward.point, subject=backward))
        flow = dict.fromkeys(order, 0)
        for root in backward.roots:
            flow[root] = flow.get(root, 0) + backward.seed
        for node in order:
            for hook in node.hooks:
                flow[node] = hook(flow[node])
            runs = False
            for parent, factor in node.edges:
                if parent in flow:
                    flow[parent] = (flow[parent] + flow[node] * factor) % MODULUS
                    runs = True
            if runs and node.holds_buffers:
                self._check(node, backward)
            if runs and node.own_backward is not None:
                node.own_backward(flow[node])
        if self.reentries and wanted is None:
            for node, inner in freed_early(backward, self.reentries):
                violation = Violation(HazardKind.FREED, backward.point, node, backward=backward)
                violation.freed_by = inner
                self.violations.append(violation)
        return flow

    def _check(self, node: Node, backward: Backward) -> None:
        if node.freed_by is not None:
            violation = Violation(HazardKind.FREED, backward.point, node, backward=backward)
            violation.freed_by = node.freed_by
            self.violations.append(violation)
        elif not backward.retains and node.is_freeable:
            node.freed_by = backward
        for saved in node.saved:
            writes = saved.storage.writes[saved.writes_before :]
            if not writes:
                continue
            loud = [write for write in writes if write.version is saved.version]
            # A write that torch does not notice matters only if it reaches the saved view.
            is_spoiled = saved.is_read and saved.storage.read(saved.path) != saved.term
            earlier = saved.storage.writes[: saved.writes_before][-1:]
            if earlier and all(
                w.is_projection and w.point.node is earlier[0].point.node for w in writes
            ):
                is_spoiled = False
            for position, write in enumerate(loud or (writes if is_spoiled else ())):
                violation = Violation(
                    HazardKind.OVERWRITTEN, write.point, node, saved, write, backward
                )
                violation.storage, violation.is_latent = saved.storage, position > 0
                self.violations.append(violation)

    def accumulate(self, backward: Backward, flow: dict[Node, int]) -> None:
        backward.accumulates = True
        reached = [(n.leaf, each) for n, each in flow.items() if n.leaf and n.leaf.requires_grad]
        for leaf, gradient in reached:
            leaf.gradient = ((leaf.gradient or 0) + gradient) % MODULUS
            leaf.pending.append(backward)
            leaf.is_unreduced = leaf.reducer is not None and not leaf.reducer.is_armed
            if gradient:
                backward.gradients[leaf] = gradient
        for tensor, before in self.retained.items():
            if (node := tensor.node) is not None and node in flow:
                self.retained[tensor] = ((before or 0) + flow[node]) % MODULUS
        for leaf, _ in reached:
            if leaf.reducer is not None:
                leaf.reducer.is_armed = False
            for hook in leaf.hooks:
                hook()

    def use_gradient(self, leaf: Leaf) -> None:
        for backward in leaf.pending:
            backward.used.add(leaf)
        if leaf.gradient:
            self.observed.append(hash((leaf.identity, leaf.gradient)))

    def gradient_tensor(self, leaf: Leaf) -> Tensor:
        tensor = fresh(leaf.gradient or 0)
        self.gradient_owners[tensor.storage] = leaf
        return tensor

    def zero(self, leaves: list[Leaf], *, to_none: bool = True, subject: object = None) -> None:
        self.note(Action.ZERO, leaves, subject)
        for leaf in leaves:
            if leaf.gradient is not None:
                leaf.gradient, leaf.pending = None if to_none else 0, []
                leaf.is_unreduced, leaf.cleared_at = False, self.events[-1].point

    def clip(self, leaves: Iterable[Leaf], settings: Arguments) -> int:
        """Rescale the gradients together, and return the term of their norm."""
        self.note(Action.CLIP, subject=settings.named.get("max_norm") or settings.first())
        live = [leaf for leaf in leaves if leaf.gradient]
        norm = hash((settings.term(), *[leaf.gradient for leaf in live]))
        for leaf in live:
            leaf.gradient = hash((leaf.gradient, norm)) % MODULUS
        return norm

    def step(self, optimizer_state: OptimizerState, rates: int) -> None:
        self.note(Action.STEP, leaves_of(optimizer_state.parameters), optimizer_state)
        optimizer_state.steps += 1
        if self.backwards:
            self.stepped.setdefault(self.backwards[-1], []).append(optimizer_state)
        point, settings = (
            self.here(),
            hash((optimizer_state.schedule, optimizer_state.steps, rates)),
        )
        for parameter in optimizer_state.parameters:
            leaf = parameter.history.leaf
            if leaf is None or leaf.gradient is None:
                continue
            self.use_gradient(leaf)
            self.ranks_drift |= leaf.is_unreduced
            storage, version = (
                parameter.storage,
                None if optimizer_state.is_fused else parameter.version,
            )
            storage.store(parameter.path, hash((parameter.term(), leaf.gradient, settings)))
            self.writes += 1
            storage.writes.append(Write(WriteKind.STEP, point, version, "step"))


def leaves_of(tensors: Iterable[Tensor]) -> list[Leaf]:
    return [tensor.history.leaf for tensor in tensors if tensor.history.leaf is not None]
