"""A cache of what the weights give is emptied, since a detach would end their learning."""

import runpy

import pytest

from autofix.engine.fixpoint import Options, repair

PROGRAM = """\
import torch
class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.table, self.head = torch.nn.Linear(3, 3), torch.nn.Linear(3, 1)
        {start}
    def forward(self, x):
        if {guard}:
            self.keys = self.table(torch.eye(3)).tanh()
            self.ready = True
        return self.head(x @ self.keys)
net = Net()
optimizer = torch.optim.SGD(net.parameters(), lr=0.1)
for x in torch.randn(4, 3):
    optimizer.zero_grad()
    net(x).sum().backward()
    optimizer.step()
"""


def fix_of(program):
    (finding,) = repair({"a.py": program}, ["a.py"], Options(unsafe_fixes=True)).findings
    return finding.fix


@pytest.mark.parametrize(
    ("start", "guard"),
    [
        ("self.keys = None", "self.keys is None or len(self.keys) != len(x)"),
        ("self.keys = None", "not self.keys is not None"),
        ("pass", "getattr(self, 'keys', None) is None"),
        ("pass", "not hasattr(self, 'keys')"),
    ],
)
def test_the_cached_weights_learn_in_the_last_update(tmp_path, start, guard):
    (change,) = fix_of(PROGRAM.format(start=start, guard=guard)).changes
    (tmp_path / "a.py").write_text(change.after)
    assert runpy.run_path(str(tmp_path / "a.py"))["net"].table.weight.grad.any()


def test_a_cache_behind_a_flag_is_left_to_the_author():
    assert fix_of(PROGRAM.format(start="self.ready = False", guard="not self.ready")) is None


def test_a_state_that_is_replaced_while_it_exists_is_no_cache():
    program = PROGRAM.format(start="self.keys = torch.eye(3)", guard="self.keys is not None")
    program = program.replace("        if self", "        x = x @ self.keys\n        if self")
    assert fix_of(program).summary == "Detach `net.keys` between updates."
