"""What a data set in the project costs `autofix run --steps 1`.

python -m scripts.benchmark_data_set [FILES]
"""

from __future__ import annotations

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

_PROGRAM = """\
import torch
net = torch.nn.Linear(2, 2)
optimizer = torch.optim.SGD(net.parameters(), lr=0.1)
for _ in range(5):
    optimizer.zero_grad()
    net(torch.randn(3, 2)).sum().backward()
    optimizer.step()
"""
_ROUNDS, _FILES_IN_A_CLASS = 7, 500


def _seconds(project: Path) -> tuple[float, float]:
    """The CPU time of all processes, and the wall time."""
    command = [sys.executable, "-m", "autofix", "run", "--steps=1", sys.executable, "train.py"]
    cpu, wall = sum(os.times()[2:4]), time.monotonic()
    subprocess.run(command, cwd=project, check=True, capture_output=True)
    return sum(os.times()[2:4]) - cpu, time.monotonic() - wall


def main(files: int) -> None:
    with tempfile.TemporaryDirectory() as top:
        bare, full = Path(top, "bare"), Path(top, "full")
        for project in (bare, full):
            (project / ".git").mkdir(parents=True)
            (project / "train.py").write_text(_PROGRAM)
        for first in range(0, files, _FILES_IN_A_CLASS):
            (folder := full / f"data/class{first}").mkdir(parents=True)
            for number in range(first, min(first + _FILES_IN_A_CLASS, files)):
                (folder / f"{number}.jpg").touch()
        rounds = [(_seconds(bare), _seconds(full)) for _ in range(_ROUNDS)]
    for column, name in enumerate(("CPU", "wall")):
        without, beside = (statistics.median(r[side][column] for r in rounds) for side in (0, 1))
        print(
            f"{name}: {without:.2f} s alone, {beside:.2f} s beside {files:,} files, "
            f"{beside / without:.2f} times as long"
        )


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 500_000)
