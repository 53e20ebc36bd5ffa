"""What a data set in the project costs `autofix run --steps 1`.

python -m scripts.benchmark_data_set [FILES]
"""

from __future__ import annotations

import sys
import tempfile
from pathlib import Path

from scripts.benchmark.measuring import Cost, measure, median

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


def _cost(project: Path) -> Cost:
    command = [sys.executable, "-m", "autofix", "run", "--steps=1", sys.executable, "train.py"]
    return measure(command, project)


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
        rounds = [(_cost(bare), _cost(full)) for _ in range(_ROUNDS)]
    alone, with_data = map(median, zip(*rounds, strict=True))
    for name, without, beside in (
        ("CPU", alone.cpu, with_data.cpu),
        ("wall", alone.wall, with_data.wall),
    ):
        print(
            f"{name}: {without:.2f} s alone, {beside:.2f} s beside {files:,} files, "
            f"{beside / without:.2f} times as long"
        )


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 500_000)
