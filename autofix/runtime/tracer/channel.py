"""The settings that autofix left for this run, and the events that go back to it."""

from __future__ import annotations

import json
import os
import sys
import threading
import time
from contextlib import suppress
from typing import Any

FOLDER = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))

with open(os.path.join(FOLDER, "settings.json"), encoding="utf-8") as _file:
    SETTINGS: dict[str, Any] = json.load(_file)

_said: set[object] = set()
_tallies: dict[str, int] = {}


def emit(event: str, **fields: object) -> None:
    """One file for each process, opened anew each time, so that a fork or a kill loses nothing."""
    line = json.dumps({"event": event, "time": time.time(), **fields}) + "\n"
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
    _tallies[key] = _tallies.get(key, 0) + 1
    with suppress(OSError):
        descriptor = os.open(os.path.join(FOLDER, key), os.O_WRONLY | os.O_CREAT)
        os.write(descriptor, b"%d" % _tallies[key])
        os.close(descriptor)


def worker_name() -> str:
    """Names this thread of this process in the same way in every run."""
    processes = sys.modules.get("multiprocessing.process")
    parts = [
        f"rank {os.environ['RANK']}" if "RANK" in os.environ else "",
        processes.current_process().name if processes else "",
        threading.current_thread().name,
    ]
    return ", ".join(part for part in parts if part not in ("", "MainProcess", "MainThread"))
