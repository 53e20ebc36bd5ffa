"""Whether the process that left a file behind is still at work on it."""

from __future__ import annotations

import os


def is_running(number: str) -> bool:
    """Whether a process may be running. On Windows it is taken to, as signal 0 would end it."""
    if not number.isdigit() or os.name == "nt":
        return True
    try:
        os.kill(int(number), 0)
    except ProcessLookupError:
        return False
    except (OSError, OverflowError):
        pass
    return True
