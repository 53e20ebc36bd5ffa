"""What `autofix run --fix` costs from a crash to a verified fix, against the fixed program alone.

python -m scripts.benchmark_run
"""

from __future__ import annotations

import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

_PROGRAM = """\
import torch
from torch import nn

class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = {layer}

    def forward(self, x):
        h = torch.relu(self.layer(x))
        h += x
        return h

net = nn.Sequential(Block(), Block(), Block())
optimizer = torch.optim.Adam(net.parameters())
for step in range(20):
    optimizer.zero_grad()
    loss = net(torch.randn{shape}).square().mean()
    loss.backward()
    optimizer.step()
    print(step, loss.item())
"""
_MODELS = {
    "MLP": ("nn.Linear(256, 256)", (64, 256)),
    "convolutions": ("nn.Conv2d(32, 32, 3, padding=1)", (16, 32, 32, 32)),
    "transformer layers": ("nn.TransformerEncoderLayer(128, 4, 512)", (32, 16, 128)),
}
_ROUNDS = 3


def _seconds(project: str, *arguments: str) -> tuple[float, bytes]:
    """The CPU time of all processes, and the standard output."""
    before = sum(os.times()[2:4])
    done = subprocess.run(
        [sys.executable, *arguments], cwd=project, check=True, capture_output=True
    )
    return sum(os.times()[2:4]) - before, done.stdout


def _round(program: str) -> tuple[float, float]:
    with tempfile.TemporaryDirectory() as project:
        Path(project, "train.py").write_text(program)
        command = "-m", "autofix", "run", "--fix", "--format=json", sys.executable, "train.py"
        repairing, report = _seconds(project, *command)
        if not all(each["fix"]["verified"] for each in json.loads(report)["findings"]):
            sys.exit("the fix was not verified")
        return repairing, _seconds(project, "train.py")[0]


def main() -> None:
    os.environ["OMP_NUM_THREADS"] = "1"
    for name, (layer, shape) in _MODELS.items():
        rounds = [_round(_PROGRAM.format(layer=layer, shape=shape)) for _ in range(_ROUNDS)]
        repairing, plain = map(statistics.median, zip(*rounds, strict=True))
        print(f"{name}: {repairing:.1f} s against {plain:.1f} s, {repairing / plain:.1f} times")


if __name__ == "__main__":
    main()
