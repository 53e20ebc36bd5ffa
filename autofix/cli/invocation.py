"""What `run` and `verify` are asked to start."""

from __future__ import annotations

from typing import NamedTuple


class Invocation(NamedTuple):
    """The user's command, and how to run it."""

    words: tuple[str, ...]
    steps: int | None
    timeout: float | None
    unprotected: list[str]
