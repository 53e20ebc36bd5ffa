"""Each optimizer: what it holds, and what becomes of its gradients between two steps."""

from __future__ import annotations

import weakref
from typing import Any, Iterable, NamedTuple

import torch

from .. import stacks
from ..gradients import parameters
from ..saves import local
from ..stacks import Stack
from . import measures, origins, roster

_MOST_OPTIMIZERS = 200


class Drop(NamedTuple):
    """Gradients that were zeroed before any step of their optimizer."""

    zeroed: Stack
    backward: Stack
    was_read: bool
    was_shared: bool
    """Whether another optimizer stepped on what the same pass gave it."""


class Updates:
    def __init__(self, made: Stack, kind: str) -> None:
        self.made, self.kind, self.era = made, kind, origins.era
        self.index = len(everyone)
        self.stepped: Stack = ()
        self.is_stepping = self.has_closure = self.has_empty_group = False
        self.steps = self.empty_steps = 0
        """The number of steps. Those with no gradient count only since the last that had one."""
        self.rated: set[int] = set()
        """The groups whose learning rate was not zero at some step."""
        self.backward: Stack = ()
        self.first_backward: Stack = ()
        self.waiting: set[int] = set()
        """The ids of the parameters that got a gradient since the last step or zeroing."""
        self.was_read = self.was_shared = self.has_inputs = False
        """The last is about leaves of the pass that are no weights."""
        self.drops: list[Drop] = []
        self.drop: Drop | None = None
        self.unread_drops = self.wasted_steps = self.thinned_steps = self.summed_steps = 0
        self.leftover: tuple[Any, Any, float | None] | None = None
        """A parameter with the gradient that the last step left it, and that one's norm."""


everyone: list[Updates] = []
_states: weakref.WeakKeyDictionary[Any, Updates] = weakref.WeakKeyDictionary()
unread: set[int] = set()
"""The ids of the gradients that nothing has looked at since the last backward pass."""
_unclaimed: list[roster.Weight] = []
"""The weights of the last backward pass, if it reached no optimizer and no step has followed."""


def of(optimizer: Any, made: Stack = ()) -> Updates:
    if optimizer not in _states:
        origins.era += bool(made)
        _states[optimizer] = Updates(made, type(optimizer).__name__)
        if len(everyone) < _MOST_OPTIMIZERS:
            everyone.append(_states[optimizer])
    return _states[optimizer]


def note_holdings(optimizers: Iterable[Any] = ()) -> None:
    for optimizer in optimizers or list(_states):
        for number, group in enumerate(optimizer.param_groups):
            of(optimizer).has_empty_group |= not group["params"]
            for each in group["params"]:
                roster.of(each).holders.add((of(optimizer).index, number))


def has_leftovers() -> bool:
    return any(each.leftover for each in everyone)


def before_pass() -> None:
    for state in list(_states.values()):
        if state.leftover:
            parameter, gradient, norm = state.leftover
            (now,) = measures.norms([parameter.grad])
            is_kept = parameter.grad is gradient() and now and (state.waiting or now == norm)
            state.leftover = state.leftover if is_kept else None


def after_pass(leaves: list[Any], stack: Stack, *, has_inputs: bool) -> None:
    reached, is_claimed = set(map(id, leaves)), has_inputs
    for optimizer, state in list(_states.items()):
        if own := reached.intersection(map(id, parameters(optimizer))):
            state.waiting |= own
            state.backward, state.was_read, state.was_shared = stack, False, False
            state.first_backward = state.first_backward or stack
            state.has_inputs, is_claimed = has_inputs, True
    _unclaimed[:] = () if is_claimed else map(roster.of, leaves)
    unread.clear()
    unread.update(id(each.grad) for each in leaves if each.grad is not None)


def note_reads(args: Any) -> None:
    for given in args:
        for each in given if isinstance(given, (list, tuple)) else (given,):
            if id(each) in unread:
                callers = (frame.f_code.co_name for frame in stacks.library_frames())
                # A step that has a closure is noted only afterwards, and reads for itself.
                if local.is_stepping or any("clip_grad" in name for name in callers):
                    unread.clear()
                else:
                    _lose_sight_of_reads()
                return


def _lose_sight_of_reads() -> None:
    unread.clear()
    for state in list(_states.values()):
        state.was_read = True


def note_zeroing(_: None, owner: Any, *__: Any) -> None:
    unread.clear()
    states = [each for each in everyone if each.waiting]
    if not states:
        return
    is_module = isinstance(owner, torch.nn.Module)
    zeroed = set(map(id, torch.nn.Module.parameters(owner) if is_module else parameters(owner)))
    for state in states:
        if state.waiting <= zeroed:
            # A pass that no step has used may have been made for the gradient of an input.
            is_used = state.was_read or (state.has_inputs and not state.was_shared)
            drop = Drop(stacks.here(), state.backward, is_used, state.was_shared)
            state.drops = [*state.drops[-7:], drop]
            state.unread_drops += not drop.was_read
            state.waiting = set()


def note_step(optimizer: Any) -> None:
    state, held = of(optimizer), parameters(optimizer)
    state.steps += 1
    state.stepped = state.stepped or stacks.here()
    groups = enumerate(optimizer.param_groups)
    state.rated.update(n for n, g in groups if n not in state.rated and g.get("lr", 1) != 0)
    given = [each.grad for each in held if each.grad is not None]
    is_doubtful = state.drops and not state.waiting and state.wasted_steps == state.steps - 1
    is_empty = not given or (is_doubtful and all(n == 0 for n in measures.norms(given)))
    state.empty_steps = state.empty_steps + 1 if is_empty else 0
    lost = [e for e in state.drops if e.backward == state.backward and not e.was_read]
    if is_empty and state.drops:
        state.wasted_steps, state.drop = state.wasted_steps + 1, state.drops[-1]
    elif state.waiting and not state.has_closure and any(not each.was_shared for each in lost):
        state.thinned_steps, state.drop = state.thinned_steps + 1, lost[-1]
    if state.leftover and state.waiting and state.leftover[0].grad is state.leftover[1]():
        state.summed_steps += 1
    for weight in () if state.waiting else _unclaimed:
        weight.missed_by = [*weight.missed_by[-7:], state.index]
    state.waiting, state.drops, _unclaimed[:] = set(), [], ()
    unread.clear()
    for other in everyone:
        other.was_shared = True


def after_step(optimizer: Any) -> None:
    """One gradient is followed for as long as every step has used those of the one before."""
    state = of(optimizer)
    state.leftover = None
    if state.summed_steps == state.steps - 1:
        given = [e for e in parameters(optimizer) if e.grad is not None and roster.of(e).gradient]
        for each in given[-1:]:
            state.leftover = each, weakref.ref(each.grad), measures.norms([each.grad])[0]
