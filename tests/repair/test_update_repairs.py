"""The repairs that change which graph a backward pass gets, or when it runs."""

import pytest

from autofix.api import fix_source
from autofix.engine.fixpoint import Options, repair
from autofix.repair import no_grad
from autofix_rules.weights_overwritten import WeightsOverwritten


def fixed_by(only, text):
    rule = WeightsOverwritten()
    rule.repairs = only
    options = Options(unsafe_fixes=True, rules=[rule], debug=True)
    return repair({"a.py": text}, ["a.py"], options).sources["a.py"]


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


HEAD = "import numpy as np\nimport torch\nfrom torch import nn\n"


def outcome(texts, targets):
    return repair(texts, targets, Options(unsafe_fixes=True, debug=True))


@pytest.mark.parametrize("is_handed_on", [False, True])
def test_only_a_graph_that_another_pass_may_reach_keeps_its_retain_graph(is_handed_on):
    loops = f"""\
import unseen
def train(encoder, head, optimizer, x):
    features = encoder(x)
    unseen.keep({"features" if is_handed_on else "x.shape"})
    features.sum().backward(retain_graph=True)
    optimizer.step()
    optimizer.zero_grad()
    head(features).sum().backward()
    optimizer.step()
def other(loss):
    loss.backward()
"""
    script = f"""{HEAD}from loops import train, other
encoder, head = nn.Sequential(nn.Linear(3, 3), nn.Linear(3, 3)), nn.Linear(3, 1)
train(encoder, head, torch.optim.SGD(encoder.parameters(), 0.1), torch.rand(2, 3))
"""
    fixed = outcome({"main.py": script, "loops.py": loops}, ["main.py", "loops.py"]).sources
    assert fixed["loops.py"].count("features = encoder(x)") == 2
    assert ("retain_graph" in fixed["loops.py"]) == is_handed_on
