"""The interfaces that start from a bug. It is planted, as a given folder's code is never run."""

from __future__ import annotations

import os
import subprocess
import sys
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path

from scripts.benchmark.checks import Interface, Trials
from scripts.benchmark.measuring import Cost, measure
from scripts.list_findings import AUTOFIX

_NAME, _RULE = "planted_training.py", b"augmented-assign"
_PROGRAM = """\
import torch
from torch import nn

class PlantedBlock(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = nn.Linear(256, 256)

    def forward(self, x):
        h = torch.relu(self.layer(x))
        h += x
        return h

net = nn.Sequential(PlantedBlock(), PlantedBlock(), PlantedBlock())
optimizer = torch.optim.Adam(net.parameters())
for step in range(20):
    optimizer.zero_grad()
    loss = net(torch.randn(64, 256)).square().mean()
    loss.backward()
    optimizer.step()
    print(step, loss.item())
"""
_FIXED = _PROGRAM.replace("h += x", "h = h + x")
_TRAIN = sys.executable, _NAME
_NOTEBOOK = f"""
import IPython
shell = IPython.InteractiveShell.instance()
shell.run_line_magic("load_ext", "autofix")
shell.run_cell({_PROGRAM!r}, store_history=True)
"""


def _explain(trials: Trials) -> Iterator[Cost]:
    crash = subprocess.run(_TRAIN, cwd=trials.folder, capture_output=True, check=False)
    (log := trials.folder.parent / "crash.log").write_bytes(crash.stderr)
    return trials.of(AUTOFIX, "explain", "--format=json", str(log), expected=_RULE)


def _run(trials: Trials) -> Iterator[Cost]:
    return trials.of(AUTOFIX, "run", "--format=json", "--", *_TRAIN, expected=b'"verified": {')


def _verify(trials: Trials) -> Iterator[Cost]:
    return trials.of(AUTOFIX, "verify", "--format=json", "--", *_TRAIN, expected=b'"identical"')


def _apply(trials: Trials) -> Iterator[Cost]:
    made = measure([AUTOFIX, "--dry-run", _NAME], trials.folder, expected=b"@@")
    (patch := trials.folder.parent / "fix.patch").write_bytes(made.output)
    for cost in trials.of(AUTOFIX, "apply", str(patch)):
        assert (trials.folder / _NAME).read_text() == _FIXED
        (trials.folder / _NAME).write_text(_PROGRAM)
        yield cost


def _bot(trials: Trials) -> Iterator[Cost]:
    """A dry run against the tests' stand-in for GitHub, as a real one pauses between writes."""
    from tests.bot.fake_github import TOKEN, UPSTREAM, FakeGitHub
    from tests.bot.people import git

    forge = FakeGitHub(trials.folder.parent / "models.git")
    try:
        git(trials.folder, "init", "--initial-branch=main")
        git(trials.folder, "remote", "add", "origin", str(forge.bare))
        git(trials.folder, "add", "--all")
        git(trials.folder, "add", "--force", _NAME)
        git(trials.folder, "commit", "--message", "Add the project")
        git(trials.folder, "push", "origin", "main")
        where = "--repo", UPSTREAM, "--api-url", f"{forge.site}/api/v3"
        direct = {k: v for k, v in os.environ.items() if not k.lower().endswith("_proxy")}
        environment = direct | {"AUTOFIX_TOKEN": TOKEN}
        for _ in range(trials.repeats):
            command = AUTOFIX, "bot", "--dry-run", *where
            yield measure(command, trials.folder, expected=b"Would", environment=environment)
    finally:
        forge.stop()


def _planted(interface: Interface, *needed: str, program: str = _PROGRAM) -> Interface:
    def timed(trials: Trials) -> Iterator[Cost]:
        Path(trials.folder, _NAME).write_text(program)
        return interface(trials) if all(map(find_spec, needed)) else iter(())

    return timed


CRASHES: dict[str, Interface] = {
    "training alone": _planted(lambda t: t.of(*_TRAIN, expected=b"19 "), "torch", program=_FIXED),
    "explain": _planted(_explain, "torch"),
    "run": _planted(_run, "torch"),
    "verify": _planted(_verify, "torch"),
    "notebook": _planted(
        lambda t: t.of(sys.executable, "-c", _NOTEBOOK, expected=b"%autofix"), "torch", "IPython"
    ),
    "apply": _planted(_apply),
    "bot": _planted(_bot),
}
