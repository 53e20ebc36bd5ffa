"""How long the server takes for diagnostics after an edit, against a cold check.

    python -m scripts.benchmark_editing FOLDER FILE...

Each file in turn gets a faulty layer put in above its first class, as an unsaved buffer.
"""

from __future__ import annotations

import argparse
import re
import sys
import time
from pathlib import Path

from autofix.engine.cpython import claim_process
from autofix.server.projects import Check, OpenProject
from autofix.workspace.texts import Buffers

FAULTY_LAYER = b"""
import torch

class Gate(torch.nn.Linear):
    def forward(self, x):
        gate = torch.sigmoid(super().forward(x))
        gate *= x
        return gate

"""
ABOVE_A_CLASS = re.compile(rb"^(?=(?:@.*\n)*class )", re.MULTILINE)


def timed(project: OpenProject, buffers: Buffers) -> tuple[float, Check]:
    start = time.process_time()
    check = project.check(buffers)
    return time.process_time() - start, check


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("files", nargs="+")
    options = parser.parse_args()
    claim_process()
    root = options.folder.resolve()
    project, buffers = OpenProject(root, is_cached=False), dict[Path, bytes]()
    cold, first = timed(project, buffers)
    lines = sum(first.files.sources[name].count("\n") for name in first.files.targets)
    print(f"{lines:,} lines; a cold check takes {cold:.1f} s and finds {len(first.findings)}")
    latest = first
    for name in options.files:
        buffers[root / name] = ABOVE_A_CLASS.sub(FAULTY_LAYER, (root / name).read_bytes(), 1)
        seconds, latest = timed(project, buffers)
        print(f"{seconds / cold:.3f} of that, and {len(latest.findings)} found, after {name}")
    is_equal = latest.findings == OpenProject(root, is_cached=False).check(buffers).findings
    print(f"The findings {'equal' if is_equal else 'differ from'} a cold check's.")
    return int(not is_equal)


if __name__ == "__main__":
    sys.exit(main())
