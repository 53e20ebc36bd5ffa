"""A process that outlives a killed autofix, to end its program and put the files back."""

from __future__ import annotations

import json
import os
import shutil
import signal
import sys
import time
from contextlib import suppress
from pathlib import Path

from autofix.runtime.snapshot import Snapshot

_DYING_SECONDS = 2


def watch(snapshot: Snapshot) -> None:
    """Each line of the input names the run that is under way. `null` is a proper end."""
    group, temporary = 0, ""
    for line in sys.stdin.buffer:
        if (message := json.loads(line)) is None:
            return
        group, temporary = message
    if group:
        _end(group)
        snapshot.restore()
    if temporary:
        shutil.rmtree(temporary, ignore_errors=True)
    snapshot.discard()


def _end(group: int) -> None:
    deadline = time.monotonic() + _DYING_SECONDS
    with suppress(OSError):  # none of it is left
        if not hasattr(os, "killpg"):
            os.kill(group, signal.SIGTERM)
            return
        while time.monotonic() < deadline:
            os.killpg(group, signal.SIGKILL)
            time.sleep(0.02)


if __name__ == "__main__":
    watch(Snapshot(Path(sys.argv[1])))
