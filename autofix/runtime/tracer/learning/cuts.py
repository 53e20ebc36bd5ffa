"""Following the values of weights that get no gradient, to see where they leave the graph.

It costs time at every operation, so it runs only for a few steps, once there are such weights.
Each has a bit. A storage is marked with the bits that it still has a graph to, and with the
cuts that lie behind its values.
"""

from __future__ import annotations

import sys
from typing import Any, Iterator

import torch
from torch.multiprocessing.reductions import StorageWeakRef

from .. import stacks
from ..saves import local, storage_of
from ..stacks import Stack
from . import roster
from .roles import Cut, Cuts, after_use, in_use, joined, only

_MOST_OPERATIONS = 200_000
_ARITHMETIC = frozenset({"add", "add_", "sub", "sub_", "rsub", "mul", "mul_", "div", "div_"})
_is_forward_mode_on: Any = getattr(torch._C, "_is_fwd_grad_enabled", lambda: True)


class _Mark:
    def __init__(self, tensor: torch.Tensor) -> None:
        # This frees the values, and keeps another storage from getting the same address.
        self.anchor = StorageWeakRef(tensor.untyped_storage())  # type: ignore[no-untyped-call]
        self.live = self.owner = 0
        self.owned = 0
        """The bits of the suspects whose own storage this is."""
        self.is_learnt = False
        """Whether the marked values were computed from a weight that gets gradients."""
        self.cuts: Cuts = {}
        self.ending: Cut | None = None
        """The cut to blame if a tensor on this storage turns out to have no graph."""
        self.endings: dict[int, tuple[Cut, bool]] = {}
        """The cut that ended each single tensor's graph, and whether any that it has is new."""


class Search:
    def __init__(self, suspects: list[Any]) -> None:
        self._weights = [roster.of(each) for each in suspects]
        self._marks: dict[int, _Mark] = {}
        for position, tensor in enumerate(suspects):
            if mark := self._mark(tensor):
                mark.live = mark.owned = mark.live | 1 << position
                mark.owner = id(tensor)
        self._escaped: Cuts = {}
        self._captured: Cuts = {}
        """The custom Functions that used a graph which was not among their arguments."""
        self._inner = 0
        """The suspects that were applied to a graph of weights that get gradients."""
        self._reached: list[Cuts] = []
        """For each backward pass, the cuts behind its loss."""
        self._latest: list[tuple[int, Stack]] = []
        """The operations whose results still had a graph to a suspect."""
        self._busy: set[object] = set()
        """The calls under which a weight that learns was used."""
        self._operations = 0

    @property
    def is_spent(self) -> bool:
        return self._operations > _MOST_OPERATIONS

    def _mark(self, tensor: torch.Tensor) -> _Mark | None:
        key = storage_of(tensor)
        if key and key not in self._marks:
            self._marks[key] = _Mark(tensor)
        return self._marks.get(key)

    def _state(self, tensor: Any, is_in_function: bool = False) -> tuple[int, Cuts, Cut | None]:
        """The bits that a tensor has a graph to, the cuts behind it, and the one it came from."""
        mark = self._marks.get(storage_of(tensor))
        if mark is None:
            return 0, {}, None
        has_graph = tensor.requires_grad and (not tensor.is_leaf or id(tensor) == mark.owner)
        ending, is_severed = mark.endings.get(tensor._cdata, (mark.ending, False))
        if (has_graph and not is_severed) or is_in_function or not mark.live or ending is None:
            return mark.live, mark.cuts, None
        return 0, joined(mark.cuts, {ending: mark.live}), ending

    def escape(self, tensor: torch.Tensor) -> None:
        live, cuts, _ = self._state(tensor)
        for bits in cuts.values():
            live |= bits
        if live:
            self._escaped = joined(self._escaped, {Cut("number", stacks.here()): live})

    def adopt(self, parameter: torch.Tensor) -> None:
        """A parameter has been given a computed tensor's storage."""
        mark = self._marks.get(storage_of(parameter))
        if mark and mark.owner != id(parameter):
            mark.endings[parameter._cdata] = Cut("detach", stacks.here()), True

    def follow(self, func: Any, args: Any, kwargs: Any, result: Any) -> None:
        self._operations += 1
        name = getattr(func, "__name__", "").partition(".")[0]
        is_blank = name.endswith("_like") or name.startswith("new_")
        if is_blank or local.is_stepping or torch._C._current_autograd_node() is not None:
            return
        inputs = list(_tensors([*args, *kwargs.values()]))
        if name == "_local_scalar_dense":
            self.escape(inputs[0])
            return
        if is_layer := any(map(_gets_gradients, inputs)):
            self._busy.update(stacks.here())
        # A custom Function runs with gradients off, and its result gets a graph afterwards.
        is_in_function = not (_is_forward_mode_on() or torch.is_inference_mode_enabled())
        self._note_order(inputs, result, is_layer)
        live, cuts, ending = self._gather(name, inputs, is_layer, is_in_function)
        is_number = name in _ARITHMETIC and any(isinstance(each, float) for each in args)
        if self._escaped and (name == "lift_fresh" or is_number):
            back = stacks.here()
            cuts = joined(cuts, {c._replace(back=back): b for c, b in self._escaped.items()})
        if live or cuts:
            self._pass_on(name, inputs, result, live, cuts, ending, is_in_function)

    def _note_order(self, inputs: list[Any], result: Any, is_layer: bool) -> None:
        marks = [self._marks.get(storage_of(each)) for each in inputs if each.requires_grad]
        if is_learnt := any(mark and mark.is_learnt for mark in marks):
            for mark in filter(None, map(self._marks.get, map(storage_of, inputs))):
                self._inner |= mark.owned
        if is_learnt or is_layer:
            for mark in filter(None, map(self._mark, _tensors([result]))):
                mark.is_learnt = True

    def _gather(
        self, name: str, inputs: list[Any], is_layer: bool, is_in_function: bool
    ) -> tuple[int, Cuts, Cut | None]:
        live, ending = 0, None
        cuts: Cuts = {}
        for tensor in inputs:
            bits, behind, own = self._state(tensor, is_in_function)
            if is_in_function or torch.is_grad_enabled():
                behind = after_use(behind, name, tensor, inputs, is_layer=is_layer)
            behind = in_use(behind) if is_in_function else behind
            live, cuts, ending = live | bits, joined(cuts, behind), ending or own
        # A cut is harmless once its value has rejoined one that kept the graph to the same weight.
        cuts = only(cuts, ~live) if live else cuts
        return live, cuts, ending

    def _pass_on(
        self,
        name: str,
        inputs: list[Any],
        result: Any,
        live: int,
        cuts: Cuts,
        ending: Cut | None,
        is_in_function: bool,
    ) -> None:
        here = stacks.here() if live else ()
        is_off = not torch.is_grad_enabled() and not is_in_function
        if live and is_in_function:
            own, arguments = _running_function()
            # A checkpoint runs its code again, and so reaches what it has captured.
            for each in inputs if own.kind == "function" else ():
                if each.requires_grad and storage_of(each) not in arguments:
                    self._captured = joined(self._captured, {own: self._state(each, True)[0]})
        else:
            own = Cut("no-grad" if is_off else "detach", here)
        sources = set(map(storage_of, inputs))
        for tensor in _tensors([result]):
            if (mark := self._mark(tensor)) is None:
                continue
            is_view = storage_of(tensor) in sources and not name.endswith("_")
            if is_view and name != "lift_fresh":
                mark.endings[tensor._cdata] = ending or own, ending is not None
                mark.ending = own if live and name == "detach" else mark.ending
            elif live and (is_off or not (tensor.is_floating_point() or tensor.is_complex())):
                lost = {own if is_off else Cut("flat", here): live}
                mark.cuts = joined(joined(mark.cuts, cuts), lost)
            else:
                mark.live, mark.cuts = mark.live | live, joined(mark.cuts, cuts)
                if live:
                    mark.ending = own
                    self._latest.append((live, here))

    def before_pass(self, outputs: Any) -> None:
        cuts: Cuts = {}
        for each in _tensors(outputs):
            live, behind, _ = self._state(each)
            cuts = joined(joined(cuts, behind), only(self._captured, live))
        self._reached.append(cuts)
        self._escaped = {}

    def before_step(self, held: set[int]) -> None:
        """The last pass before a weight's own step is the one that was to train it."""
        for position, weight in enumerate(self._weights):
            if id(weight.origin.thing()) in held and not weight.is_given:
                bit = 1 << position
                found = ([c for c, bits in e.items() if bits & bit] for e in self._reached[::-1])
                weight.loss = next(filter(None, found), None) or weight.loss or self._dead_end(bit)
                weight.follows_held |= bool(self._inner & bit)
        self._escaped = {}

    def _dead_end(self, bit: int) -> list[Cut]:
        stack = next((stack for bits, stack in reversed(self._latest) if bits & bit), None)
        if stack is None:
            return []
        return [Cut("unused", tuple(level for level in stack if level not in self._busy))]


def _gets_gradients(tensor: Any) -> bool:
    """Whether the tensor is a weight that gets gradients, or a view of one."""
    base = tensor if tensor._base is None else tensor._base
    return roster.is_known(base) and roster.of(base).is_given


def _tensors(values: Any) -> Iterator[Any]:
    for value in values:
        for each in value if isinstance(value, (list, tuple)) else (value,):
            if isinstance(each, torch.Tensor):
                yield each


def _running_function() -> tuple[Cut, set[int]]:
    """A cut where the custom Function was applied, and the storages of its arguments."""
    frame: Any = sys._getframe(1)
    inner, kind = 0, "function"
    while frame is not None and frame.f_globals.get("__name__") != "torch.autograd.function":
        inner += bool(stacks.user_file[frame.f_code.co_filename])
        kind = "checkpoint" if "checkpoint" in frame.f_globals.get("__name__", "") else "function"
        frame = frame.f_back
    arguments = _tensors(frame.f_locals.get("args", ())) if frame else ()
    return Cut(kind, stacks.here()[inner if frame else 0 :]), set(map(storage_of, arguments))
