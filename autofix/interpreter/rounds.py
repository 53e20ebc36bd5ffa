"""When a loop that is cut short needs fewer rounds than two, and when it needs more."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from operator import sub
from typing import NamedTuple

from autofix import limits
from autofix.domain.autograd import Action
from autofix.domain.tensors import Unknown
from autofix.domain.values import Const, NonTensor, Seq, Value
from autofix.interpreter.machine import Machine


class _Round(NamedTuple):
    new_statements: int
    backward_passes: int
    events: int
    """Steps, clips and the like."""


class RoundWatch:
    """Tells when a further round of one loop would only repeat what the run has seen.

    That is so with gradients off, where no round leaves a graph to the next. It is also so when
    the same calls lead to the loop again, as in a second epoch, and its first round is like both
    of those before. A loop that goes through objects always goes on, as each needs its turn.
    """

    def __init__(self, m: Machine, loop: ast.stmt) -> None:
        self._m, self._loop, self._cut_before = m, loop, m.nesting.cut_loops
        self._start = self._counts()
        self._rounds: list[_Round] = []

    def _counts(self) -> _Round:
        m = self._m
        events = len(m.autograd.backwards), len(m.autograd.events)
        return _Round(len(m.log.statements_with_grad), *events)

    def _route(self) -> tuple[ast.AST, ...]:
        return self._loop, *(node for _, node in self._m.here().stack()[:-1])

    def has_shown_all(self, item: Value) -> bool:
        """To be asked after each round."""
        m, start, self._start = self._m, self._start, self._counts()
        if m.nesting.cut_loops == self._cut_before or not _is_plain(m, item):
            return False
        self._rounds.append(latest := _Round(*map(sub, self._start, start)))
        if not m.autograd.grad_enabled:
            return not any(latest)
        return len(self._rounds) == 1 and m.budget.uniform_loops.get(self._route()) == latest

    def finish(self) -> None:
        """To be called if the loop has run to its end."""
        budget, rounds = self._m.budget, self._rounds
        if any(each.new_statements for each in rounds[1:]):
            budget.varied_loops.add(self._loop)
        is_uniform = len(rounds) == 2 and rounds[0]._replace(new_statements=0) == rounds[1]
        if is_uniform and self._loop not in budget.varied_loops:
            budget.uniform_loops[self._route()] = rounds[1]


def _is_plain(m: Machine, item: Value) -> bool:
    """A batch, or a counter that has not picked an object."""
    if isinstance(item, Seq):
        return all(_is_plain(m, each) for each in item.items)
    if isinstance(item, Unknown):
        is_object = item.node or item.weights or item.optimizer_state
        return not is_object and item not in m.budget.positions
    return isinstance(item, (Const, NonTensor)) and item not in m.budget.positions


def further_rounds(m: Machine, before: int, latest: int) -> Iterator[bool]:
    """Given how many backward passes had run before the loop, and before its latest round.

    Each is True if it is for a carried graph, and False if the updates have only just begun.
    """
    backwards = m.autograd.backwards
    for number in range(limits.FURTHER_ROUNDS):
        is_carried = _hides_carried_graph(m, before, latest)
        if not (is_carried or (not number and before == latest < len(backwards))):
            return
        latest = len(backwards)
        yield is_carried


def _hides_carried_graph(m: Machine, before: int, latest: int) -> bool:
    """Whether the round before the latest was a special one, and left no usual graph.

    A state that starts as zeros needs no gradient, and so no weight is saved on its account. And
    `if i % k == 0` detaches it in the first round.
    """
    autograd = m.autograd
    if not before < latest < len(autograd.backwards):
        return False
    earlier, passes = autograd.backwards[latest - 1], autograd.backwards[latest:]
    since = earlier.point.time
    # A graph from before the loop is shared by all rounds, and a further one shows nothing new.
    began = (0, *earlier.iterations[: len(m.nesting.iterations) + 1])[-1]
    made = (node.point.time for each in passes for node in each.visited if node.holds_buffers)
    is_carried = earlier.retains and any(began < time < since for time in made)
    if not (is_carried or m.nesting.skipped_detach > since):
        return False
    failed = (each.node for each in autograd.violations if each.backward in passes)
    if any(node and node.point.time < since for node in failed):
        return False  # it shows already
    return any(each.action is Action.STEP and each.point.time > since for each in autograd.events)
