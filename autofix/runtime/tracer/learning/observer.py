"""When to look: after backward passes and around steps, ever more seldom as a run goes on."""

from __future__ import annotations

import atexit
import os
import sys
import weakref
from contextlib import contextmanager
from typing import Any, Iterator

import torch
from torch.optim import optimizer as optimizers

from .. import graphs, stacks, writes
from ..channel import SETTINGS
from ..gradients import parameters
from ..graphs import Node
from ..patches import EngineProxy, patch
from . import account, cuts, flats, layout, listening, measures, origins, overflows, roster, updates
from .listening import after, guarded

_ROUTINE = 8
"""After this many passes from one line, only samples of them are looked at closely."""
_SEARCHED_STEPS = (1, 4, 16)
"""A search for cuts starts after each of these steps, if a weight's case is still open."""
_LAID_OUT_PASSES = 3
_MOST_EXTRA_ACCOUNTS = 50


class _Route:
    """The backward passes that one chain of calls starts."""

    def __init__(self) -> None:
        self.passes, self.has_inputs = 0, False
        self.leaves: list[Any] | None = None


class _State:
    def __init__(self) -> None:
        self.process = self.passes = self.extra_accounts = 0
        self.has_news = self.has_stepped = self.sees_escapes = False
        self.routes: dict[stacks.Stack, _Route] = {}
        self.hooks: list[Any] = []
        self.search: cuts.Search | None = None
        self.searched_until: tuple[updates.Updates, int] | None = None
        self.latest_backward: stacks.Stack = ()


_state = _State()


def watch() -> None:
    """Start observing. Call it before the other engines are installed, which keep its graph."""
    variable: Any = torch.autograd.Variable
    patch(variable, "_execution_engine", _Engine(variable._execution_engine))
    if SETTINGS["is_live"]:
        older = origins.adopt_existing()
        origins.era += bool(older)
        for each in older:
            updates.of(each)
    origins.watch()
    writes.follower = _follow_setup
    after(torch.optim.Optimizer, "add_param_group", _note_group)
    after(torch.optim.Optimizer, "zero_grad", updates.note_zeroing)
    after(torch.nn.Module, "zero_grad", updates.note_zeroing)
    _state.hooks.append(optimizers.register_optimizer_step_pre_hook(_before_step))
    _state.hooks.append(optimizers.register_optimizer_step_post_hook(_after_step))
    if not SETTINGS["is_live"]:
        atexit.register(finish)


def finish(*, may_go_on: bool = False) -> None:
    """Send the last account, and stop watching."""
    _send_last(may_go_on or (SETTINGS["is_live"] and not SETTINGS["has_ended"]))
    listening.is_deaf, writes.follower, _state.search = True, None, None
    while _state.hooks:
        _state.hooks.pop().remove()


@guarded
def _send_last(may_go_on: bool) -> None:
    if _state.process == os.getpid():
        # Where the training goes on out of sight, what has not happened in it may yet.
        _survey(is_final=not may_go_on)


@contextmanager
def _unseen() -> Iterator[None]:
    with writes.unwatched(), torch.no_grad():
        yield


def _is_sampled(count: int) -> bool:
    """Whether the pass with this number is sampled: 1, 2, 3, 4, 8, 16 and so on are."""
    return count == 3 or not count & (count - 1)


def _survey(*, is_final: bool = False) -> None:
    with _unseen():
        overflows.look_for_harm()
        updates.note_holdings()
        roster.survey()
    account.send(_state.passes, is_final=is_final)
    _state.has_news = False


def _survey_if_due(count: int) -> None:
    """A process may be killed at any time, so news goes out at once."""
    if _is_sampled(count):
        _survey()
    elif _state.has_news and _state.extra_accounts < _MOST_EXTRA_ACCOUNTS:
        _state.extra_accounts += 1
        _survey()


def _enlist() -> None:
    if _state.process != os.getpid():
        _state.process = os.getpid()
        # A forked worker skips `atexit`.
        utilities = sys.modules.get("multiprocessing.util")
        if utilities and not SETTINGS["is_live"]:
            utilities.Finalize(None, finish, exitpriority=0)


def _note_group(_: None, optimizer: Any, *__: Any) -> None:
    updates.of(optimizer, stacks.here())


class _Engine(EngineProxy):
    """Stands in for autograd's engine, to look at the gradients that each pass leaves."""

    def run_backward(self, outputs: Any, seeds: Any, *rest: Any, **named: Any) -> Any:
        accumulates = named.get("accumulate_grad", True)
        is_outer = torch._C._current_autograd_node() is None
        if accumulates and is_outer:
            _before_pass(outputs)
        try:
            result = self._engine.run_backward(outputs, seeds, *rest, **named)
        except RuntimeError as error:
            _after_error(error, outputs, seeds)
            raise
        if accumulates:
            _after_pass(outputs, seeds, rest[2] if len(rest) > 2 else named.get("inputs"), is_outer)
        return result


@guarded
def _before_pass(outputs: Any) -> None:
    _enlist()
    if overflows.source or _state.search or updates.has_leftovers():
        with _unseen():
            _state.has_news |= overflows.look_for_harm()
            updates.before_pass()
            if _state.search:
                _state.search.before_pass(outputs)


@guarded
def _after_error(error: BaseException, outputs: Any, seeds: Any) -> None:
    _enlist()
    with _unseen():
        if overflows.after_error(error, outputs, seeds):
            _survey()


@guarded
def _after_pass(outputs: Any, seeds: Any, inputs: Any, is_outer: bool) -> None:
    stack = _state.latest_backward = stacks.here()
    _state.passes += is_outer
    route = _state.routes.get(stack) or _state.routes.setdefault(stack, _Route())
    route.passes += 1
    leaves = _routine_leaves(route) if is_outer else None
    if leaves is None:
        leaves = _look_at_pass(outputs, seeds, inputs, stack, route)
    updates.after_pass(leaves, stack, has_inputs=route.has_inputs)
    _choose_follower()
    # Where a step follows each pass, the step's account will do.
    if is_outer and not (_state.has_stepped and route.passes > 1 and not overflows.source):
        _survey_if_due(_state.passes)
    _state.has_stepped = False


def _routine_leaves(route: _Route) -> list[Any] | None:
    """A line that keeps making passes is taken to reach the same weights, if all is finite."""
    if route.passes <= _ROUTINE or _is_sampled(route.passes) or route.leaves is None:
        return None
    leaves = [each() for each in route.leaves]
    gradients = [getattr(each, "grad", None) for each in leaves]
    if overflows.source or any(type(each) is not torch.Tensor for each in gradients):
        return None
    with writes.unwatched():
        return leaves if overflows.is_sound(gradients) else None


def _look_at_pass(
    outputs: Any, seeds: Any, inputs: Any, stack: stacks.Stack, route: _Route
) -> list[Any]:
    roots = graphs.roots_of(outputs)
    nodes = graphs.below(roots)
    reached = [node.variable for node in nodes if hasattr(node, "variable")]
    if inputs:
        wanted = set(map(id, inputs))
        reached = [each for each in reached if id(each) in wanted]
    if route.passes == 1:
        updates.note_holdings()
    leaves = list(filter(_is_weight, reached))
    route.has_inputs = len(leaves) < len(reached)
    with _unseen():
        gradients = [each.grad for each in leaves]
        norms = measures.norms(gradients)
        _note_leaves(roots, nodes, leaves, norms, stack)
        _state.has_news |= overflows.after_pass(outputs, seeds, nodes, leaves, norms)
        is_plain = not roster.is_sharded and measures.are_plain(gradients)
    route.leaves = list(map(weakref.ref, leaves)) if is_plain else None
    return leaves


def _is_weight(leaf: Any) -> bool:
    """Other leaves are inputs, unless an optimizer or a module holds them."""
    return isinstance(leaf, torch.nn.Parameter) or roster.is_known(leaf) or origins.is_field(leaf)


def _note_leaves(
    roots: list[Node],
    nodes: list[Node],
    leaves: list[Any],
    norms: list[float | None],
    stack: stacks.Stack,
) -> None:
    starved, is_any_young = [], False
    for leaf, norm in zip(leaves, norms):
        weight = roster.of(leaf)
        was_nonzero = weight.is_nonzero
        is_any_young |= weight.passes < _LAID_OUT_PASSES
        weight.passes, weight.backward = weight.passes + 1, weight.backward or stack
        if leaf.grad is not None:
            weight.note_gradient(norm, is_at_step=False)
        _state.has_news |= weight.is_nonzero and not was_nonzero
        if not weight.is_nonzero and _is_sampled(weight.passes):
            starved.append(leaf)
    if starved:
        flats.explain(roots, nodes, starved)
    if is_any_young:
        layout.note(roots)


@guarded
def _before_step(optimizer: Any, args: Any, kwargs: Any) -> None:
    state = updates.of(optimizer)
    if not state.is_stepping:  # Otherwise this is its `super().step()`.
        state.is_stepping = True
        state.has_closure = any(map(callable, (*args[1:], kwargs.get("closure"))))
        if not state.has_closure:
            _look_at_step(optimizer, state)


def _look_at_step(optimizer: Any, state: updates.Updates) -> None:
    _enlist()
    held = parameters(optimizer)
    updates.note_step(optimizer)
    if is_sampled := _is_sampled(state.steps):
        updates.note_holdings([optimizer])
    if given := [e for e in held if (is_sampled or not _has_learnt(e)) and e.grad is not None]:
        with _unseen():
            norms = measures.norms([each.grad for each in given])
        for each, norm in zip(given, norms):
            _state.has_news |= norm != 0 and not _has_learnt(each)
            roster.of(each).note_gradient(norm, is_at_step=True)
    if _state.search:
        _state.search.before_step(set(map(id, held)))


def _has_learnt(parameter: Any) -> bool:
    return roster.of(parameter).is_stepped


@guarded
def _after_step(optimizer: Any, *_: Any) -> None:
    state = updates.of(optimizer)
    if not state.is_stepping:
        return
    state.is_stepping, _state.has_stepped = False, True
    if state.has_closure:
        _look_at_step(optimizer, state)
    state.backward = state.backward or _state.latest_backward
    updates.after_step(optimizer)
    if overflows.source:
        with _unseen():
            _state.has_news |= overflows.after_step()
    _steer_search(optimizer, state)
    _survey_if_due(state.steps)


def _steer_search(optimizer: Any, state: updates.Updates) -> None:
    if _state.searched_until and _state.searched_until[0].steps >= _state.searched_until[1]:
        _end_search()
    if state.steps in _SEARCHED_STEPS and any(map(_is_open, parameters(optimizer))):
        _watch_escapes()
        held = [tensor for weight, tensor in roster.living() if weight.holders]
        _state.search = cuts.Search(list(filter(_is_open, held)))
        _state.searched_until = state, state.steps + 2
    _choose_follower()


def _watch_escapes() -> None:
    """Watch the methods that take a tensor's values out of every dispatch mode's sight."""
    if _state.sees_escapes:
        return
    _state.sees_escapes = True
    for name in ("numpy", "tolist", "__float__"):
        after(torch.Tensor, name, _note_escape)
    after(torch.nn.Parameter, "__new__", lambda made, *_: _note_adoption(made))
    after(torch.nn.Parameter, "__setattr__", lambda _, own, name, __: _note_adoption(own, name))


def _note_adoption(parameter: Any, attribute: str = "data") -> None:
    if _state.search and attribute == "data":
        _state.search.adopt(parameter)


def _note_escape(_: Any, tensor: Any) -> None:
    # The tracer reads values too, with its mode off.
    if _state.search and torch._C._len_torch_dispatch_stack():
        with writes.unwatched():
            _state.search.escape(tensor)


def _is_open(parameter: Any) -> bool:
    weight = roster.of(parameter)
    return bool(parameter.requires_grad) and not weight.is_given and not weight.loss


def _end_search() -> None:
    _state.search = _state.searched_until = None


def _choose_follower() -> None:
    writes.follower = _follow if _state.search or updates.unread else None


@guarded
def _follow_setup(func: Any, args: Any, *_: Any) -> None:
    """Follow an operation that comes before the program's first backward pass or step."""
    if func is torch.ops.aten.copy_.default:
        origins.note_filling(args[0])


@guarded
def _follow(func: Any, args: Any, kwargs: Any, result: Any) -> None:
    if updates.unread:
        updates.note_reads(args)
    if _state.search:
        _state.search.follow(func, args, kwargs, result)
        if _state.search.is_spent:
            _end_search()
