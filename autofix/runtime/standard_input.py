"""Giving each run of a command the standard input that the first one got."""

from __future__ import annotations

import os
import stat
import tempfile
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import IO

from autofix.workspace.writing import signals_held

_CHUNK_BYTES = 1 << 16


class StandardInput:
    """A file is rewound for each run. What comes from a pipe or a terminal is recorded."""

    def __init__(self) -> None:
        mode = 0
        with suppress(OSError):
            mode = os.fstat(0).st_mode
        self._start = os.lseek(0, 0, os.SEEK_CUR) if stat.S_ISREG(mode) else None
        self._is_pipe = stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode)
        self._record_lock, self._source_lock = threading.Lock(), threading.Lock()

    @cached_property
    def _record(self) -> IO[bytes]:
        return tempfile.TemporaryFile()

    def add_typed(self, lines: Iterable[str]) -> None:
        """Records the answers that the user gave to `input()` on a terminal."""
        if not self._is_pipe:
            self._append("".join(f"{line}\n" for line in lines).encode(errors="surrogateescape"))

    @contextmanager
    def descriptor(self, *, is_visible: bool) -> Iterator[int | None]:
        """Yields `stdin` for one run. Only a run whose prompts are visible gets the terminal."""
        if self._start is not None:
            os.lseek(0, self._start, os.SEEK_SET)
        if self._start is not None or (is_visible and not self._is_pipe):
            yield None
            return
        reading, writing = os.pipe()
        with signals_held():  # The thread inherits the mask, so signals go to the main thread.
            threading.Thread(target=self._feed, args=(writing,), daemon=True).start()
        try:
            yield reading
        finally:
            os.close(reading)

    def _feed(self, descriptor: int) -> None:
        position = 0
        with suppress(OSError), open(descriptor, "wb", buffering=0) as pipe:
            while chunk := self._recorded(position) or self._read_on(position):
                position += pipe.write(chunk)

    def _read_on(self, position: int) -> bytes:
        with self._source_lock:  # The thread of an earlier run may still wait for the pipe.
            if self._is_pipe and not self._recorded(position):
                self._append(os.read(0, _CHUNK_BYTES))
        return self._recorded(position)

    def _recorded(self, position: int) -> bytes:
        with self._record_lock:
            self._record.seek(position)
            return self._record.read(_CHUNK_BYTES)

    def _append(self, data: bytes) -> None:
        with self._record_lock:
            self._record.seek(0, os.SEEK_END)
            self._record.write(data)
