"""Bugs that hang on two tensors being one, each beside look-alikes that torch accepts."""

import pytest
from snippets import execute, interpret

from autofix.engine.fixpoint import repair
from autofix.model.hazards import HazardKind

pytestmark = pytest.mark.filterwarnings("ignore")

OVERWRITTEN = HazardKind.OVERWRITTEN, "modified by an inplace operation"
VIEW = HazardKind.VIEW_WRITE, "is a view and is being modified inplace"
OVERLAP = HazardKind.VIEW_WRITE, "more than one element"
FREED = HazardKind.FREED, "a second time"


@pytest.fixture(autouse=True)
def _no_command_line(monkeypatch):
    monkeypatch.setattr("sys.argv", ["main.py"])


def piece(dim, sizes):
    return f"""
s, mask, flat = torch.rand(2, 6, 4), torch.rand(2, 3, 4), torch.rand(2, 3, 4).flatten(0, 1)
b, n, c = s.shape
p, q, r = mask.shape
u, v, w = flat.view(-1, 2, 2).shape
part = net(s).chunk(2, dim={dim})[0].reshape({sizes})
part *= 2
"""


def indexed(index):
    return f"h = net(x).tanh()\nfor i in {index}:\n    h[i][0] = 0\nh.sum().backward()"


def dropout(default, layer, between=""):
    return f"""
import argparse
parser = argparse.ArgumentParser()
parser.add_argument("-d", "--drop-rate", type=float, default={default})
options = parser.parse_args()
{between}
h = net(x).relu()
h = {layer}
h += 1
h.sum().backward()
"""


def lent(tables, written):
    return f"""
own = net.weight
fast = {{name: each.clone() for name, each in net.named_parameters()}}
y = torch.func.functional_call(net, {tables}, (net.bias * x,))
with torch.no_grad():
    {written} -= 1
y.sum().backward()
"""


def converted(order):
    steps = {"pass": "y.sum().backward()", "step": "opt.step()"}
    return (
        "model = nn.SyncBatchNorm.convert_sync_batchnorm(nn.Sequential(net, net))\n"
        "model(x).sum().backward()\ny = model(x)\n" + "\n".join(steps[each] for each in order)
    )


def checkpoints(loss, shared="net(x).tanh()", flag=", use_reentrant=True"):
    return f"""
from torch.utils.checkpoint import checkpoint
h = {shared}
def run(function, *given):
    return checkpoint(function, *given{flag})
def add(v):
    return v + h
({loss}).sum().backward()
"""


TWICE = "run(add, run(add, net(x)))"


def hooked(rest, method="register_full_backward_hook"):
    return f"act = nn.ReLU(True)\nhandle = net.{method}(lambda *given: None)\n{rest}"


def expanded(sizes, write):
    return f"e = net(x).unsqueeze(0).expand({sizes})\n{write}"


BUGS = {
    "a chunk's last axis is split": (VIEW, piece(-1, "b, n, 2, -1")),
    "a chunk's outer axes are merged": (VIEW, piece(-1, "-1, 2")),
    "a chunk of rows is flattened": (VIEW, piece(0, "-1")),
    "a chunk gets the shape of another batch": (VIEW, piece(1, "p, q, r")),
    "an index from arange": (OVERWRITTEN, indexed("torch.arange(2)")),
    "an index from a literal": (OVERWRITTEN, indexed("torch.tensor([0, 1])")),
    "an index from where": (OVERWRITTEN, indexed("torch.where(x > 0)[0]")),
    "a column of nonzero": (OVERWRITTEN, indexed("(x > 0).nonzero()[:, 0]")),
    "a rate that defaults to zero": (OVERWRITTEN, dropout(0.0, "F.dropout(h, options.drop_rate)")),
    "the same in a layer": (OVERWRITTEN, dropout(0, "nn.Dropout(options.drop_rate)(h)")),
    "a lent weight": (OVERWRITTEN, lent("fast", "fast['weight']")),
    "a weight that is not replaced": (OVERWRITTEN, lent("{'bias': fast['bias']}", "own")),
    "a converted model": (OVERWRITTEN, converted(["step", "pass"])),
    "two checkpoints read one tensor": (FREED, checkpoints(TWICE)),
    "they are reentrant by default": (FREED, checkpoints(TWICE, flag="")),
    "the loss reads it too": (FREED, checkpoints("run(add, net(x)) + h")),
    "it comes in a list": (FREED, checkpoints("run(lambda v, l: v + l[0], net(x), [h]) + h")),
    "a hooked module's output": (VIEW, hooked("act(net(x))")),
    "the same with a pre-hook": (VIEW, hooked("act(net(x))", "register_full_backward_pre_hook")),
    "a hooked module's input": (VIEW, hooked("h = net.bias * x\nact(h)").replace("net.r", "act.r")),
    "an expanded tensor": (OVERLAP, expanded("x.size(0), -1, -1", "e += 1")),
    "a column of it": (OVERLAP, expanded("3, 4, 4", "e[:, 0] *= 2")),
}
LOOK_ALIKES = {
    "a chunk's last axis is merged": piece(-1, "b, -1"),
    "a chunk's gap is merged": piece(1, "-1, c"),
    "a chunk gets the shape of a flat batch": piece(1, "u, v, w"),
    "a chunk's sizes are swapped": piece(1, "q, p, r"),
    "an index with a dimension": indexed("(x[0] > -9).nonzero()"),
    "a row of a literal": indexed("torch.tensor([[0, 1]])"),
    "a flag": indexed("torch.ones(2, dtype=torch.bool)"),
    "a rate that defaults to more": dropout(0.1, "F.dropout(h, options.drop_rate)"),
    "a rate that is set": dropout(0.0, "F.dropout(h, options.drop_rate)", "options.drop_rate = .1"),
    "a default that is replaced": dropout(
        0.0,
        "F.dropout(h, options.drop_rate)",
        "parser.set_defaults(drop_rate=0.1)\noptions = parser.parse_args()",
    ),
    "a rate that is compared": dropout(
        0.0, "F.dropout(h, options.drop_rate) if options.drop_rate > 0 else h * 1"
    ),
    "a rate that is tested": dropout(
        0.0, "F.dropout(h, options.drop_rate) if options.drop_rate else h * 1"
    ),
    "a weight that is replaced": lent("fast", "own"),
    "a weight that is not lent": lent("{'bias': fast['bias']}", "fast['weight']"),
    "a converted model": converted(["pass", "step"]),
    "one checkpoint reads the tensor": checkpoints("run(add, net(x))"),
    "checkpoints that are not reentrant": checkpoints(TWICE, flag=", use_reentrant=False"),
    "they are given the tensor": checkpoints("run(torch.add, run(torch.add, net(x), h), h)"),
    "they are given views of it": checkpoints("run(lambda v: v[0], h[1:]) + h"),
    "it was written in parts": checkpoints(
        "run(lambda v: v[1], h) + h", "net(x).tanh() * 2\nh[0] = 0"
    ),
    "they read a parameter": checkpoints(TWICE, "net.weight.t()"),
    "they read a graph that saves nothing": checkpoints(TWICE, "net.weight + 1"),
    "no input needs a gradient": checkpoints("run(add, x) + h"),
    "an old kind of hook": hooked("act(net(x))", "register_backward_hook"),
    "a removed hook": hooked("handle.remove()\nact(net(x))"),
    "a hook without gradients": hooked("with torch.no_grad():\n    act(net(x))"),
    "a hook that forward passes by": hooked("act(net.forward(x))"),
    "a write to the hooked module's input after it": hooked("h = net.bias * x\nnet(h)\nact(h)"),
    "a hook on a module that an option names": """
import os
model = nn.Sequential(net, nn.ReLU(True), nn.Tanh())
for name, module in model.named_children():
    if name == os.environ.get("WATCHED_LAYER", "2"):
        module.register_full_backward_hook(lambda *given: None)
model(x)
""",
    "an expansion to one": expanded("x[:1].size(0), -1, -1", "e += 1"),
    "one of the expanded rows": expanded("3, -1, -1", "e[0] += 1"),
    "a fill of an expanded tensor": expanded("3, -1, -1", "e.masked_fill_(x > 0, 0)"),
    "a copy of an expanded tensor": expanded("3, -1, -1", "e = e.contiguous()\ne += 1"),
}


@pytest.mark.parametrize(("error", "code"), BUGS.values(), ids=BUGS)
def test_torch_raises_and_the_model_names_the_hazard(error, code):
    with pytest.raises(RuntimeError, match=error[1]):
        execute(code)
    assert {each.kind for each in interpret(code).run.record.hazards} == {error[0]}


@pytest.mark.parametrize("code", LOOK_ALIKES.values(), ids=LOOK_ALIKES)
def test_torch_runs_and_the_model_is_quiet(code):
    execute(code)
    assert interpret(code).machine.autograd.violations == []


BLOCK = """\
import torch
class Block(torch.nn.Module):
    def __init__(self, rate=0.0):
        super().__init__()
        self.mix, self.drop = torch.nn.Linear(4, 4), torch.nn.Dropout(rate)
    def forward(self, x):
        h = self.drop(self.mix(x).relu())
        h += x
        return h
"""
TRAINING = """\
import sys, torch
from block import Block
model = Block({})
model(torch.ones(2, 4)).sum().backward()
"""


@pytest.mark.parametrize(("rate", "count"), [("", 1), ("0.1", 0), ("float(sys.argv[1])", 0)])
def test_a_rate_that_the_project_passes_overrules_the_default(rate, count):
    sources = {"block.py": BLOCK, "train.py": TRAINING.format(rate)}
    assert len(repair(sources, list(sources)).findings) == count


def test_an_in_place_dropout_is_judged_at_a_rate_above_its_default():
    source = BLOCK.replace("(rate)", "(rate, inplace=True)").replace("        h += x\n", "")
    findings = repair({"block.py": source}, ["block.py"]).findings
    assert [each.rule for each in findings] == ["inplace-layer"]
