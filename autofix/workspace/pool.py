"""A pool of forked processes that survives a worker's death, and leaves no worker behind."""

from __future__ import annotations

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, Future, ProcessPoolExecutor, as_completed
from contextlib import contextmanager, suppress
from typing import Any, TypeVar

from autofix import limits
from autofix.workspace.debugging import is_debugging

Result = TypeVar("Result")

_SECONDS_TO_SEND = 2

_work: Callable[[int], Any]
"""In a worker, the function that does a task. It is inherited, as it cannot be pickled."""
_in_task = threading.Semaphore(0)
"""A lock that a worker can acquire only while a task runs, and so while no result is sent."""


def in_parallel(
    work: Callable[[int], Result], count: int, jobs: int
) -> Iterator[tuple[int, Result | None]]:
    """Each number below `count` with its result, or with None if that task fails even alone."""
    unfinished = set(range(count))
    size = max(1, min(limits.BATCH, count // (8 * jobs)))
    batches = (range(count)[start : start + size] for start in range(0, count, size))
    with _pool(work, jobs) as pool, suppress(BrokenExecutor):
        for future in as_completed([pool.submit(_do, batch) for batch in batches]):
            results = _results(future)
            unfinished -= results.keys()
            yield from results.items()

    # One death fails every waiting task, so only a task that runs alone can be blamed.
    waiting = sorted(unfinished, reverse=True)
    while waiting:
        with _pool(work, 1) as pool:
            while waiting:
                position = waiting.pop()
                results = _results(pool.submit(_do, range(position, position + 1)))
                yield position, results.get(position)
                if not results:
                    break


def _results(future: Future[dict[int, Any]]) -> dict[int, Any]:
    error = future.exception()
    if error and is_debugging() and not isinstance(error, BrokenExecutor):
        raise error
    return {} if error else future.result()


@contextmanager
def _pool(work: Callable[[int], object], jobs: int) -> Iterator[ProcessPoolExecutor]:
    """The workers watch a pipe, which closes when this block ends early or this process dies."""
    reading, writing = os.pipe()
    context = multiprocessing.get_context("fork")
    with (
        open(reading, "rb"),
        ProcessPoolExecutor(jobs, context, _start_worker, (work, reading, writing)) as pool,
        open(writing, "wb"),
    ):
        yield pool
        pool.shutdown()


def _start_worker(work: Callable[[int], object], reading: int, writing: int) -> None:
    global _work
    _work = work
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent alone answers Ctrl-C
    os.close(writing)
    threading.Thread(target=_exit_when_closed, args=(reading,), daemon=True).start()


def _exit_when_closed(pipe: int) -> None:
    os.read(pipe, 1)
    # A living parent would wait forever for the rest of a result that was half sent.
    _in_task.acquire(timeout=_SECONDS_TO_SEND)
    os._exit(1)


def _do(positions: range) -> dict[int, Any]:
    _in_task.release()
    try:
        return {position: _work(position) for position in positions}
    finally:
        _in_task.acquire()
