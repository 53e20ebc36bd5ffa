"""`autofix verify`, and the comparison and scratch copy that it rests on."""

import json
import sys
from pathlib import Path

import pytest
from command_line import autofix, git, tree, write

from autofix.runtime import verification
from autofix.runtime.comparison import compare
from autofix.runtime.line_changes import origins
from autofix.runtime.process import Command, Variant, launch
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
    assert {gap["name"] for gap in gaps} == {"Linear.weight", "Linear.bias"}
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


def test_a_scratch_run_cannot_write_to_the_tree(folder, monkeypatch):
    write({"big.dat": b"x" * 99, "keep.txt": b"kept", "env/pyvenv.cfg": b"", "lib/a.py": b"V = 1"})
    monkeypatch.setattr("autofix.limits.LARGEST_COPY", 10)
    monkeypatch.setenv("PYTHONPATH", str(folder / "lib"))
    Path("main.py").write_text(
        f"import a, os; root = {str(folder)!r}\n"
        "open('big.dat', 'a').write('y'); open('env/pyvenv.cfg', 'w').write('y')\n"
        "os.makedirs(root + '/out/run'); open(root + '/out/run/log', 'w').write('y')\n"
        "os.remove(root + '/keep.txt'); os.rename(root + '/main.py', 'moved.py')\n"
        "print(a.V, len(open('big.dat').read()), open(root + '/out/run/log').read())\n"
    )
    before = tree()
    run = launch(
        Command((sys.executable, "main.py"), folder), Variant({"lib/a.py": b"V = 2"}, False)
    )
    assert run.output == "2 100 y\n", run.errors
    assert tree() == before


def recording(*values, ending=Ending.EXITED, **fields):
    steps = [
        RecordedStep("", 0, number, "SGD", (), (Gradient("w", repr(value), value),))
        for number, value in enumerate(values, 1)
    ]
    made = Recording(ending, 0, 1.0, steps=steps, **{"paths": {"exercised": {"a.py"}}, **fields})
    made.counts["python"] = 1
    return made


ONE, TWO = (1.0,), (2.0,)


@pytest.mark.parametrize(
    ("runs", "reason"),
    [
        ([recording()], "no step was reached"),
        ([recording(ONE, crashes=[Crash("KeyError", "x", ())])], "no reference exists"),
        ([recording(ONE), recording(TWO), recording(TWO)], "the run does not repeat"),
        ([recording(ONE), recording(crashes=[Crash("KeyError", "x", ())])], "the fixed code fails"),
        ([recording(ONE, paths={}), recording(ONE, paths={})], "never ran the changed code"),
        ([recording(ONE), recording(ONE, paths={"stray": {"a.py"}})], "ran your own a.py"),
    ],
)
def test_cannot_tell_names_its_cause(monkeypatch, runs, reason):
    pending = iter(runs)
    monkeypatch.setattr(verification, "launch", lambda *_: next(pending))
    verdict = verification.verify(Command((), Path()), {"a.py": b"1"}, {"a.py": b"2"}, print)
    assert verdict.answer == "cannot tell"
    assert reason in verdict.reason


@pytest.mark.parametrize(
    ("other", "differs"),
    [
        (recording(ONE, (1.0000001,)), False),
        (recording(ONE, (1.001,)), True),
        (recording(ONE, (float("nan"),)), True),
        (recording(ONE, ()), True),
        (recording(ONE), True),
        (recording(ONE, ONE, ONE), True),
        (recording(ONE, ending=Ending.TIMEOUT), False),
    ],
)
def test_only_rounding_and_a_cut_run_are_forgiven(other, differs):
    assert (compare(recording(ONE, ONE), other).difference is not None) == differs


def test_lines_are_traced_back_through_insertions_and_moves():
    assert origins("a\nb\nc\nd\ne\n", "new\na\nc\nd\nb\ne\n") == [1, 1, 3, 4, 2, 5]
