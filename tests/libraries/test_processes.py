"""Worker processes run their targets, and those that differ only in rank are not all run."""

import pytest
from snippets import interpret

PROGRAM = """
import torch.multiprocessing as mp
def work(rank, role):
    net(x).sum().backward()
for rank, role in enumerate({roles}):
    mp.Process(target=work, args=(rank, role)).start()
"""


@pytest.mark.parametrize(
    ("roles", "passes"), [("['actor'] * 4", 2), ("['actor', 'critic', 'tester']", 3)]
)
def test_two_like_workers_stand_for_all(roles, passes):
    assert len(interpret(PROGRAM.format(roles=roles)).machine.autograd.backwards) == passes
