"""Time a training step plainly, under `detect_anomaly` and under `autofix run`.

python scripts/benchmark_tracer.py
"""

from __future__ import annotations

import json
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

ROUNDS = 3
STEPS = 40
WARM_UP = 5
MODES = ("plain", "anomaly", "traced")


def measure(mode: str) -> dict[str, float]:
    """The median CPU milliseconds of an Adam step, for each model."""
    import torch
    from torch import nn

    torch.set_num_threads(1)
    torch.autograd.set_detect_anomaly(mode == "anomaly")

    def stacked(block: Callable[[], list[nn.Module]]) -> nn.Module:
        return nn.Sequential(*(layer for _ in range(3) for layer in block()))

    models = {
        "mlp": (stacked(lambda: [nn.Linear(64, 64), nn.ReLU()]), (32, 64)),
        "conv": (
            stacked(lambda: [nn.Conv2d(16, 16, 3), nn.BatchNorm2d(16), nn.ReLU(inplace=True)]),
            (16, 16, 24, 24),
        ),
        "transformer": (nn.TransformerEncoderLayer(64, 4, 128), (32, 8, 64)),
    }
    medians = {}
    for name, (model, shape) in models.items():
        optimizer, batch, times = torch.optim.Adam(model.parameters()), torch.randn(shape), []
        for _ in range(WARM_UP + STEPS):
            start = time.process_time()
            optimizer.zero_grad()
            model(batch).pow(2).mean().backward()
            optimizer.step()
            times.append(time.process_time() - start)
        medians[name] = 1000 * statistics.median(times[WARM_UP:])
    return medians


def in_new_process(mode: str) -> dict[str, float]:
    with TemporaryDirectory() as folder:
        result = Path(folder, "result.json")
        command = [sys.executable, str(Path(__file__).resolve()), mode, str(result)]
        tracer = [sys.executable, "-m", "autofix", "run", "--"] if mode == "traced" else []
        subprocess.run([*tracer, *command], cwd=folder, check=True, capture_output=True)
        medians: dict[str, float] = json.loads(result.read_text())
        return medians


def main() -> None:
    rounds = [{mode: in_new_process(mode) for mode in MODES} for _ in range(ROUNDS)]
    print(f"{'ms a step':12}" + "".join(f"{mode:>9}" for mode in MODES) + "  traced/anomaly")
    for name in rounds[0]["plain"]:
        times = [statistics.median(each[mode][name] for each in rounds) for mode in MODES]
        print(f"{name:12}" + "".join(f"{t:9.2f}" for t in times) + f"{times[2] / times[1]:16.2f}")


if __name__ == "__main__":
    if sys.argv[1:]:
        Path(sys.argv[2]).write_text(json.dumps(measure(sys.argv[1])))
    else:
        main()
