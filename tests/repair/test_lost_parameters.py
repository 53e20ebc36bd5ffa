"""A `Parameter` inside an expression is registered, and the expression moves to the reads."""

import pytest

from autofix.api import fix_source

PROGRAM = """\
import math
import torch
import torch.nn.functional as F
from torch import nn
class Net(nn.Module):
    def __init__(self, floor=0.1, device="cpu"):
        super().__init__()
        self.head = nn.Linear(3, 1)
        self.gain = {value}
    def forward(self, x):
        {first}
        return self.head(x / self.gain)
net = Net()
optimizer = torch.optim.SGD(net.parameters(), 0.1)
for step in range(3):
    optimizer.zero_grad()
    net(torch.randn(5, 3)).pow(2).mean().backward()
    optimizer.step()
    {last}
"""
NEW = "nn.Parameter(torch.ones(3))"


def fixed(value, first="pass", last="pass"):
    program = PROGRAM.format(value=value, first=first, last=last)
    text, findings = fix_source(program, unsafe_fixes=True)
    assert findings
    assert fix_source(program)[0] == program, "no such fix is safe"
    return text if text != program else None


def learns(text, name):
    scope = {}
    exec(text, scope)
    return bool((dict(scope["net"].named_parameters())[name] != 1).all())


@pytest.mark.parametrize(
    ("value", "name", "data", "read"),
    [
        (f"{NEW}.exp()", "log_gain", "", "self.log_gain.exp()"),
        (f"torch.exp({NEW})", "log_gain", "", "torch.exp(self.log_gain)"),
        (f"{NEW}.to(device).exp()", "log_gain", ".to(device)", "self.log_gain.exp()"),
        (f"{NEW}.exp().to(device)", "log_gain", ".to(device)", "self.log_gain.exp()"),
        (f"F.softplus(2 * {NEW}) + 0.1", "raw_gain", "", "(F.softplus(2 * self.raw_gain) + 0.1)"),
        (f"{NEW} ** 2 * math.pi", "raw_gain", "", "(self.raw_gain ** 2 * math.pi)"),
    ],
)
def test_the_expression_moves_to_the_read(value, name, data, read):
    text = fixed(value)
    assert f"self.{name} = nn.Parameter(torch.ones(3){data})\n" in text
    assert f"self.head(x / {read})" in text
    assert learns(text, name)


@pytest.mark.parametrize(
    "use",
    [
        {"last": "print(net.gain)"},
        {"last": "print(getattr(net, 'gain'))"},
        {"first": "B, F = x.shape"},
    ],
)
def test_a_property_serves_the_reads_that_cannot_be_rewritten(use):
    text = fixed(f"F.softplus({NEW})", **use)
    assert "    @property\n    def gain(self):\n        return F.softplus(self.raw_gain)\n" in text
    assert learns(text, "raw_gain")


@pytest.mark.parametrize(
    ("value", "use"),
    [
        (f"{NEW}.exp() + floor", {}),
        (f"{NEW}.exp() + torch.rand(3)", {}),
        (f"F.dropout({NEW}.exp())", {}),
        (f"{NEW}.exp()", {"last": "net.gain.data.clamp_(min=0.1)"}),
        (f"{NEW}.exp()", {"last": "if step == 9: net.gain = torch.ones(3)"}),
        (f"{NEW}.exp()", {"last": "if step == 9: nn.init.ones_(net.gain)"}),
        (f"{NEW}.exp()", {"first": "self.gain = self.gain.to(x.dtype)"}),
    ],
)
def test_what_cannot_be_computed_anew_is_not_detached_either(value, use):
    assert fixed(value, **use) is None
