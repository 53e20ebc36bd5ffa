"""An inner loop has one round while the loop around it only repeats itself."""

from textwrap import indent

import pytest

from autofix.analysis.entries import Entry, Mode
from autofix.analysis.runs import run
from autofix.index.project import Project

PROGRAM = """\
import torch
net = torch.nn.Linear(3, 3)
optimizer = torch.optim.SGD(net.parameters(), 0.1)
x = shift = torch.ones(2, 3)
for epoch in range(100):
{before}
    for batch in range(100):
        optimizer.zero_grad()
        (net(x) + shift).sum().backward()
        optimizer.step()
{inside}
{after}
"""


def run_of(before="", inside="", after="", **options):
    text = PROGRAM.format(
        before=indent(before, " " * 4), inside=indent(inside, " " * 8), after=indent(after, " " * 4)
    )
    return run(Project({"a.py": text}), Entry("a.py", None, None, Mode.TRAIN), {}, **options).record


@pytest.mark.parametrize("inside", ["", "if batch % 10 == 9:\n    print(batch)"])
def test_the_second_epoch_has_one_batch(inside):
    assert run_of(inside=inside).backward_passes == 3


def test_a_run_that_is_compared_takes_every_round_for_the_same_budget():
    whole = run_of(observed=True)
    assert (whole.backward_passes, whole.steps) == (4, run_of().steps)


def test_an_epoch_that_does_something_new_takes_every_round():
    assert run_of(before="if epoch > 20:\n    print(epoch)").backward_passes == 4


def test_a_graph_that_one_epoch_leaves_to_the_batches_of_the_next_is_found():
    assert run_of(after="shift = torch.ones(2, 3, requires_grad=True).exp()").hazards


def test_code_for_the_later_batches_of_later_epochs_is_reached():
    inside = "if batch > 5 and epoch > 20:\n    net(x).exp().add_(1).sum().backward()"
    assert run_of(inside=inside).hazards


def test_a_fault_in_every_round_is_found_with_as_few_rounds():
    record = run_of(inside="net(x).exp().add_(1).sum().backward()")
    assert (len(record.hazards), record.backward_passes) == (1, 6)
