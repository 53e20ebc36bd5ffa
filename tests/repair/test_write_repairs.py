"""The repairs of an in-place write reach every part of it, in the form that an author would."""

import pytest

from autofix.api import fix_source
from autofix.engine.fixpoint import Options, repair
from autofix.repair import out_of_place
from autofix_rules.weights_overwritten import WeightsOverwritten

HEAD = "import numpy as np\nimport torch\nfrom torch import nn\n"


def outcome(texts, targets):
    return repair(texts, targets, Options(unsafe_fixes=True, debug=True))


def test_a_class_is_dropped_from_the_loop_that_makes_layers_in_place():
    program = f"""{HEAD}
class Net(nn.Module):
    def __init__(self, inner):
        super().__init__()
        self.inner, self.act, self.drop = inner, nn.ReLU(), nn.Dropout()
        self.fc = nn.Linear(3, 3)
        for m in self.modules():
            if isinstance(m, (nn.ReLU, nn.Dropout)):
                m.inplace = True
    def forward(self, x):
        return self.drop(self.inner(x) + self.act(self.fc(x))), self.drop(self.act(self.fc(x)))
"""
    program += "Net(nn.Linear(3, 3))\n"
    assert fix_source(program)[0] == program.replace("(nn.ReLU, nn.Dropout)", "nn.ReLU")


def test_a_slice_is_cloned_beside_its_write_and_not_inside_the_layer():
    program = f"""{HEAD}
class Mixer(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm = nn.LayerNorm(3)
    def forward(self, x):
        return self.norm(x)
class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.fc, self.mixer = nn.Linear(3, 3), Mixer()
    def forward(self, x, count):
        h = self.fc(x)
        for i in range(count):
            h[:, i] = self.mixer(h[:, i])
        return h
"""
    assert fix_source(program)[0] == program.replace("(h[:, i])", "(h[:, i].clone())")


def test_a_clone_comes_with_the_plain_form_and_the_reason_against_it():
    program = f"{HEAD}h = kept = nn.Linear(3, 3)(torch.ones(3)).relu()\nh += 1\n"
    (finding,) = outcome({"a.py": program + "(h * kept).sum().backward()\n"}, ["a.py"]).findings
    (other,) = finding.alternatives
    assert ".clone()" in finding.fix.changes[0].after
    assert "h = h + 1" in other.changes[0].after
    assert (other.safety, other.effect[:18]) == ("unsafe", "Results may change")


def test_a_write_inside_an_expression_loses_its_underscore_if_no_copy_is_proved():
    program = f"""{HEAD}
def overlap(chance, truth):
    return torch.sum(chance.mul_(truth)) / chance.sum()
"""
    loss = f"""{HEAD}from a import overlap
class Loss(nn.Module):
    def forward(self, score, truth):
        self.chance = score.sigmoid()
        return overlap(self.chance, truth)
"""
    (finding,) = outcome({"a.py": program, "loss.py": loss}, ["a.py"]).findings
    assert "chance.mul(truth)" in finding.fix.changes[0].after
    given_up = {"a.py": program, "loss.py": loss.replace("self.chance", "chance")}
    assert "chance = chance.clone()" in outcome(given_up, ["a.py"]).sources["a.py"]


def test_a_modules_own_statement_is_repaired_once_for_all_that_use_its_variable():
    text = """\
import torch
net = torch.nn.Linear(3, 3)
def update(x):
    net(x).sum().backward()
update(torch.ones(3))
net.weight += 1
"""
    assert repair({"main.py": text}, ["main.py"]).sources["main.py"].count("no_grad") == 1


MODULE = """\
import torch
from torch import nn
class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.fc, self.drop = nn.Linear(3, 3), nn.Dropout(0.5, inplace=True)
        self.register_buffer("noise", torch.zeros(3))
"""
SUBCLASS = """\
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
    text, _ = fix_source(MODULE + "".join(map(SUBCLASS.format, range(6))), unsafe_fixes=True)
    assert 6 in (text.count(".clone()"), text.count("h = self.drop(h)"))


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
