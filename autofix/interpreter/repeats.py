"""Sparing an inner loop its second round, while the loop around it only repeats itself.

The first epoch runs two batches, which shows what one batch carries to the next. The second epoch
is there to show what one epoch carries to the next, and one batch is enough for that. Otherwise
loops that are nested n deep would run their body 2 ** n times.
"""

from __future__ import annotations

import ast
from operator import sub

from autofix.interpreter.machine import Machine
from autofix.interpreter.state import RoundWork


def experience(m: Machine) -> int:
    """A count that grows whenever the run does something for the first time."""
    log = m.log
    done = len(log.statements) + len(log.statements_with_grad)
    return done + len(log.flags) + len(log.tests) + len(m.chooser.branches)


def _work(m: Machine) -> RoundWork:
    return RoundWork(len(m.autograd.events), m.autograd.saves, len(m.autograd.violations))


class Repeats:
    """A watcher of one execution of a loop, which tells whether a round would only repeat."""

    def __init__(self, m: Machine, loop: ast.stmt) -> None:
        self._m, self._loop = m, loop
        self._began, self._steps, self._passes = m.time, m.budget.steps, len(m.autograd.backwards)
        self._before = self._first = _work(m)
        self._conditions = 0

    def note_round(self, number: int) -> None:
        """Note what the round that has just ended did to autograd. Rounds count from one."""
        m, first = self._m, self._first
        before, self._before = self._before, _work(m)
        work = RoundWork(*map(sub, self._before, before))
        if number == 1:
            self._first, self._conditions = work, len(m.log.conditions)
            return
        is_alike = number == 2 and work == first and len(m.log.conditions) == self._conditions
        steady = m.nesting.steady_loops
        steady[self._loop] = first if is_alike and steady.get(self._loop, first) == first else None

    def skips_second_round(self) -> bool:
        """Whether the second round can be left out.

        It is then still charged, so that every budget ends where it would with it.
        """
        m = self._m
        if m.log.is_observed:
            return False  # an edit may change what repeats, and its run is compared with this one
        is_steady = m.nesting.steady_loops.get(self._loop) == self._first
        if not is_steady or m.nesting.repeats_since != experience(m) or self._shares_a_graph():
            return False
        m.budget.steps += m.budget.steps - self._steps
        return True

    def _shares_a_graph(self) -> bool:
        """Whether the next round may meet what this one has saved, or has freed."""
        passes = self._m.autograd.backwards[self._passes :]
        if not passes:
            return self._first.saves > 0
        return any(each.retains for each in passes) or any(
            node.holds_buffers and node.point.time <= self._began
            for each in passes
            for node in each.visited
        )
