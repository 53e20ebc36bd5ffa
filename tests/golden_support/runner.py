"""Run programs under real torch, and compare what they did."""

from __future__ import annotations

import json
import math
import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

Mode = Literal["plain", "reference", "accelerator"]

_FLOAT = re.compile(r"-?\d+\.\d*(?:e[-+]?\d+)?|-?\d+e[-+]?\d+")


@dataclass(frozen=True)
class Run:
    error: str | None
    printed: str
    series: dict[str, list[float]]
    """Each optimizer's gradients at each of its steps, and its final parameters."""

    def numbers(self) -> dict[str, list[float]]:
        return {"printed floats": [float(x) for x in _FLOAT.findall(self.printed)], **self.series}

    def difference(self, other: Run) -> str | None:
        """The first way in which two runs differ. A failure or a nan equals nothing."""
        if self.error or other.error:
            return f"a run failed: {self.error or other.error}"
        if _words(self.printed) != _words(other.printed):
            return f"printed {self.printed!r}, not {other.printed!r}"
        ours, theirs = self.numbers(), other.numbers()
        if ours.keys() != theirs.keys():
            return f"only one run has {sorted(ours.keys() ^ theirs.keys())}"
        for name, values in ours.items():
            if len(values) != len(theirs[name]):
                return f"{name}: {len(values)} numbers, not {len(theirs[name])}"
            for a, b in zip(values, theirs[name], strict=True):
                if not math.isclose(a, b, rel_tol=1e-5, abs_tol=1e-6):
                    return f"{name}: {a}, not {b}"
        return None


def _words(printed: str) -> list[str]:
    return _FLOAT.sub("#", printed).split()


class Runner:
    """Talks to one process that imports torch once and forks for each run."""

    def __init__(self) -> None:
        self._server = subprocess.Popen(
            [sys.executable, str(Path(__file__).with_name("server.py"))],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )

    def run(self, project: Path, mode: Mode = "plain") -> Run:
        assert self._server.stdin and self._server.stdout
        print(json.dumps([str(project), mode]), file=self._server.stdin, flush=True)
        return Run(**json.loads(self._server.stdout.readline()))

    def close(self) -> None:
        self._server.communicate()
