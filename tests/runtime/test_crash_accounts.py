"""`autofix run` on programs that die of an error which no finding explains."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from command_line import COMMAND

RANKS = """\
import multiprocessing, os, sys, tempfile
import torch
from torch import nn
from torch.utils.checkpoint import checkpoint

class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.attention = nn.MultiheadAttention(4, 1)
        self.experts = nn.ModuleList(nn.Linear(4, 4) for _ in range(2))  # experts
        self.side, self.cut, self.teacher, self.late, self.stem = (
            nn.Linear(4, 4) for _ in range(5)
        )

    def forward(self, x, is_faulty, rank):
        h = self.attention(x, x, x)[0] + self.late(x) + self.experts[0](x)
        if not (is_faulty and rank):
            h = h + self.experts[1](x)
        side = self.side(h).tanh()  # side
        cut = self.cut(h).tanh()
        with torch.set_grad_enabled(not is_faulty):
            target = self.teacher(x)  # teacher
        h = h + target + checkpoint(self.stem, x, use_reentrant=is_faulty)  # stem
        return h, side, cut

def train(rank, store):
    torch.distributed.init_process_group("gloo", f"file://{store}", rank=rank, world_size=2)
    net = Net()
    wrapped = nn.parallel.DistributedDataParallel(net)
    for step in range(3):
        net.late.requires_grad_(step < 1)
        h, side, cut = wrapped(torch.ones(2, 4), step > 0, rank)
        if step:
            side, cut = 0, cut.detach()  # cut
        (h + side + cut).sum().backward()
        with torch.no_grad():
            wrapped(torch.ones(2, 4), False, rank)

if sys.platform == "linux":
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
with tempfile.TemporaryDirectory() as folder:
    fork = multiprocessing.get_context("fork")
    ranks = [fork.Process(target=train, args=(n, f"{folder}/store")) for n in range(2)]
    [each.start() for each in ranks], [each.join() for each in ranks]
"""

OTHERS = """\
import os, sys, threading
import torch
from torch import nn
from torch.utils.checkpoint import checkpoint

class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.key, self.scale = nn.Linear(4, 4), nn.Parameter(torch.ones(1))
        self.spare = nn.Sequential(nn.Linear(4, 4), nn.Linear(4, 4))  # spare

    def forward(self, x, cache):
        cache.append(self.key(x))  # cache
        return (x @ torch.cat(cache).T).exp()

def idle():
    os.environ.update({"GLOO_SOCKET_IFNAME": "lo"} if sys.platform == "linux" else {})
    store = torch.distributed.HashStore()
    torch.distributed.init_process_group("gloo", store=store, rank=0, world_size=1)
    net = nn.parallel.DistributedDataParallel(Block())
    for _ in range(2):
        net(torch.ones(3, 4), []).sum().backward()

def inputs():
    net, x, z = Block(), torch.ones(3, 4, requires_grad=True), torch.ones(1, requires_grad=True)
    y = net(x, []).sum()
    column = x[:, 1]  # column
    torch.autograd.grad(y, [x, column, x.detach().requires_grad_(), net.scale, z])

def recomputed():
    checkpoint(Block(), torch.ones(3, 4), [], use_reentrant=False).sum().backward()

def unrelated():
    None.data

for target in (idle, inputs, recomputed, unrelated):
    thread = threading.Thread(target=target)
    thread.start(), thread.join()
"""


def at(mark, text):
    lines = enumerate(text.splitlines(), 1)
    return next(f"main.py:{n}" for n, line in lines if line.endswith(f"# {mark}"))


def run(text, *options):
    Path("main.py").write_text(text)
    words = ["run", "--trials=0", "--timeout=60", *options, "--", sys.executable, "main.py"]
    return subprocess.run([COMMAND, *words], capture_output=True, timeout=120)


@pytest.mark.skipif(sys.platform != "linux", reason="it forks, and names the loopback device")
def test_each_unused_layer_is_named_with_its_reason_and_rank(folder):
    done = run(RANKS)
    said = " ".join(done.stderr.decode().split())
    told = {part.split("`")[1]: part for part in said.split(" - ") if "got no gradient on" in part}
    expected = {
        "experts.1": (at("experts", RANKS), "on rank 1: earlier forward passes used it"),
        "side": (at("side", RANKS), "rank 0 and rank 1", "did not reach the loss"),
        "cut": (f"the graph is cut at {at('cut', RANKS)}",),
        "teacher": (f"gradients off at {at('teacher', RANKS)}",),
        "late": ("after the model was wrapped",),
        "stem": (at("stem", RANKS), "reentrant checkpoint"),
    }
    assert told.keys() == expected.keys()
    assert [word for name in told for word in expected[name] if word not in told[name]] == []
    assert "`find_unused_parameters=True` ends the error and hides it" in said
    assert "did not find the cause" not in said
    assert "found no bugs" not in said
    assert done.returncode == 1


def test_idle_layers_unused_inputs_and_a_checkpoint_are_accounted_for(folder):
    report = json.loads(run(OTHERS, "--format=json").stdout)
    idle, inputs, recomputed = (each["causes"] for each in report["run"]["crashes"])
    assert [each.partition(",")[0] for each in idle] == ["`scale`", "`spare`"]
    assert at("spare", OTHERS) in idle[1]
    assert "no forward pass has used it" in idle[1]
    assert [each.partition(",")[0] for each in inputs] == [f"Input {n}" for n in (1, 2, 3, 4)]
    assert f"`select` makes at {at('column', OTHERS)}" in inputs[0]
    assert "detached copy" in inputs[1]
    assert "`Block.scale`" in inputs[2]
    assert "no path to the output" in inputs[3]
    assert "`Block.forward`" in recomputed[0]
    assert at("cache", OTHERS) in recomputed[1]
