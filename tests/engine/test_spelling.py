"""A finding names the operations as the user wrote them."""

import pytest

from autofix.engine.fixpoint import Options, repair

PROGRAM = """\
import torch, torch.nn.functional as F
net = torch.nn.Module()
net.norm, net.blocks = torch.nn.LayerNorm(3), [torch.nn.Tanh()]
w = torch.ones(3, 3, requires_grad=True)
x = w.sum(0)
y = {save}
{write}
y.sum().backward()
"""


@pytest.mark.parametrize(
    ("save", "write", "label", "writer"),
    [
        ("w @ x", "x *= 2", "`@` saves the tensor", "`*=`"),
        ("F.relu(x)", "y.add_(1)", "`F.relu` saves its output", "`y.add_`"),
        ("net.norm(x)", "x += 1", "`net.norm` saves the tensor", "`+=`"),
        ("net.blocks[0](x)", "y += 1", "`net.blocks[0]` saves its output", "`+=`"),
        ("(x + 1).exp()", "y[:2].view(-1).mul_(2)", "`exp` saves its output", "`mul_`"),
    ],
)
def test_the_save_and_the_write(save, write, label, writer):
    text = PROGRAM.format(save=save, write=write)
    (finding,) = repair({"a.py": text}, ["a.py"], Options()).findings
    assert finding.saved.label == label
    assert finding.message.startswith(f"{writer} overwrites")
