"""Print the CPU and wall seconds that the server takes for diagnostics after each edit.

Each named file of the current folder gets a faulty layer above its first class, as an unsaved
buffer. This is a process of its own, as the server is, so that its memory can be told.
"""

from __future__ import annotations

import json
import re
import sys
import time
from pathlib import Path

from autofix.collector import claim_process
from autofix.server.projects import OpenProject

FAULTY_LAYER = b"""
import torch

class Gate(torch.nn.Linear):
    def forward(self, x):
        gate = torch.sigmoid(super().forward(x))
        gate *= x
        return gate

"""
ABOVE_A_CLASS = re.compile(rb"^(?=(?:@.*\n)*class )", re.MULTILINE)


def main(files: list[Path]) -> None:
    claim_process()
    project, buffers = OpenProject(Path.cwd()), dict[Path, bytes]()
    latest, seconds = project.check(buffers), []
    for path in files:
        text, count = ABOVE_A_CLASS.subn(FAULTY_LAYER, path.read_bytes(), 1)
        buffers[path] = text if count else text + FAULTY_LAYER
        cpu, wall = time.process_time(), time.perf_counter()
        latest = project.check(buffers)
        seconds.append((time.process_time() - cpu, time.perf_counter() - wall))
    if latest.findings != OpenProject(Path.cwd(), is_cached=False).check(buffers).findings:
        print("The findings differ from a cold check's.")
        sys.exit(2)
    print(json.dumps(seconds))


if __name__ == "__main__":
    main([Path(name).resolve() for name in sys.argv[1:]])
