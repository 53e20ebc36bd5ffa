"""What `verify` says of a fix that changes training on purpose, or that has no reference."""

import json
import sys

import pytest
from command_line import autofix, git, write

from autofix.report.style import Style
from autofix.runtime.recording import Ending, Gradient, RecordedStep, Recording
from autofix.runtime.retraining import retraining_of
from autofix.runtime.retraining_report import as_json, render_gaps, sentences


def verified(program, old, new, *flags):
    write({"main.py": program.encode()})
    git("init", "-q"), git("add", "."), git("commit", "-qm", "start")
    write({"main.py": program.replace(old, new).encode()})
    done = autofix("verify", "--against=HEAD", *flags, "--", sys.executable, "main.py")
    assert done.returncode == 1
    return done.stdout.decode()


CUT = """\
import torch
from torch import nn
class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = nn.Sequential(*(nn.Linear(4, 4) for _ in range(6)))
        self.head, self.spare = nn.Linear(4, 1), nn.Linear(4, 1)
        self.fixed = nn.Linear(4, 4).requires_grad_(False)
    def forward(self, x):
        h = self.body(self.fixed(x)).tanh()
        h += 1
        return self.head(h)
net = Net()
optimizer = torch.optim.SGD(net.parameters(), 0.1)
for _ in range(3):
    optimizer.zero_grad()
    net(torch.randn(8, 4)).pow(2).mean().backward()
    optimizer.step()
"""


def test_a_cure_that_cuts_the_graph_is_told_in_words_and_in_a_table(folder):
    text = verified(CUT, "h += 1", "h = h.detach() + 1")
    words = " ".join(text.split())
    assert text.startswith("differs: step 1 of SGD (main.py:18) gets different gradients for 12")
    assert "It now runs: 3 optimizer steps, to its end." in words
    assert "`net.body` (SGD at main.py:18) has stopped learning: no gradient arrives." in words
    assert "`net.spare` (SGD at main.py:18) does not learn: no gradient" in words
    assert "In all, 2 parameter tensors learn." in words and "net.fixed" not in words
    assert "net.body.0-5 SGD at main.py:18 1 " in words and "net.head SGD at main.py:18 2 " in words
    assert max(map(len, text.splitlines())) <= 100, text


LEAF = """\
import torch
w = torch.randn(3, requires_grad=True)
for step in range(100):
    (w * torch.randn(3)).sum().backward()
    if step >= 6:
        w -= w.grad
"""


def test_with_no_reference_it_runs_past_the_crash(folder):
    answer = json.loads(verified(LEAF, "w -= w.grad", "w.data -= w.grad", "--format=json"))
    assert (answer["verdict"], answer["difference"]) == ("cannot tell", None)
    facts = answer["training"]
    assert (facts["steps"], facts["ended"], facts["learning"]) == (12, False, 1)
    assert facts["not_learning"] == facts["unchecked"] == []


def recording(ending=Ending.EXITED, **values):
    """Two steps. A name may end in `__IDENTITY`, and a gradient of 7 moves no weight."""

    def gradient(key, value, number):
        name, _, identity = key.partition("__")
        sketch, weights = (value,) * (value is not None), str(number * (value != 7))
        return Gradient(name, repr(value) * bool(sketch), sketch, identity or name, False, weights)

    steps = [
        RecordedStep("", 0, n, "SGD", (), tuple(gradient(*each, n) for each in values.items()), n)
        for n in (1, 2)
    ]
    return Recording(ending, 0, 1.0, steps=steps)


@pytest.mark.parametrize(
    ("run", "said"),
    [
        (recording(a=1, b=2), "No parameter has stopped learning (2 tensors learn)."),
        (
            recording(a=1, b__other=2),
            "No parameter has stopped learning (2 tensors learn).",
        ),
        (recording(a=1, b=0), "`b` (SGD) has stopped learning: the gradient is always zero."),
        (recording(a=1), "`b` (SGD) has stopped learning: no optimizer takes a step there."),
        (recording(a=1, b=7), "`b` (SGD) has stopped learning: the steps leave the weights"),
        (recording(a=1, b=float("nan")), "has stopped learning: the gradient is not finite."),
        (recording(a=None, b=None), "`a` and `b` (SGD) have stopped learning: no gradient"),
        (recording(a=1, c=1), "`b` (SGD) learned in the original, and could not be found"),
        (recording(Ending.TIMEOUT, a=1), "could not be found"),
    ],
)
def test_each_way_to_stop_learning_has_its_words(run, said):
    facts = retraining_of(recording(a=1, b=1), run, ["a.py:3"], compares=True)
    text = " ".join(sentences(facts))
    assert said in text and "the changed code at a.py:3 never ran" in text
    json.dumps(as_json(facts), allow_nan=False)


def test_the_table_of_a_large_model_is_short_and_keeps_the_unchanged_apart():
    names = [f"Net.blocks.{n}.{part}.weight" for n in range(24) for part in "abcdefghijkl"]
    before = dict.fromkeys([*names, "Net.head.weight"], 1)
    after = before | dict.fromkeys(names, 2)
    facts = retraining_of(recording(**before), recording(**after), [], compares=True)
    rows = [each.split() for each in render_gaps(facts.modules, Style()).splitlines()[2:-1]]
    assert rows == [
        ["Net.blocks.0-23", "SGD", "1", "17", "33.9", "17", "(100%)"],
        ["Net.head", "SGD", "the", "same"],
    ]


LISTED = """\
import torch
from torch import nn
class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.body, self.heads = nn.Linear(4, 4), [nn.Linear(4, 1)]
net = Net()
optimizer = torch.optim.SGD(net.parameters(), 0.1)
for _ in range(9):
    optimizer.zero_grad()
    net.heads[0](net.body(torch.ones(4))).backward()
    optimizer.step()
"""


def test_a_step_that_trains_more_parameters_differs_at_once(folder):
    said = verified(LISTED, "[nn.Linear(4, 1)]", "nn.ModuleList([nn.Linear(4, 1)])", "--steps=1")
    assert said.startswith("differs: at step 1 of SGD")
