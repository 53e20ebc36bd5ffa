"""Doing independent tasks on several cores, with the results of doing them in turn."""

from __future__ import annotations

import os
import pickle
import selectors
import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

from autofix import limits

Task = TypeVar("Task")
Result = TypeVar("Result")

_HEADER = 8


@dataclass
class _Worker:
    process: int
    pipe: int
    waiting: list[int]
    """The positions of its tasks that have no result yet, in the order that it does them."""
    received: bytearray = field(default_factory=bytearray)


def available_cores() -> int:
    affinity = getattr(os, "sched_getaffinity", None)
    return len(affinity(0)) if affinity else os.cpu_count() or 1


@dataclass(frozen=True)
class ForkedWorkers:
    """The engine's `Workers`. Forks share the syntax trees parsed so far, so nothing is sent."""

    jobs: int

    def run(
        self, work: Callable[[Task], Result], tasks: Sequence[Task], at_most: int | None = None
    ) -> Iterator[tuple[Task, Result | None]]:
        jobs = min(self.jobs, at_most or self.jobs)
        if jobs < 2 or not hasattr(os, "fork") or threading.active_count() > 1:
            return ((task, work(task)) for task in tasks)
        return _in_parallel(work, tasks, jobs)


def _in_parallel(
    work: Callable[[Task], Result], tasks: Sequence[Task], jobs: int
) -> Iterator[tuple[Task, Result | None]]:
    selector = selectors.DefaultSelector()

    def start(positions: list[int]) -> None:
        if positions:
            worker = _fork(work, tasks, positions)
            selector.register(worker.pipe, selectors.EVENT_READ, worker)

    try:
        batch = max(1, min(limits.BATCH, len(tasks) // (8 * jobs)))
        for number in range(jobs):
            start([n for n in range(len(tasks)) if n // batch % jobs == number])
        while selector.get_map():
            for key, _ in selector.select():
                worker: _Worker = key.data
                data = os.read(worker.pipe, 1 << 16)
                worker.received += data
                for payload in _messages(worker.received):
                    yield tasks[worker.waiting.pop(0)], pickle.loads(payload)
                if not data:
                    selector.unregister(worker.pipe)
                    _reap(worker)
                    yield from ((tasks[position], None) for position in worker.waiting[:1])
                    start(worker.waiting[1:])
    finally:
        for key in list(selector.get_map().values()):
            os.kill(key.data.process, signal.SIGKILL)
            _reap(key.data)
        selector.close()


def _fork(work: Callable[[Task], Result], tasks: Sequence[Task], positions: list[int]) -> _Worker:
    reading, writing = os.pipe()
    process = os.fork()
    if process:
        os.close(writing)
        return _Worker(process, reading, positions)
    try:
        os.close(reading)
        with open(writing, "wb") as pipe:
            for position in positions:
                payload = pickle.dumps(work(tasks[position]))
                pipe.write(len(payload).to_bytes(_HEADER) + payload)
                pipe.flush()
    finally:
        os._exit(0)  # never return into the parent's code, whatever went wrong


def _messages(received: bytearray) -> Iterator[bytes]:
    while len(received) >= _HEADER + (size := int.from_bytes(received[:_HEADER])):
        yield bytes(received[_HEADER : _HEADER + size])
        del received[: _HEADER + size]


def _reap(worker: _Worker) -> None:
    os.close(worker.pipe)
    os.waitpid(worker.process, 0)
