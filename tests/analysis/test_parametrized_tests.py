"""A parametrized test only runs the layers that its table names."""

import pytest

from autofix.engine.fixpoint import repair

LAYERS = """
from torch import nn
class Squash(nn.Module):
    def forward(self, x):
        return x.tanh_()
class Pool(nn.Module):
    def forward(self, x):
        return x.mean(1)
"""
TEST = """
import pytest, torch, layers
@pytest.mark.parametrize("name, size", [("Pool", 2), ({second!r}, 3)])
def test_gradients(name, size):
    x = torch.randn(size, size, requires_grad=True)
    getattr(layers, name)()(x).sum().backward()
"""


@pytest.mark.parametrize(("second", "rules"), [("Pool", []), ("Squash", ["leaf-write"])])
def test_a_layer_is_reported_only_if_the_table_names_it(second, rules):
    sources = {"layers.py": LAYERS, "tests/test_layers.py": TEST.format(second=second)}
    assert [each.rule for each in repair(sources, sources).findings] == rules
