"""The settings that autofix left for this run, and the events that go back to it."""

from __future__ import annotations

import json
import mmap
import os
import sys
import threading
import time
from collections import defaultdict
from contextlib import suppress
from typing import Any

_IS_LIVE = __package__ != "_autofix_tracer"
"""A live process loads the tracer from where autofix is installed, and gets no files from it."""
FOLDER = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
SETTINGS: dict[str, Any]

if _IS_LIVE:
    FOLDER = os.path.dirname(FOLDER)
    SETTINGS = defaultdict(bool, is_live=True, traces=True, changed_lines={})
else:
    with open(os.path.join(FOLDER, "settings.json"), encoding="utf-8") as _file:
        SETTINGS = {**json.load(_file), "is_live": False, "is_over": False}

held: list[dict[str, object]] = []
"""The events of a live process."""
tallies: dict[str, int] = {}
_counters: dict[str, mmap.mmap] = {}
_said: set[object] = set()


def emit(event: str, **fields: object) -> None:
    """Append an event to this process's file. It is reopened, so a fork or kill loses nothing."""
    record = {"event": event, "time": time.time(), **fields}
    if _IS_LIVE:
        held.append(record)
        return
    line = json.dumps(record) + "\n"
    try:
        with open(os.path.join(FOLDER, f"{os.getpid()}.events"), "ab", buffering=0) as file:
            file.write(line.encode())
    except FileNotFoundError:
        return  # This process has outlived the command, and nobody is listening.


def emit_once(event: str, **fields: object) -> None:
    key = event, repr(fields)
    if key not in _said:
        _said.add(key)
        emit(event, **fields)


def tally(kind: str) -> None:
    """Count what happens too often for an event each. A fork starts its own count."""
    key = f"{os.getpid()}.{kind}.count"
    tallies[key] = tallies.get(key, 0) + 1
    if _IS_LIVE:
        return
    digits = b"%20d" % tallies[key]
    if key in _counters:
        _counters[key][:] = digits
        return
    # A mapped file survives a kill too, and costs no call to the system.
    with suppress(OSError, ValueError), open(os.path.join(FOLDER, key), "w+b", 0) as file:
        file.write(digits)
        _counters[key] = mmap.mmap(file.fileno(), len(digits))


def worker_name() -> str:
    """Names this thread of this process in the same way in every run."""
    processes = sys.modules.get("multiprocessing.process")
    parts = [
        f"rank {os.environ['RANK']}" if "RANK" in os.environ else "",
        processes.current_process().name if processes else "",
        threading.current_thread().name,
    ]
    return ", ".join(part for part in parts if part not in ("", "MainProcess", "MainThread"))
