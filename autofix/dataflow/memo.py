"""Answering questions about the program on demand, though they depend on each other in cycles.

An answer is a set that only grows. A question that is met again while it is being answered gets the
answer so far, and whoever read that is asked again once it has grown. So for `self.h = f(self.h)`,
the first attempt finds what `f` makes, and the second what it passes on.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field
from functools import wraps
from heapq import heappop, heappush
from itertools import count
from typing import Any, Protocol, TypeVar

from autofix import limits

_Member = TypeVar("_Member")


class BoundSpentError(Exception):
    """A question needs more of the program than the limits allow. Its answer may be anything."""


@dataclass(eq=False, slots=True)
class _OpenQuestion:
    compute: Callable[[], Iterable[Any]]
    members: dict[Any, None] = field(default_factory=dict)
    readers: dict[_OpenQuestion, None] = field(default_factory=dict)
    is_stale: bool = False
    has_read_open: bool = False
    """Whether this question's answer rests on one that may still grow."""


class QueryMemo:
    def __init__(self) -> None:
        self._final: dict[Hashable, tuple[Any, ...]] = {}
        self._open: dict[Hashable, _OpenQuestion] = {}
        self._stale: list[tuple[int, int, _OpenQuestion]] = []
        """The questions to ask again, as a heap by size, so that small ones settle first."""
        self._turns = count()
        self._asker: _OpenQuestion | None = None
        self._too_few: dict[Hashable, int] = {}
        """For a question that spent the bound and settled nothing, the steps that it had."""
        self.steps_left = limits.DATAFLOW_STEPS

    def spend(self, steps: int = 1) -> None:
        self.steps_left -= steps
        if self.steps_left < 0:
            raise BoundSpentError

    def answer(self, key: Hashable, compute: Callable[[], Iterable[Any]]) -> tuple[Any, ...]:
        known = self._final.get(key)
        if known is None and self._asker is not None:
            known = self._read(key, compute, self._asker)
        if known is not None:
            # The asker goes through each member. That counts against the next new question.
            self.steps_left -= 1 + len(known)
            return known
        steps, settled = self.steps_left, len(self._final)
        if 0 < steps <= self._too_few.get(key, 0):
            self.spend(steps + 1)  # each candidate of a fix would ask it again
        try:
            self._read(key, compute, None)
            while self._stale:
                _, _, question = heappop(self._stale)
                question.is_stale = False
                self._work_out(question)
            self._final.update((each, tuple(found.members)) for each, found in self._open.items())
        except BoundSpentError:
            if len(self._final) == settled:
                self._too_few[key] = steps
            raise
        finally:
            self._open, self._stale = {}, []
        return self._final[key]

    def _read(
        self, key: Hashable, compute: Callable[[], Iterable[Any]], asker: _OpenQuestion | None
    ) -> tuple[Any, ...]:
        if (question := self._open.get(key)) is None:
            question = self._open[key] = _OpenQuestion(compute)
            self._work_out(question)
            if not question.has_read_open:
                self._final[key] = answer = tuple(self._open.pop(key).members)
                return answer
        if asker is not None:
            asker.has_read_open, question.readers[asker] = True, None
        return tuple(question.members)

    def _work_out(self, question: _OpenQuestion) -> None:
        self.spend()
        outer, self._asker = self._asker, question
        try:
            found = dict.fromkeys(question.compute())
        finally:
            self._asker = outer
        if not found.keys() <= question.members.keys():
            question.members.update(found)
            for reader in question.readers:
                if not reader.is_stale:
                    reader.is_stale = True
                    heappush(self._stale, (len(reader.members), next(self._turns), reader))


class _HasMemo(Protocol):
    memo: QueryMemo


def query(function: Callable[..., Iterable[_Member]]) -> Callable[..., tuple[_Member, ...]]:
    """Memoise a function of the program as a question, whose answers keep their order."""

    @wraps(function)
    def ask(program: _HasMemo, *arguments: Hashable) -> tuple[_Member, ...]:
        return program.memo.answer((function, *arguments), lambda: function(program, *arguments))

    return ask
