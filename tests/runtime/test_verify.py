"""`autofix verify`, and the comparison and scratch copy that it rests on."""

import json
import sys
from dataclasses import replace
from pathlib import Path

import pytest
from command_line import autofix, git, tree, write

from autofix.runtime import verification
from autofix.runtime.comparison import compare, rank_apart, stops_learning
from autofix.runtime.line_changes import changed_statements, origins
from autofix.runtime.process import Command
from autofix.runtime.recording import Crash, Ending, Gradient, RecordedStep, Recording

MAIN = b"""\
import pathlib, sys
sys.path.insert(0, %r)
import torch
from agent import train
pathlib.Path("log.txt").write_text("a new log")
train()
"""
AGENT = b"""\
import torch

def train():
    actor, critic = torch.nn.Linear(3, 2), torch.nn.Linear(2, 1)
    actor_opt = torch.optim.SGD(actor.parameters(), lr=0.1)
    critic_opt = torch.optim.SGD(critic.parameters(), lr=0.1)
    for _ in range(1000):
        actor_loss = -critic(actor(torch.randn(8, 3))).mean()
        critic_loss = critic(torch.randn(8, 2)).pow(2).mean()
        critic_opt.zero_grad()
        critic_loss.backward()
        critic_opt.step()
        actor_opt.zero_grad()
        actor_loss.backward()
        actor_opt.step()
"""
STEP = b"        critic_opt.step()\n"


@pytest.fixture
def project(folder):
    """It names its own folder, as an editable install would."""
    write({"main.py": MAIN % str(folder), "agent.py": AGENT, "log.txt": b"the old log"})
    return folder


def test_our_fix_is_identical_and_the_tree_is_left_alone(project):
    before = tree()
    done = autofix("verify", "--steps=2", "--", sys.executable, str(project / "main.py"))
    assert done.stdout.startswith(b"identical: the gradients at 4 optimizer steps")
    assert done.returncode == 0
    assert tree() == before


def test_moving_the_steps_last_differs(project):
    git("init", "-q"), git("add", "."), git("commit", "-qm", "start")
    Path("agent.py").write_bytes(AGENT.replace(STEP, b"") + STEP)
    done = autofix("verify", "--against=HEAD", "--format=json", "--", sys.executable, "main.py")
    answer = json.loads(done.stdout)
    assert (answer["verdict"], answer["difference"]["step"]) == ("differs", 1)
    gaps = answer["difference"]["parameters"]
    assert {gap["name"] for gap in gaps} == {"critic.weight", "critic.bias"}
    assert all(gap["absolute"] > 0.01 for gap in gaps)
    assert done.returncode == 1


def test_an_unknown_revision_is_a_wrong_call(project):
    git("init", "-q")
    done = autofix("verify", "--against=nowhere", "--", sys.executable, "main.py")
    assert b"cannot compare with `nowhere`" in done.stderr
    assert done.returncode == 2


def test_with_no_fix_there_is_nothing_to_compare(folder):
    write({"main.py": b"print(1)\n"})
    done = autofix("verify", "--", sys.executable, "main.py")
    assert done.stdout.startswith(b"cannot tell: there is nothing to compare")


def judged(program, *changes, flags=()):
    write({"main.py": program.encode()})
    git("init", "-q"), git("add", "."), git("commit", "-qm", "start")
    for old, new in changes:
        assert old in program
        program = program.replace(old, new)
    write({"main.py": program.encode()})
    done = autofix("verify", "--against=HEAD", "--format=json", *flags, sys.executable, "main.py")
    answer = json.loads(done.stdout)
    return f"{answer['verdict']}: {answer['reason']}"


TWO_RATES = """\
import torch
often, seldom = torch.nn.Linear(2, 1), torch.nn.Linear(2, 2)
often_opt = torch.optim.SGD(often.parameters(), 0.1)
seldom_opt = torch.optim.SGD(seldom.parameters(), 0.1)
def make():
    out = seldom(torch.randn(4, 2)).tanh()
    out += 1
    return out
for step in range(30):
    often_opt.zero_grad()
    often(make().detach()).pow(2).mean().backward()
    often_opt.step()
    if step % 10 == 9:
        seldom_opt.zero_grad()
        often(make()).mean().backward()
        seldom_opt.step()
print("spread", make().std().item())
"""
RIGHT, CUT = ("out += 1", "out = out + 1"), ("out += 1", "out = out.detach() + 1")
BUILT = "".join(TWO_RATES.splitlines(keepends=True)[2:4])
REBUILT = BUILT, "".join(BUILT.splitlines(keepends=True)[::-1])


@pytest.mark.parametrize(
    ("changes", "flags", "answer"),
    [
        ([RIGHT, REBUILT], [], "identical: the gradients at 33 optimizer steps agree bit for bit"),
        ([CUT], [], "differs: step 1 of SGD (main.py:16)"),
        ([CUT], ["--steps=5"], "but the SGD that is built at main.py:4 never stepped"),
        ([RIGHT, ("make()).mean", "make()).sum")], ["--steps=5"], "changed code at main.py:15"),
        ([("out += 1", "out.add_(1)")], [], "fails: the fixed code stops with RuntimeError"),
        ([RIGHT, ("make().std", "make().var")], [], "differs: the gradients agree, but the fixed"),
    ],
    ids=["other order", "cut", "cut, short", "unrun", "still raises", "prints"],
)
def test_identical_is_earned(folder, changes, flags, answer):
    assert answer in judged(TWO_RATES, *changes, flags=flags)


def test_with_no_optimizer_each_backward_pass_is_compared(folder):
    program = "import torch\ny = torch.nn.Linear(1, 1).bias.exp()\ny += 1\ny.backward()\n"
    assert judged(program, ("y += 1", "y = y * 2")).startswith("differs: backward pass 1")


ONE_PASS = "import torch\ny = torch.nn.Linear(1, 1).bias.exp()\ny += 1\ny.backward()\n"


@pytest.mark.parametrize("source", ["pipe", "file"])
def test_each_run_gets_the_same_input_and_the_same_neighbours(folder, source):
    start = "import sys\nassert sys.stdin.read() == open('../data/answer').read()\n"
    answer = b"yes\n" * 50_000
    write({"main.py": (start + ONE_PASS).encode(), "../data/answer": answer})
    with open("../data/answer") as file:
        given = {"input": answer} if source == "pipe" else {"stdin": file}
        done = autofix("verify", sys.executable, "main.py", **given)
    assert done.stdout.startswith(b"identical")


@pytest.mark.parametrize(
    ("command", "answer"),
    [
        ("other.py", b"never ran the changed code at nb.ipynb:cell 1:3"),
        ("kernel.py", b"identical: the gradients at 1 backward pass"),
    ],
)
def test_a_change_in_a_notebook_must_run(folder, command, answer):
    cell = {"cell_type": "code", "metadata": {}, "outputs": [], "source": ONE_PASS}
    kernel = (
        "import json, IPython\n(cell,) = json.load(open('nb.ipynb'))['cells']\n"
        "IPython.InteractiveShell.instance().run_cell(''.join(cell['source'])).raise_error()"
    )
    texts = {"kernel.py": kernel, "other.py": ONE_PASS.replace("y += 1", "")}
    texts["nb.ipynb"] = json.dumps({"cells": [cell], "metadata": {}, "nbformat": 4})
    write({name: text.encode() for name, text in texts.items()})
    assert answer in autofix("verify", sys.executable, command).stdout


def test_a_changed_file_that_was_not_read_proves_nothing(monkeypatch):
    monkeypatch.setattr(verification, "launch", lambda *_: recording(ONE, exercised={}))
    verdict = verification.verify(Command((), Path(), None), {"a.yml": b"a"}, {"a.yml": b""}, print)
    assert (verdict.answer, "no Python process read a.yml" in verdict.reason) == (
        "cannot tell",
        True,
    )


def recording(*values, ending=Ending.EXITED, worker="", **fields):
    steps = [
        RecordedStep(worker, 0, n, "SGD", (), (Gradient("w", repr(value), value, "w", True),), n)
        for n, value in enumerate(values, 1)
    ]
    usual = {"exercised": {("a.py", 1): 0}, "precisions": {"torch.float32"}}
    made = Recording(ending, 0, 1.0, steps=steps, **usual | fields)
    made.counts["python"] = 1
    return made


ONE, TWO = (1.0,), (2.0,)
HALF = recording(ONE, precisions={"torch.bfloat16"})


@pytest.mark.parametrize(
    ("runs", "reason"),
    [
        ([recording(), recording()], "ran no optimizer step"),
        (
            [recording(ONE, crashes=[Crash("KeyError", "x", ())]), recording()],
            "gives no gradients to compare with",
        ),
        ([HALF, recording((1.01,)), HALF], "may have changed its dtype"),
        ([HALF, recording((1.01,)), recording((0.99,))], "two runs of the original differ as well"),
        ([recording(ONE, (float("nan"),))] * 2, "from step 2 of SGD"),
        ([recording(ONE, ONE), recording((1.000001,), (1.00005,)), recording(ONE, ONE)], "drift"),
        ([recording(ONE), recording(TWO), recording(TWO)], "the run does not repeat"),
        ([recording(ONE, ending=Ending.TIMEOUT, exercised={("a.py", 1): 9})] * 2, "nothing after"),
        (
            [recording(crashes=[Crash("OSError", f"port {n}", ())]) for n in (1, 2)],
            "both stop with",
        ),
        ([recording(crashes=[Crash(kind, "", ())]) for kind in "AB"], "may not be the cause"),
        ([recording(ONE), recording(ONE, exercised={})], "never ran the changed code"),
        ([recording(ONE), recording(ONE, paths={"stray": {"a.py"}})], "ran your own a.py"),
    ],
)
def test_cannot_tell_names_its_cause(monkeypatch, runs, reason):
    pending = iter(runs)
    monkeypatch.setattr(verification, "launch", lambda *_: next(pending))
    verdict = verification.verify(Command((), Path(), None), {"a.py": b"a"}, {"a.py": b"b"}, print)
    assert verdict.answer == "cannot tell"
    assert reason in verdict.reason


@pytest.mark.parametrize(
    ("other", "differs"),
    [
        (recording(ONE, (1.0000001,)), False),
        (recording(ONE, (1.001,)), True),
        (recording(ONE, (1.001,), precisions={"torch.bfloat16"}), False),
        (recording(ONE, (float("nan"),)), True),
        (recording(ONE, ()), True),
        (recording(ONE), True),
        (recording(ONE, ONE, ONE), True),
        (recording(ONE, ending=Ending.TIMEOUT), False),
    ],
)
def test_only_rounding_and_a_cut_run_are_forgiven(other, differs):
    assert (compare(recording(ONE, ONE), other).difference is not None) == differs


def test_ranks_that_should_agree_are_compared_with_each_other():
    both = recording(ONE, ONE, worker="rank 0")
    both.steps += recording(ONE, TWO, worker="rank 1").steps
    assert rank_apart(both).number == 2
    assert rank_apart(recording(ONE, TWO)) is None


def test_only_statements_count_as_changed_code():
    new = "# why\nif (a or\n    b):\n    'doc'\n    c()\n"
    assert changed_statements("if (a or\n    x):\n    c()\n", new) == ({1: 1, 2: 1}, {2: 2, 3: 2})


def test_lines_are_traced_back_through_insertions_and_moves():
    assert origins("a\nb\nc\nd\ne\n", "new\na\nc\nd\nb\ne\n") == [1, 1, 3, 4, 2, 5]


@pytest.mark.parametrize(
    ("before", "after", "has_stopped"),
    [((2e-7,), (0.0,), False), ((1e-3,), (0.0,), True), ((2e-7,), (), True)],
)
def test_a_gradient_that_was_only_rounding_may_become_zero(before, after, has_stopped):
    def with_bias(values):
        bias = Gradient("b", repr(values) if values else "", values, "b")
        (step,) = recording(ONE).steps
        return Recording(
            Ending.EXITED, 0, 1.0, steps=[replace(step, gradients=(*step.gradients, bias))]
        )

    assert stops_learning(with_bias(before), with_bias(after)) is has_stopped
