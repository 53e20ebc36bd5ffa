"""Repairs that a likelier one usually comes before, each tried on its own."""

import pytest

from autofix.api import fix_source
from autofix.engine.fixpoint import Options, repair
from autofix.repair import no_grad, out_of_place
from autofix_rules.weights_overwritten import WeightsOverwritten

MODULE = """\
import torch
from torch import nn
class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.fc, self.drop = nn.Linear(3, 3), nn.Dropout(0.5, inplace=True)
        self.register_buffer("noise", torch.zeros(3))
"""
HEIR = """\
class Net{}(Net):
    def forward(self, x):
        h = self.fc(x).exp()
        self.drop(h)
        return h
"""


def fixed_by(only, text):
    rule = WeightsOverwritten()
    rule.repairs = only
    options = Options(unsafe_fixes=True, rules=[rule], debug=True)
    return repair({"a.py": text}, ["a.py"], options).sources["a.py"]


def test_a_layer_that_many_subclasses_share_is_repaired_in_each():
    text, _ = fix_source(MODULE + "".join(map(HEIR.format, range(6))), unsafe_fixes=True)
    assert 6 in (text.count(".clone()"), text.count("h = self.drop(h)"))


def test_a_forward_whose_gradient_nothing_uses_is_run_without_one():
    program = """\
import torch
new, old = torch.nn.Linear(3, 3), torch.nn.Linear(3, 3)
optimizer = torch.optim.SGD(new.parameters(), 0.1)
for x in torch.ones(9, 2, 3):
    before = torch.distributions.Normal(old(old(x)), 1.0)
    loss = before.log_prob(new(x)).mean()
    old.load_state_dict(new.state_dict())
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
"""
    wrapped = program.replace("    before =", "    with torch.no_grad():\n        before =")
    assert fixed_by(no_grad.around_forward, program) == wrapped


def test_a_buffer_that_is_refilled_is_made_anew():
    forward = """\
    def forward(self, x):
        for _ in range(2):
            self.noise.normal_()
            x = self.fc(x) * self.noise
        return x
"""
    anew = forward.replace("self.noise.normal_()", "self.noise = torch.randn_like(self.noise)")
    assert fixed_by(out_of_place.fresh_buffer, MODULE + forward) == MODULE + anew


META = """\
import torch
net = torch.nn.Sequential(torch.nn.Linear(3, 3), torch.nn.Linear(3, 3))
optimizer = torch.optim.SGD(net.parameters(), 0.1)
for tasks in torch.ones(9, 2, 3):
    start = {name: value.clone() for name, value in net.state_dict().items()}
    total = 0
    for x in tasks:
        total += net(x).sum()
        net.load_state_dict(start)
    total /= len(tasks)
    optimizer.zero_grad()
    total.backward()
    optimizer.step()
"""


def test_a_term_of_a_mean_is_named_and_backpropagated_with_its_share():
    text, _ = fix_source(META)
    added = "term = net(x).sum()", "total += term", "(term / len(tasks)).backward()"
    assert "\n        ".join(added) in text
    assert "total.backward()" not in text


JACOBIAN = """\
import torch
net, rows = torch.nn.Linear(3, 3), []
optimizer = torch.optim.SGD(net.parameters())
y = net(torch.ones(3)).tanh()
for n in range(3):
    net.zero_grad()
    y[n].backward()
    rows.append(net.bias.grad.clone())
"""


def test_a_loop_that_only_reads_gradients_keeps_its_graph():
    assert "y[n].backward(retain_graph=True)" in fix_source(JACOBIAN)[0]


@pytest.mark.parametrize(
    "update",
    [
        "net.bias.data -= net.bias.grad",
        "net.bias.data = net.bias.data - net.bias.grad",
        "optimizer.step()",
    ],
)
def test_a_loop_that_also_changes_a_weight_keeps_no_graph(update):
    assert "retain_graph" not in fix_source(f"{JACOBIAN}    {update}\n", unsafe_fixes=True)[0]


CLIPPED = """\
import torch
class Clipped(torch.nn.Linear):
    def forward(self, x):
        w = self.weight
        w.clamp_(-1, 1)
        return x @ w
net = Clipped(3, 3)
net(net(net(torch.ones(3)))).sum().backward()
"""


def test_a_clamp_that_lasts_leaves_an_earlier_call_its_copy():
    text, _ = fix_source(CLIPPED, unsafe_fixes=True)
    assert "no_grad():\n            w.clamp_(-1, 1)\n        return x @ w.clone()" in text


SCALED = """\
import torch
net = torch.nn.Linear(3, 3)
def scale(hs):
    for h in hs:
        h *= 1 + 2
    return torch.stack(hs)
"""


@pytest.mark.parametrize(
    ("use", "place"),
    [
        ("scale(net(torch.ones(2, 3)).unbind(0)).sum().backward()", "hs"),
        ("a = [*map(torch.relu, [net.bias])]\nscale(a)\na[0].sum().backward()", "hs[:]"),
    ],
)
def test_a_loop_that_writes_each_member_builds_the_list_anew(use, place):
    text, _ = fix_source(f"{SCALED}{use}\n", unsafe_fixes=True)
    assert f"    {place} = [h * (1 + 2) for h in hs]\n    return" in text


def test_deferred_steps_leave_frozen_parameters_out_of_inputs():
    text = """\
import torch
nets = [torch.nn.Sequential(torch.nn.Linear(2, 2), torch.nn.Linear(2, 1)) for _ in range(2)]
opts = [torch.optim.SGD(net.parameters(), lr=0.1) for net in nets]
for epoch in range(100):
    if epoch == 50:
        nets[0][0].requires_grad_(False)
    outs = [net(torch.rand(4, 2)) for net in nets]
    losses = [(out * sum(outs)).mean() for out in outs]
    for i, opt in enumerate(opts):
        opt.zero_grad()
        losses[i].backward(retain_graph=True)
        opt.step()
"""
    fixed = repair({"a.py": text}, ["a.py"], Options(debug=True)).sources["a.py"]
    assert 'for p in group["params"] if p.requires_grad]' in fixed
