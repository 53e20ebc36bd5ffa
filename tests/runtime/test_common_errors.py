"""`autofix explain` on the errors that are not about a saved tensor, with logs from real torch."""

import json
import re
import runpy
import sys
import traceback
import warnings
from pathlib import Path

import pytest
import torch
from command_line import autofix

from autofix.runtime.crashlog.explain import facts_of
from autofix.runtime.crashlog.parser import read_log

HEAD = """\
import random, torch
from torch import nn
from torch.utils.checkpoint import checkpoint
x = torch.ones(2, 3, requires_grad=True)
"""


def log_of(code):
    """With anomaly mode's warning before the traceback, as a terminal shows them."""
    Path("main.py").write_text(HEAD + code)
    with warnings.catch_warnings(record=True) as caught, pytest.raises(RuntimeError) as raised:
        warnings.simplefilter("always")
        runpy.run_path(str(Path("main.py").resolve()))
    printed = [f"{each.message}\n" for each in caught]
    return "".join([*printed, *traceback.format_exception(raised.value)])


def explained(log, *options):
    return json.loads(autofix("explain", "--format=json", *options, "-", input=log.encode()).stdout)


def marked(notes):
    """The marks of the lines that the notes point at, in their order."""
    lines = Path("main.py").read_text().splitlines()
    numbers = (int(re.search(r"main.py:(\d+)", each)[1]) for each in notes)
    return [lines[number - 1].partition("# ")[2] for number in numbers]


DDP = """\
class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.body, self.rare = nn.Linear(3, 3), nn.Linear(3, 3)
        self.pooler = nn.Linear(3, 3)  # idle
        self.target = nn.Linear(3, 3)
    def forward(self, x):
        if x.sum() < 0:
            x = self.rare(x)  # branch
        return self.body(x) - self.target(x).detach()  # cut
net = nn.parallel.DistributedDataParallel(Net())
for _ in range(2):
    net(x).sum().backward()
"""


@pytest.mark.skipif(sys.platform != "linux", reason="it names the loopback device")
@pytest.mark.parametrize(("level", "said"), [("OFF", "numbers 2, 3, 4"), ("INFO", "`pooler.bias`")])
def test_ddps_log_gives_its_parameters_and_the_likely_layers(folder, monkeypatch, level, said):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    dist = torch.distributed
    dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
    dist.set_debug_level(getattr(dist.DebugLevel, level))
    try:
        told = explained(log_of(DDP))["log"]
    finally:
        dist.set_debug_level(dist.DebugLevel.OFF)
        dist.destroy_process_group()
    assert said in told["facts"][1]
    assert marked(told["notes"]) == ["idle", "cut", "branch"]
    assert "`find_unused_parameters=True` ends the error and hides it" in told["advice"][-1]


def test_the_input_that_is_sliced_in_the_call_is_pointed_at(folder):
    told = explained(log_of("torch.autograd.grad(x.sum(), [x, x[:, 1]])\n"))["log"]
    assert told["notes"][0].startswith("Look at `x[:, 1]`")
    assert "`allow_unused=True`" in told["advice"][-1]


def test_a_checkpoint_that_saves_fewer_tensors_is_traced_to_its_state(folder):
    code = """\
calls = []
def block(h):
    own = []
    own.append(h)
    calls.append(1)  # state
    return h.exp().exp() if len(calls) == 1 else h.exp()
checkpoint(block, x, use_reentrant=False).sum().backward()  # call
"""
    told = explained(log_of(code))["log"]
    assert told["facts"][1] == "It saved 2 tensors at first, and then 1."
    assert marked(told["notes"]) == ["state", "call"]


def test_a_checkpoints_change_of_dtype_is_told(folder):
    code = """\
kinds = [torch.float32, torch.float64]
checkpoint(lambda h: h.to(kinds.pop()).exp(), x, use_reentrant=False).sum().backward()
"""
    assert "float64 became float32" in facts_of(read_log(log_of(code)))[1]


HOOKED = """\
layers = [nn.Linear(3, 3), nn.ReLU(inplace=True)]
getattr(layers, "__getitem__")(eval("{}")).register_full_backward_hook(print)  # hook
h = layers[0](x)
"""


def test_no_copy_is_offered_where_the_hook_makes_its_view_inside_the_call(folder):
    report = explained(log_of(HOOKED.format(1) + "h = layers[1](h)\n"), "--unsafe-fixes")
    assert report["findings"] == []
    assert "`register_full_backward_hook`" in report["log"]["facts"][0]
    assert marked(report["log"]["notes"]) == ["hook"]


def test_the_users_own_write_to_a_hooked_view_gets_a_fix_that_ends_the_crash(folder):
    report = explained(log_of(HOOKED.format(0) + "h += 1\n"), "--fix", "--unsafe-fixes")
    assert "`register_full_backward_hook`" in report["findings"][0]["why"]
    runpy.run_path("main.py")


def test_a_line_that_saves_and_writes_is_suspected_and_its_write_keeps_its_effect(folder):
    code = """\
def shift(h, v):
    h -= (h @ v)[..., None] * v
with torch.autograd.set_detect_anomaly(True):
    y = x * 1
    eval("shift")(y, torch.ones(3, requires_grad=True))
    y.sum().backward()
"""
    report = explained(log_of(code), "--fix", "--unsafe-fixes")
    assert [each["line"] for each in report["findings"]] == [6]
    assert runpy.run_path("main.py")["y"].unique().tolist() == [-2]


MEMORY = """\
net, memory = nn.Linear(3, 3), torch.zeros(2, 3)
optimizer = torch.optim.SGD(net.parameters(), 0.1)
for _ in range(3):
    read = net(memory)
    memory[0] = read[0].tanh()
    optimizer.zero_grad()
    (read + memory).sum().backward()
    optimizer.step()
"""


def test_only_the_finding_that_raises_the_logs_error_fits(folder):
    report = explained(log_of(MEMORY))
    rules = {each["fingerprint"]: each["rule"] for each in report["findings"]}
    assert sorted(rules.values()) == ["carried-state", "indexed-write"]
    assert [rules[each] for each in report["log"]["fitting"]] == ["indexed-write"]


@pytest.mark.parametrize(
    ("code", "cured", "places"),
    [
        ("y = (x - 1).pow(2).sum().sqrt()  # root", ["`sqrt`"], ["root"]),
        ("y = (x * 2).acos().sum() / 2  # arc", ["`acos`"], ["arc"]),
        ("d = (x - 1) ** 2  # square\n    y = d.sum().sqrt()  # root", [], ["square", "root"]),
    ],
)
def test_a_nan_gets_the_cure_of_the_operation_that_can_cause_it(folder, code, cured, places):
    program = f"with torch.autograd.set_detect_anomaly(True):\n    {code}\n    y.backward()\n"
    told = explained(log_of(program))["log"]
    assert [each.split()[1] for each in told["advice"] if each.startswith("If `")] == cured
    assert marked(told["notes"]) == places


def test_a_likely_cause_in_a_notebook_is_given_by_its_cell(folder):
    code = "y = x.sum()\ntorch.autograd.grad(y, x[:, 1])\n"
    log = log_of(code).replace(str(Path("main.py").resolve()), "<ipython-input-2>")
    Path("main.py").unlink()
    cells = [{"cell_type": "code", "source": each} for each in (HEAD, code)]
    Path("n.ipynb").write_text(json.dumps({"cells": cells, "nbformat": 4}))
    assert "(n.ipynb:cell 2, line 2)" in explained(log)["log"]["notes"][0]
