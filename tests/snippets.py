"""Run a few lines in the interpreter, and the same lines in CPython with the real torch."""

from dataclasses import dataclass
from textwrap import dedent

import torch

from autofix.analysis.entries import Entry, Mode
from autofix.analysis.runs import Run, run
from autofix.domain.values import Const, Dict, Seq
from autofix.index.project import Project

PRELUDE = """\
import copy
import numpy as np
import torch
import torch.nn.functional as F
from torch import nn

net = nn.Linear(4, 4)
opt = torch.optim.SGD(net.parameters(), lr=0.1)
x = torch.randn(4, 4)

def take_gradient():
    gradient = net.weight.grad.clone()
    net.zero_grad()
    return gradient
"""
UNKNOWN = "<unknown>"


@dataclass
class Interpreted:
    run: Run

    @property
    def machine(self):
        return self.run.machine

    def __getitem__(self, name):
        return self.machine.frame.variables[name]


def interpret(code, files=None, *, prelude=PRELUDE):
    project = Project({"main.py": prelude + dedent(code), **(files or {})})
    entry = Entry("main.py", None, None, Mode.TRAIN)
    return Interpreted(run(project, entry, {}, traced=True, observed=True))


def execute(code, *, prelude=PRELUDE):
    variables = {"__name__": "__main__"}
    with torch.random.fork_rng(), torch.enable_grad():
        torch.manual_seed(0)
        exec(prelude + dedent(code), variables)
    return variables


def plain(value):
    """The Python object that an abstract value stands for, as far as that is known."""
    if isinstance(value, Const):
        return value.value
    if isinstance(value, Seq) and value.exact:
        return (tuple if value.kind == "tuple" else list)(map(plain, value.items))
    if isinstance(value, Dict) and value.exact:
        return {plain(key): plain(member) for key, member in value.entries.values()}
    return UNKNOWN


def code_at(point):
    """The user's own code that is running at a point."""
    frame, node = point.user_stack()[-1]
    return frame.source.segment(node)


def equal_in_model(code):
    """Whether the variables `a` and `b` end with one term."""
    ran = interpret(code)
    assert not ran.machine.log.faults
    return ran["a"].term() == ran["b"].term()


def equal_in_torch(code):
    variables = execute(code)
    return torch.allclose(torch.as_tensor(variables["a"]), torch.as_tensor(variables["b"]))
