"""Sparing a first look at a program the rounds of a loop that would only repeat earlier ones.

Three nested loops of two rounds each make eight updates, though four show every way in which one
update can follow another. Two rounds are alike if they take the same branches, work out the same
numbers, call the same functions and modules, and act on the same parameters.

A run that spares any and meets an incident is made again in full.
"""

from __future__ import annotations

import ast
from operator import sub
from typing import NamedTuple

from autofix.analysis.machine import Machine

_MOST_ROUNDS = 3
"""More than this go over things that we know, such as parameters, and each may matter."""


class _Work(NamedTuple):
    steps: int = 0
    time: int = 0
    course: int = 0
    writes: int = 0
    held: int = 0


def _tally(m: Machine) -> tuple[int, ...]:
    return m.steps, m.time, m.autograd.course, m.autograd.writes, m.autograd.held


class Rounds:
    """One pass through a loop."""

    __slots__ = ("_backwards", "_cut_loops", "_loop", "_m", "_start", "_work", "count")

    def __init__(self, m: Machine, loop: ast.stmt) -> None:
        self._m, self._loop = m, loop
        self._cut_loops, self._backwards = m.cut_loops, len(m.autograd.backwards)
        self._start: tuple[int, ...] = ()
        self._work: tuple[int, ...] = ()
        self.count = 0

    def begin(self) -> None:
        self._start = _tally(self._m)

    def end(self) -> bool:
        """Whether to leave it at this round: the first, which did as the last of a whole pass."""
        m = self._m
        self.count += 1
        # In a forward pass, the rounds are apt to be different layers.
        if not m.is_first_look or m.forwards or m.cut_loops == self._cut_loops:
            return False
        work = self._work = _Work(*map(sub, _tally(m), self._start))
        earlier, backwards = m.last_rounds.get(self._loop, ((), 0))
        # Until a backward pass has followed it, a whole pass has shown nothing.
        if self.count > 1 or work != earlier or backwards == self._backwards:
            return False
        if work.writes and work.held:
            return False  # the next round's writes may spoil what this one has saved
        # Charged all the same, so that the budgets and the enclosing loops see no difference.
        m.steps += work.steps
        m.time += work.time
        m.autograd.course += work.course
        m.autograd.writes += work.writes
        m.autograd.held += work.held
        m.has_spared = True
        return True

    def finish(self) -> None:
        if 1 < self.count <= _MOST_ROUNDS:
            self._m.last_rounds[self._loop] = self._work, self._backwards
        else:
            self._m.last_rounds.pop(self._loop, None)
