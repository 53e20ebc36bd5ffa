"""A long statement that did nothing to autograd is passed over in later rounds."""

from textwrap import indent

import pytest

from autofix.analysis.entries import Entry, Mode
from autofix.analysis.runs import run
from autofix.engine.fixpoint import Options, repair
from autofix.index.project import Project

PROGRAM = """\
import torch
net = torch.nn.Linear(3, 3)
optimizer = torch.optim.SGD(net.parameters(), 0.1)
state = torch.ones(3)
def work():
    global state
{padding}
{work}
for epoch in range(100):
    optimizer.zero_grad()
    loss = net(state).exp().sum()
{before}
    loss.backward()
    optimizer.step()
{after}
"""


def program(work, before="", after=""):
    parts = {"padding": "count = 1\n" * 12, "work": work, "before": before, "after": after}
    return PROGRAM.format(**{name: indent(text, "    ") for name, text in parts.items()})


def run_of(text, **options):
    return run(Project({"a.py": text}), Entry("a.py", None, None, Mode.TRAIN), {}, **options)


def rules(text):
    findings = repair({"a.py": text}, ["a.py"], Options(seeks_fixes=False)).findings
    return [each.rule for each in findings]


def test_an_evaluation_runs_once_and_is_charged_each_time():
    text = program("with torch.no_grad():\n    return net(state).sum()", after="score = work()")
    quick, full = run_of(text, is_quick=True), run_of(text)
    assert quick.machine.idle.spared > 12
    assert full.machine.idle.spared == 0
    assert quick.record.steps == full.record.steps


@pytest.mark.parametrize("work", ["net(state)", "optimizer.step()", "torch.nn.Linear(3, 3)"])
def test_a_statement_that_saves_steps_or_builds_runs_each_time(work):
    assert run_of(program(work, after="work()"), is_quick=True).machine.idle.spared == 0


def test_a_write_runs_again_while_a_graph_waits():
    work = "with torch.no_grad():\n    state.mul_(2)"
    text = program(work, before="if epoch > 0:\n    work()", after="work()")
    assert rules(text) == ["inplace-method"]


def test_a_fault_that_only_passing_over_causes_is_not_reported():
    after = "state = work()"
    before = "stale.add_(1)\nstale = state"
    text = program("return torch.ones(3)", before, after)
    text = text.replace("for epoch in range(100)", "stale = torch.ones(3)\nfor epoch in range(4)")
    assert run_of(text, is_quick=True).record.hazards
    assert rules(text) == []
