"""The model notes a hazard or a fault exactly where the real program raises."""

import pytest
from snippets import execute, interpret

from autofix.model.hazards import HazardKind

pytestmark = pytest.mark.filterwarnings("ignore")

MESSAGES = {
    HazardKind.OVERWRITTEN: "modified by an inplace operation",
    HazardKind.FREED: "a second time",
    HazardKind.LEAF_WRITE: "leaf Variable",
    HazardKind.VIEW_WRITE: "modified inplace",
    HazardKind.TO_NUMPY: "Can't call numpy",
}
CUSTOM = """
class Square(torch.autograd.Function):
    @staticmethod
    def forward(ctx, v):
        ctx.save_for_backward(v)
        return v * v
    @staticmethod
    def backward(ctx, g):
        return g * ctx.saved_tensors[0]
"""
CHECKPOINT = "from torch.utils.checkpoint import checkpoint\n"


def around(forward, write):
    return f"h = net(x)\ny = {forward}\n{write}\ny.sum().backward()"


HAZARDS = {
    HazardKind.OVERWRITTEN: {
        "a checkpoint's input": CHECKPOINT
        + around("checkpoint(torch.relu, h, use_reentrant=False)", "h += 1"),
        "fused attention's output": around(
            "F.scaled_dot_product_attention(*[h.view(1, 1, 4, 4)] * 3)", "y += 1"
        ),
        "a foreach op": around(
            "net(h)", "with torch.no_grad():\n    torch._foreach_mul_(list(net.parameters()), 2)"
        ),
        "an averaged model": "mean = torch.optim.swa_utils.AveragedModel(net)\n"
        + around("mean(h)", "mean.update_parameters(net)"),
        "an embedding's max_norm": "e = nn.Embedding(4, 4, max_norm=1.0)\n"
        + around("h * e.weight", "e(torch.arange(4))"),
        "a custom Function's own backward": CUSTOM.replace("[0]", "[0].mul_(2)")
        + around("Square.apply(h.exp())", "pass"),
        "a saved result": around("h.sigmoid()", "y += 1"),
        "a saved operand": around("h.pow(2)", "h.mul_(2)"),
        "the other factor": around("h * x", "x.zero_()"),
        "another row of the saved view": around("h[0].pow(2)", "h[1] = 0"),
        "through a reshape": around("h.pow(2)", "h.reshape(16).add_(1)"),
        "through detach": around("h.pow(2)", "h.detach().add_(1)"),
        "under no_grad": around("h.pow(2)", "with torch.no_grad():\n    h += 1"),
        "out=": around("h * x", "torch.add(x, x, out=x)"),
        "an in-place layer": around("h.tanh()", "nn.ReLU(inplace=True)(y)"),
        "a flag that is set later": around("h.tanh()", "r = nn.ReLU()\nr.inplace = True\nr(y)"),
        "a saved index": "i = torch.tensor([0, 1])\n" + around("h[i]", "i += 1"),
        "a step": "net(x).sum().backward()\n" + around("net(h)", "opt.step()"),
        "loading weights": around("net(h)", "net.load_state_dict(net.state_dict())"),
        "a custom function's save": CUSTOM + around("Square.apply(h)", "h += 1"),
        "a distribution's scale": around(
            "torch.distributions.Normal(h, x.abs_()).log_prob(h * 2)", "x += 1"
        ),
        "a write in a hook": "net.register_forward_hook(lambda m, i, o: i[0].add_(1).mul(0) + o)\n"
        + around("h", "pass"),
        "a write in a setter": "class A:\n    v = property()\n    @v.setter\n"
        "    def v(self, new):\n        new += 1\n" + around("h.pow(2)", "A().v = h"),
        "a step on parameters that were chained": "import itertools\n"
        "opt = torch.optim.SGD(itertools.chain.from_iterable([net.parameters()]))\n"
        "net(x).sum().backward()\n" + around("net(h)", "opt.step()"),
    },
    HazardKind.FREED: {
        "two passes": around("h.exp()", "y.mean().backward()"),
        "after autograd.grad": around("h.exp()", "torch.autograd.grad(y.mean(), h)"),
    },
    HazardKind.LEAF_WRITE: {
        "an instance norm's weight": "nn.InstanceNorm1d(4, affine=True).weight.add_(1)",
        "a weight": "net.weight += 1",
        "a view of a weight": "net.weight[0].zero_()",
        "enable_grad again": "with torch.no_grad(), torch.enable_grad():\n    net.bias += 1",
    },
    HazardKind.VIEW_WRITE: {
        "a chunk": "net(x).chunk(2)[0].add_(1)",
        "a row in a loop": "for row in net(x):\n    row += 1",
        "the base of a chunk": "h = net(x)\na, b = h.chunk(2)\nh += 1\na * 2",
    },
    HazardKind.TO_NUMPY: {"numpy()": "net(x).numpy()", "np.mean": "np.mean([net(x).sum()])"},
}

HARMLESS = {
    "a sum saves nothing": around("h + x", "h += 1\ny += 1"),
    "a factor is saved only for the other's gradient": around("h * x", "h += 1"),
    "a write to a clone": around("h.sigmoid()", "y = y.clone()\ny += 1"),
    "a write to a copy by mask": around("h.pow(2)", "h[h > 0].add_(1)"),
    "a write to a reshape that copies": around("h.pow(2)", "h.t().reshape(16).add_(1)"),
    "a write after the pass": around("h.sigmoid()", "pass") + "\ny += 1",
    "a first layer does not save its weight": "net(x).sum().backward()\n"
    + around("h", "opt.step()"),
    "a step without gradients": around("net(h)", "opt.step()"),
    "assign=True": around("net(h)", "net.load_state_dict(net.state_dict(), assign=True)"),
    "autocast saves a copy": "with torch.autocast('cpu'):\n    y = net(x)\n"
    "x += 1\ny.sum().backward()",
    "two passes through a norm": "n = nn.BatchNorm1d(4)\n" + around("n(h)", "n(h)"),
    "retain_graph": around("h.exp()", "y.mean().backward(retain_graph=True)"),
    "create_graph": around("h.exp()", "torch.autograd.grad(y.mean(), h, create_graph=True)"),
    "inputs= skips the spoilt node": "h = net(x).exp()\nh += 1\nw = nn.Linear(4, 1)\n"
    "w(h).sum().backward(inputs=[w.weight])",
    "a weight under no_grad": "with torch.no_grad():\n    net.weight += 1",
    "a weight under a decorator": "@torch.no_grad()\ndef f():\n    net.weight += 1\nf()",
    "a weight with gradients switched off": "torch.set_grad_enabled(False)\nnet.weight += 1",
    "a frozen weight": "net.requires_grad_(False)\nnet.weight += 1",
    "a slice is no chunk": "net(x)[:2].add_(1)",
    "a chunk without a graph": "x.chunk(2)[0].add_(1)",
    "a chunk that is written and then made a leaf": "a = x.chunk(2)[0]\na /= 2\n"
    "a.requires_grad = True\n(a * a[0]).sum().backward()",
    "a chunk that is made a leaf and optimized": "a = x.split(1)[0].requires_grad_()\n"
    "step = torch.optim.SGD([a], lr=0.1).step\n"
    "for _ in range(2):\n    (a * a[0]).sum().backward()\n    step()",
    "a branch for another library": "import numpy as np\nh = net(x)\n"
    "backend = torch if torch.is_tensor(h) else np\n"
    "if backend == np or backend is not torch:\n    np.array(h)",
    "numpy after detach": "net(x).detach().numpy()",
    "numpy by force": "net(x).numpy(force=True)",
    "a checkpoint keeps no result": CHECKPOINT
    + around("checkpoint(torch.relu, h, use_reentrant=False)", "y += 1"),
    "a copy of a permuted result": around("h.t().relu().contiguous()", "y += 1"),
    "an embedding without max_norm": "e = nn.Embedding(4, 4)\n"
    + around("h * e.weight", "e(torch.arange(4))"),
    "a mask that is applied again": "m = nn.Module()\n"
    "m.register_buffer('mask', x.tril().sign().abs())\n"
    "def masked(v):\n    net.weight.data *= m.mask\n    return v @ net.weight\n"
    "masked(masked(net(x))).sum().backward()",
    "a flag in a buffer": "done = torch.tensor(0)\ndef once():\n    if done.item() == 0:\n"
    "        net.weight.data.mul_(2)\n        done.fill_(1)\nonce()\n" + around("net(h)", "once()"),
    "weights frozen by a pattern": "import re\nfor name, p in net.named_parameters():\n"
    "    if re.match('w|b', name) and not re.search('x', name):\n        p.requires_grad_(False)\n"
    "net.weight += 1",
    "a closure that only reads": "def f():\n    return x + 1\nf()",
    "a field of a dataclass": "import dataclasses\n@dataclasses.dataclass(frozen=False)\n"
    "class A:\n    v: int\nA(1).v = 2",
}

FAULTS = {
    "rebinding in a closure": ("def f():\n    x = x + 1\nf()", "x is local"),
    "an undefined name": ("y = missing", "missing is not defined"),
    "a frozen dataclass": (
        "import dataclasses\n@dataclasses.dataclass(frozen=True)\nclass A:\n    v: int\nA(1).v = 2",
        "v cannot be assigned",
    ),
    "a property with no setter": (
        "class A:\n    @property\n    def v(self): return x\nA().v = x",
        "v cannot be assigned",
    ),
    "a named tuple": ("x.max(0).values = x", "values cannot be assigned"),
    "a tensor for a parameter": ("net.weight = net.weight + 1", "parameter is replaced"),
    "a clone of a list": ("[x].clone()", "no clone"),
    "a detach of a number": ("x.sum().item().detach()", "no detach"),
    "a loss with no graph": ("net(x).detach().sum().backward()", "no graph"),
    "inputs= with no gradient": ("net(x).sum().backward(inputs=[x])", "inputs="),
    "a hook on a constant": ("x.register_hook(print)", "a hook"),
}


@pytest.mark.parametrize(
    ("kind", "code"),
    [
        pytest.param(kind, code, id=f"{kind}: {name}")
        for kind, table in HAZARDS.items()
        for name, code in table.items()
    ],
)
def test_torch_raises_and_the_model_names_the_hazard(kind, code):
    with pytest.raises(RuntimeError, match=MESSAGES[kind]):
        execute(code)
    hazards = interpret(code).run.record.hazards
    assert {(each.kind, each.is_silent) for each in hazards} == {(kind, False)}


@pytest.mark.parametrize("code", HARMLESS.values(), ids=HARMLESS)
def test_torch_runs_and_the_model_is_quiet(code):
    execute(code)
    machine = interpret(code).machine
    assert (machine.autograd.violations, machine.log.faults) == ([], set())


@pytest.mark.parametrize(
    "write", ["h.data.add_(1)", "torch.from_numpy(h.detach().numpy()).add_(1)"]
)
def test_a_write_with_its_own_counter_spoils_the_gradient_silently(write):
    right, spoilt = (execute(around("h.pow(2)", each)) for each in ("pass", write))
    assert not right["net"].weight.grad.equal(spoilt["net"].weight.grad)
    (hazard,) = interpret(around("h.pow(2)", write)).run.record.hazards
    assert (hazard.kind, hazard.is_silent) == (HazardKind.OVERWRITTEN, True)


@pytest.mark.parametrize(("code", "fragment"), FAULTS.values(), ids=FAULTS)
def test_an_error_that_a_repair_could_add_is_a_fault(code, fragment):
    with pytest.raises((AttributeError, NameError, RuntimeError, TypeError)):
        execute(code)
    ((_, _, fault),) = interpret(code).machine.log.faults
    assert fragment in fault
