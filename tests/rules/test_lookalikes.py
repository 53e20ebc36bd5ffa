"""The rules for lost gradients and the old API, on code that only looks like their bugs."""

import pytest

from autofix.api import fix_source
from autofix.engine.fixpoint import repair

START = """\
import torch
net = torch.nn.Linear(3, 3)
optimizer = torch.optim.SGD(net.parameters(), 0.1)
x = torch.ones(2, 3)
"""


def rules_in(program):
    return [finding.rule for finding in fix_source(program)[1]]


@pytest.mark.parametrize(
    ("index", "rules"),
    [
        ("product[0]", []),
        ("product.data[0]", ["scalar-index"]),
        ("product.cpu().numpy()[0]", []),
        ("product.data.cpu().numpy()[0]", ["scalar-index"]),
    ],
)
def test_a_dot_product_may_be_of_arrays(index, rules):
    program = f"""{START}\
class Filter(torch.nn.Module):
    def forward(self, rotation, v):
        v += 1
        product = rotation.T.dot(v)
        return {index}
"""
    assert rules_in(program) == rules


def test_a_loss_stays_a_scalar_when_it_is_divided_in_place_by_a_sum_of_lengths():
    program = f"""{START}\
import numpy as np
loss = net(x).sum()
loss /= x.size(0) * sum(np.sort(x.numpy()[:, 0]))
loss.backward()
optimizer.step()
print(loss.data[0])
"""
    assert rules_in(program) == ["scalar-index"]


@pytest.mark.parametrize(("rows", "rules"), [("net(x).sigmoid()", []), ("x", ["graph-leak"])])
def test_pieces_of_one_forward_pass_are_no_leak(rows, rules):
    program = f"""{START}\
net(x).sum().backward()
optimizer.step()
net.eval()
whole = {rows}
results = []
for row in [whole[:1], whole[1:]]:
    results.append(net(row).exp())
print(results)
"""
    assert rules_in(program) == rules


@pytest.mark.parametrize(
    ("penalty", "kept"),
    [
        ("penalty = 0\n    if step != 3:\n        penalty = net.weight.norm()", "float(penalty)"),
        ("penalty = net.weight.norm() if step != 3 else 0.0", "float(penalty)"),
        ("penalty = 0\n    for p in net.parameters():\n        penalty += p.norm()", "detach()"),
    ],
)
@pytest.mark.filterwarnings("ignore:Converting a tensor")
def test_a_leak_is_mended_for_a_term_that_may_be_a_number(penalty, kept):
    program = f"""{START}\
total = 0
for step in range(6):
    {penalty}
    optimizer.zero_grad()
    (net(x).sum() + penalty).backward()
    optimizer.step()
    total += penalty
print(total)
"""
    text, _ = fix_source(program, unsafe_fixes=True)
    assert kept in text
    names = {}
    exec(text, names)
    assert not getattr(names["total"], "requires_grad", False)


@pytest.mark.parametrize(
    ("statement", "rules"),
    [
        ("print(optimizer.param_groups[0]['lr'])", ["untrained-parameter"]),
        ("group['params'].extend(layer.parameters())", []),
        ("optimizer.add_param_group({'params': layer.parameters()})", []),
    ],
)
def test_a_helper_may_hand_a_late_layer_to_the_optimizer(statement, rules):
    helper = f"""\
def adopt(optimizer, layer):
    group = optimizer.param_groups[0]
    try:
        layer.check()
    except AttributeError:
        {statement}
"""
    program = f"""{START}\
from helper import adopt
net.head = torch.nn.Linear(3, 3)
adopt(optimizer, net.head)
net.head(net(x)).sum().backward()
optimizer.step()
"""
    found = repair({"main.py": program, "helper.py": helper}, ["main.py"]).findings
    assert [finding.rule for finding in found] == rules


@pytest.mark.parametrize(("use", "rules"), [("pass", ["update-order"]), ("w.add_(w.grad)", [])])
def test_a_first_pass_may_be_made_for_a_perturbation(use, rules):
    program = f"""\
import torch
w = torch.ones(2, requires_grad=True)
optimizer = torch.optim.SGD([w], 0.1)
for step in range(4):
    for phase in range(2):
        optimizer.zero_grad()
        w.pow(2).sum().backward()
        if phase == 0:
            with torch.no_grad():
                {use}
    optimizer.step()
"""
    assert rules_in(program) == rules


@pytest.mark.parametrize(
    ("made", "rules"),
    [("torch.nn.Linear(2, 2)", ["untrained-parameter"]), ("copy.deepcopy(agent.q)", [])],
)
def test_a_copy_that_is_added_after_the_optimizer_is_a_target(made, rules):
    program = f"""\
import copy, torch
agent = torch.nn.Module()
agent.q = torch.nn.Linear(2, 2)
optimizer = torch.optim.SGD(agent.parameters(), 0.1)
agent.other = {made}
for x in torch.ones(4, 2):
    optimizer.zero_grad()
    (agent.q(x) - agent.other(x)).pow(2).mean().backward()
    optimizer.step()
"""
    assert rules_in(program) == rules
