"""A forward pass in another thread, as under DataParallel, is traced as one in the main thread."""

import json
import sys
from pathlib import Path

import pytest
from command_line import autofix

PROGRAM = """\
import torch
from concurrent.futures import ThreadPoolExecutor
class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = torch.nn.Linear(3, 3), torch.nn.Linear(3, 3)
    def forward(self, x, state):
        hidden = self.first(x + state).tanh()
        {slip}
        return self.second(hidden), hidden
net, state, pool = Net(), torch.zeros(3), ThreadPoolExecutor(1)
optimizer = torch.optim.SGD(net.parameters(), lr=0.1)
for x in torch.randn(4, 3):
    out, state = {pool}.submit(net, x, state).result()
    optimizer.zero_grad()
    loss = out.pow(2).sum() + out.abs().sum() * 2
    loss.backward()
    optimizer.step()
    {cut}
"""
CUT = "state = state.detach()"


@pytest.mark.parametrize(
    ("slip", "cut", "pool", "expected"),
    [
        ("hidden *= 2", CUT, "ThreadPoolExecutor(1)", ("augmented-assign", 9, True)),
        ("pass", "pass", "ThreadPoolExecutor(1)", ("carried-state", 8, True)),
        ("hidden = (hidden * 0).sqrt()", CUT, "pool", ("nan-gradient", 9, False)),
        ("hidden = hidden.round()", CUT, "pool", ("graph-cut", 9, False)),
    ],
)
def test_the_rule_and_the_line_are_right(folder, slip, cut, pool, expected):
    Path("main.py").write_text(PROGRAM.format(slip=slip, cut=cut, pool=pool))
    done = autofix("run", "--format=json", "--", sys.executable, "main.py")
    findings = json.loads(done.stdout)["findings"]
    assert [(each["rule"], each["line"], bool(each["fix"])) for each in findings] == [expected]
