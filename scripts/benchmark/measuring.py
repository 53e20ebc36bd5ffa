"""What one command costs."""

from __future__ import annotations

import os
import statistics
import subprocess
import sys
import time
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple


class Cost(NamedTuple):
    cpu: float
    """Seconds, with those of the command's workers."""
    wall: float
    megabytes: float
    """Of its largest process."""
    output: bytes = b""


def measure(
    command: Sequence[str],
    folder: Path,
    *,
    expected: bytes = b"",
    environment: Mapping[str, str] | None = None,
) -> Cost:
    """A command that fails, or does not print what is expected, has no time worth showing."""
    start = time.perf_counter()
    with subprocess.Popen(
        command, cwd=folder, env=environment, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
    ) as process:
        assert process.stdout is not None
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
    wall = time.perf_counter() - start
    if process.returncode not in (0, 1) or expected not in output:
        sys.exit(f"{' '.join(command)} failed, with status {process.returncode}: {output[-500:]!r}")
    return Cost(usage.ru_utime + usage.ru_stime, wall, usage.ru_maxrss / 1024, output)


def median(costs: Iterable[Cost]) -> Cost:
    cpu, wall, megabytes, outputs = zip(*costs, strict=True)
    return Cost(statistics.median(cpu), statistics.median(wall), max(megabytes), outputs[0])
