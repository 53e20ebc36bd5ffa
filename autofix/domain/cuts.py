"""Following values that were cut off from a graph, to where they enter another.

In `loss = head(z) + torch.tensor(penalty.item())`, `.item()` cuts `penalty` off from its graph. The
number and the new tensor carry that `Cut`, and the sum's node notes that it has entered. A rule can
then say which line lost the gradient.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from enum import Enum, auto
from operator import attrgetter
from typing import TypeVar

from autofix import limits
from autofix.domain.graph import Node
from autofix.domain.tensors import Tensor, Unknown
from autofix.domain.values import NonTensor, ProgramPoint, Value

_Result = TypeVar("_Result", bound=Value)


class CutKind(Enum):
    DETACH = auto()
    """The value went through `.detach()` or `.data`."""
    NUMBER = auto()
    ARRAY = auto()
    COPY = auto()
    """A new tensor is made of one value."""
    LIST = auto()
    """A new tensor is made of several values."""
    GRADIENT = auto()
    """The value is a result of `autograd.grad` without `create_graph`."""
    NO_GRAD = auto()
    DISCRETE = auto()
    """The value is the result of a comparison, an `argmax`, or a cast to integers."""
    VOLATILE = auto()
    """The value has `volatile=True`, which in old torch kept all that follows out of the graph."""
    UNSEEN = auto()
    """The value was not cut, but may have a graph that the run knows nothing of."""


# Looking a member up on its enum costs more than the rest of handing a cut on.
_UNSEEN = CutKind.UNSEEN
_PASSING = (CutKind.NO_GRAD, CutKind.DISCRETE)
"""The kinds that add no further cut to a value which has lost its graph already."""
_TIME = attrgetter("point.time")


@dataclass(slots=True, eq=False)
class Cut:
    kind: CutKind
    point: ProgramPoint
    sources: tuple[Node, ...] = ()
    """The graphs that were left behind. Empty if an earlier cut has left them."""
    is_scalar: bool = False
    """Whether what was cut had been reduced to one number."""
    met: ProgramPoint | None = None
    """Where the value first went into a graph, or into a module that is not known."""


@dataclass(slots=True, eq=False)
class Cuts:
    here: Callable[[], ProgramPoint]
    entered: dict[Node, tuple[Cut, ...]] = field(default_factory=dict)
    """The cuts behind a node's operands that have no graph."""
    constant_terms: set[Node] = field(default_factory=set)
    """The sums in `entered` whose operand with no graph is one number."""
    flags: list[Cut] = field(default_factory=list)
    """The cut of every `volatile=True` in the run."""
    _behind: dict[object, tuple[Cut, ...]] = field(default_factory=dict)
    """The latest cuts behind each value. A tensor's key is its history, which its views share."""

    def behind(self, values: Iterable[Value]) -> tuple[Cut, ...]:
        """The latest cuts that led to those of the values that have no graph."""
        found: tuple[Cut, ...] = ()
        known, is_mixed = self._behind, False
        for value in values if known else ():
            if not isinstance(value, Tensor):
                cuts = known.get(value)
            elif value.history.whole is None:
                while type(value) is Unknown and value.owner and value.history not in known:
                    value = value.owner
                cuts = known.get(value.history)
            else:
                continue
            if cuts and cuts != found:
                is_mixed = bool(found)
                found += cuts
        return _latest(found) if is_mixed else found

    def give(self, result: _Result, cuts: tuple[Cut, ...], node: Node | None = None) -> _Result:
        """Attach the cuts to a result or, if the result has a `node`, note that they enter it."""
        if cuts and node is not None:
            self.entered[node] = cuts
            self.meet(cuts, node.point)
        elif isinstance(result, Tensor):
            if cuts or result.history in self._behind:
                self._behind[result.history] = cuts
        elif cuts and isinstance(result, NonTensor):
            self._behind[result] = cuts
        return result

    def carry(self, result: _Result, *inputs: Value) -> _Result:
        """Hand the inputs' cuts on to a result that keeps whatever graph they have."""
        cuts = self.behind(inputs)
        return self.give(result, cuts, getattr(result, "node", None)) if cuts else result

    def cut(self, kind: CutKind, result: _Result, *inputs: Value) -> _Result:
        """Note that a result surely has no graph, though its inputs may have one."""
        live = {each: node for each in inputs if isinstance(each, Tensor) and (node := each.node)}
        cuts = self.behind(inputs)
        if cuts and cuts[0].kind is _UNSEEN:
            cuts = cuts[1:]
        if live or (cuts and kind not in _PASSING):
            is_scalar = kind is not CutKind.GRADIENT and all(each.extent for each in live)
            cut = Cut(kind, self.here(), tuple(live.values()), is_scalar)
            cuts = _latest((*cuts, cut)) if cuts else (cut,)
        return self.give(result, cuts)

    def flag(self, tensor: Tensor) -> None:
        self.flags.append(flag := Cut(CutKind.VOLATILE, self.here()))
        self.give(tensor, (flag,))

    def doubt(self, result: _Result) -> _Result:
        return self.give(result, (Cut(_UNSEEN, self.here()),))

    def meet(self, cuts: tuple[Cut, ...], point: ProgramPoint) -> None:
        for cut in cuts:
            cut.met = cut.met or point


def _latest(cuts: tuple[Cut, ...]) -> tuple[Cut, ...]:
    """The latest cut at each place, oldest first.

    An UNSEEN one is kept, as it overrules them all.
    """
    doubt: tuple[Cut, ...] = ()
    real = []
    for cut in cuts:
        if cut.kind is not _UNSEEN:
            real.append(cut)
        elif not doubt:
            doubt = (cut,)
    if len(real) > 1:
        real.sort(key=_TIME)
        real = sorted({each.point.node: each for each in real}.values(), key=_TIME)
    return (*doubt, *real[-limits.REMEMBERED_CUTS :])
