"""Seeding each generator as it is made, so that another run of the command draws the same numbers.

A program that sets its own seed does so later, and so keeps its numbers.
"""

from __future__ import annotations

import os
import sys
import zlib
from contextlib import suppress
from itertools import count
from typing import Any, Callable

from .channel import FOLDER, SETTINGS, worker_name

_untouched: list[object] = []
"""The state in which Python's own generator began."""


def _seed_for(library: str) -> int:
    """Processes that have the same name still get different seeds, by the order of their start."""
    name = zlib.crc32(f"{library} {worker_name()}".encode())
    for number in count():
        try:
            os.close(os.open(f"{FOLDER}{os.sep}{name}.{number}.seed", os.O_CREAT | os.O_EXCL))
        except FileExistsError:
            continue
        except OSError:
            number = os.getpid()  # This process has outlived the command.
        break
    return zlib.crc32(f"{SETTINGS['seed']} {name} {number}".encode())


def seed_torch(torch: Any) -> None:
    torch.manual_seed(_seed_for("torch"))
    # `random` is imported before a spawned process knows its name, so it is seeded only now.
    with suppress(KeyError):
        if [sys.modules["random"].getstate()] == _untouched:
            sys.modules["random"].seed(_seed_for("random"))


CALLBACKS: dict[str, Callable[[Any], None]] = {
    "random": lambda module: _untouched.append(module.getstate()),
    "numpy.random": lambda module: module.seed(_seed_for("numpy")),
}
