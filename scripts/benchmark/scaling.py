"""How time and memory grow with ten times the files, loops, findings and depth.

    python -m scripts.benchmark.scaling [SHAPE ...]

Start-up, which could hide growth, is taken to be what a project of size one costs.
"""

from __future__ import annotations

import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from scripts.benchmark.measuring import Cost, measure
from scripts.list_findings import AUTOFIX

_IMPORTS = "import torch\nfrom torch import nn\n"
_BLOCK = """
class Block{n}(nn.Module):
    def __init__(self):
        super().__init__()
        self.inner, self.linear = {inner}, nn.Linear(3, 3)

    def forward(self, x):
        h = {made}(self.linear(self.inner(x)))
        h += x
        return h
"""
_LOOP = """
net{n} = Block{block}()
optimizer{n} = torch.optim.SGD(net{n}.parameters(), lr=0.1)
for step in range(100):
    optimizer{n}.zero_grad()
    net{n}(torch.randn(2, 3)).sum().backward()
    optimizer{n}.step()
"""


def _block(n: int, inner: str = "nn.Identity()", *, has_bug: bool = False) -> str:
    return _BLOCK.format(n=n, inner=inner, made="torch.sigmoid" if has_bug else "torch.neg")


def _files(size: int, *, has_bugs: bool = False) -> dict[str, str]:
    models = {f"model{n}.py": _IMPORTS + _block(n, has_bug=has_bugs) for n in range(size)}
    start = _IMPORTS + "from model{n} import Block{n}\n"
    return models | {f"train{n}.py": (start + _LOOP).format(n=n, block=n) for n in range(size)}


def _loops(size: int) -> dict[str, str]:
    loops = (_LOOP.format(n=n, block=0) for n in range(size))
    return {"train.py": _IMPORTS + _block(0) + "".join(loops)}


def _findings(size: int) -> dict[str, str]:
    parts = (_block(n, has_bug=True) + _LOOP.format(n=n, block=n) for n in range(size))
    return {"train.py": _IMPORTS + "".join(parts)}


def _depth(size: int) -> dict[str, str]:
    blocks = (_block(n + 1, f"Block{n}()") for n in range(size))
    loop = _LOOP.format(n=0, block=size)
    return {"train.py": _IMPORTS + _block(0, has_bug=True) + "".join(blocks) + loop}


SHAPES: dict[str, tuple[Callable[[int], dict[str, str]], int]] = {
    "files": (_files, 100),
    "loops": (_loops, 20),
    "findings in a file": (_findings, 10),
    "findings in many files": (lambda size: _files(size, has_bugs=True), 20),
    "depth": (_depth, 10),
}
"""What makes a project of a size, and a usual size."""


def _cost(sources: dict[str, str]) -> Cost:
    with tempfile.TemporaryDirectory() as scratch:
        for name, text in sources.items():
            Path(scratch, name).write_text(text)
        return measure([AUTOFIX, "--check", "--no-cache", "--jobs=1", "."], Path(scratch))


def main() -> None:
    for name in sys.argv[1:] or SHAPES:
        make, size = SHAPES[name]
        least, usual, large = (_cost(make(each)) for each in (1, size, 10 * size))
        time = (large.cpu - least.cpu) / max(usual.cpu - least.cpu, 0.01)
        print(
            f"{name}, {size} to {10 * size}: {usual.cpu:.2f} to {large.cpu:.2f} s,"
            f" {large.cpu / usual.cpu:.1f} x ({time:.1f} x without start-up);"
            f" {usual.megabytes:.0f} to {large.megabytes:.0f} MB",
            flush=True,
        )


if __name__ == "__main__":
    main()
