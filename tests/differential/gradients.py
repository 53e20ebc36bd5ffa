"""Generated programs for the rules on lost gradients, with torch as the oracle.

Each program draws its parts at random, harmless look-alikes and slips alike. Nothing tells the
judge which: torch shows whether each term and each layer has an effect, and what each step uses.
"""

from __future__ import annotations

import random
import textwrap
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from unittest.mock import patch

import torch

from autofix.engine.fixpoint import Options, repair

from .oracle import difference, execute

RULES = ("update-order", "graph-cut", "untrained-parameter")

# How a model holds its extra part, and how its forward pass uses it.
PARTS = [
    (
        "self.extra = nn.ModuleList([nn.Linear(4, 4), nn.Linear(4, 4)])",
        "self.extra[1](self.extra[0](h))",
    ),
    ("self.extra = [nn.Linear(4, 4) for _ in range(2)]", "self.extra[1](self.extra[0](h))"),
    ("self.extra = {'a': nn.Linear(4, 4)}", "self.extra['a'](h)"),
    ("self.extra = nn.ModuleDict({'a': nn.Linear(4, 4)})", "self.extra['a'](h)"),
    ("self.extra = [nn.Tanh(), nn.Softplus()]", "self.extra[1](self.extra[0](h))"),
    (
        "self.extra = [nn.Linear(4, 4), nn.Linear(4, 4)]; self.known = nn.Sequential(*self.extra)",
        "self.extra[1](self.extra[0](h))",
    ),
    ("self.extra = nn.Parameter(torch.ones(4) * 0.5)", "h * self.extra"),
    ("self.extra = nn.Parameter(torch.ones(4)).double()", "h * self.extra.float()"),
    ("self.extra = nn.Parameter(torch.ones(4)).float()", "h * self.extra"),
    ("self.extra = nn.LayerNorm(4)", "self.extra(h)"),
    ("self.extra = None", "nn.LayerNorm(4)(h)"),
    ("self.extra = None", "nn.Softmax(dim=1)(h)"),
]
SETUPS = [
    "{optimizer}",
    "{optimizer}",
    "net.head = nn.Linear(4, 2)\n{optimizer}",
    "{optimizer}\nnet.head = nn.Linear(4, 2)",
    "{optimizer}\nnet.load_state_dict(net.state_dict())",
]
TERMS = [
    *["out.pow(2).mean()"] * 3,
    "out.pow(2).mean().item()",
    "float(out.abs().sum())",
    "out.detach().pow(2).mean()",
    "out.data.abs().mean()",
    "(out - out.detach().mean()).pow(2).mean()",
    "(out * out.detach()).mean()",
    "torch.tensor([out.sum(), out.mean()]).sum()",
    "torch.stack([out.sum(), out.mean()]).sum()",
    "torch.as_tensor(out).pow(2).mean()",
    "sum(p.data.pow(2).sum() for p in net.parameters())",
    "sum(p.pow(2).sum() for p in net.parameters())",
    "torch.autograd.grad(out.sum(), net.body.weight, retain_graph=True)[0].pow(2).sum()",
    "torch.autograd.grad(out.sum(), net.body.weight, create_graph=True)[0].pow(2).sum()",
]
ZEROS = ["opt.zero_grad()", "opt.zero_grad(set_to_none=False)"]
CLIP = "nn.utils.clip_grad_norm_(net.parameters(), 0.01)"
UPDATES = ["ZBS", "BSZ", "ZBCS", "BCSZ", "ZBSZ", "BS", "BZS", "ZCBS", "ZBSC", "BCS"]
"""Zero, backward, clip and step, in their order."""
SHAPES = [
    "for _ in range(4):\n{inner}",
    "def train(net, opt):\n    for _ in range(4):\n{deeper}\ntrain(net, opt)",
    "def update(net, opt):\n{inner}\nfor _ in range(4):\n    update(net, opt)",
]
PROGRAM = """\
import torch
from torch import nn
class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.body, self.head = nn.Linear(3, 4), nn.Linear(4, 2)
        {part}
    def forward(self, x):
        h = self.body(x).tanh()
        return self.head({use})
WEIGHT = 0.5
net = Net()
{setup}
{loop}
"""


def sample(count: int, seed: int = 0) -> Iterator[str]:
    dice = random.Random(seed)
    for _ in range(count):
        part, use = dice.choice(PARTS)
        words = {"Z": dice.choice(ZEROS), "B": "loss.backward()", "C": CLIP, "S": "opt.step()"}
        lines = [
            "out = net(torch.randn(5, 3))",
            f"term = {dice.choice(TERMS)}",
            "loss = (out - 1).pow(2).mean() + WEIGHT * term",
            *(words[letter] for letter in dice.choice(UPDATES)),
        ]
        inner = textwrap.indent("\n".join(lines), "    ")
        yield PROGRAM.format(
            part=part,
            use=use,
            setup=dice.choice(SETUPS).format(
                optimizer="opt = torch.optim.SGD(net.parameters(), 0.1)"
            ),
            loop=dice.choice(SHAPES).format(inner=inner, deeper=textwrap.indent(inner, "    ")),
        )


def _passes(text: str) -> list[torch.Tensor]:
    return execute(text).passes["gradients"]


def faults_of(text: str) -> set[str]:
    """The rules whose kind of fault torch shows."""
    found = set()
    if torch.equal(_passes(text)[0], _passes(text.replace("WEIGHT = 0.5", "WEIGHT = 5"))[0]):
        found.add("graph-cut")

    owned, reached, used = set(), [], []
    backward, step = torch.autograd.backward, torch.optim.SGD.step

    def watched_backward(loss, *args, **kwargs):
        pending = [loss.grad_fn]
        for node in pending:
            pending += {each for each, _ in node.next_functions if each} - set(pending)
        reached.extend(node.variable for node in pending if hasattr(node, "variable"))
        backward(loss, *args, **kwargs)

    def watched_step(optimizer):
        parameters = optimizer.param_groups[0]["params"]
        owned.update(parameters)
        used.append(
            torch.cat(
                [p.grad.flatten() for p in parameters if p.grad is not None] or [torch.zeros(1)]
            )
        )
        step(optimizer)

    with (
        patch.object(torch.autograd, "backward", watched_backward),
        patch.object(torch.optim.SGD, "step", watched_step),
    ):
        execute(text)
    if set(reached) - owned:
        found.add("untrained-parameter")

    # In a right update each step has a gradient, a `zero_grad` before each pass adds nothing, and
    # a clip has an effect.
    results = execute(text).results
    zeroed = execute(text.replace("loss.backward()", "opt.zero_grad(); loss.backward()")).results
    unclipped = execute(text.replace(CLIP, "pass")).results
    is_idle = not all(each.any() for each in used)
    if (
        is_idle
        or difference(results, zeroed, 0)
        or (CLIP in text and not difference(results, unclipped, 0))
    ):
        found.add("update-order")
    return found


@dataclass
class Tally:
    programs: int = 0
    faults: Counter[str] = field(default_factory=Counter)
    found: Counter[str] = field(default_factory=Counter)
    repaired: int = 0
    """The faulty programs in which torch shows no fault after the unsafe fixes."""
    faulty: int = 0
    wrong: list[str] = field(default_factory=list)
    """False alarms, and fixes that break a program or that are called safe."""


def survey(programs: Iterator[str]) -> Tally:
    tally = Tally()
    for text in programs:
        real = faults_of(text)
        outcome = repair({"main.py": text}, ["main.py"], Options(unsafe_fixes=True, debug=True))
        reported = {finding.rule for finding in outcome.findings}
        fixed = outcome.sources.get("main.py", text)
        tally.programs += 1
        tally.faulty += bool(real)
        tally.faults.update(real)
        tally.found.update(real & reported)
        if reported - real:
            tally.wrong.append(f"false alarm {sorted(reported - real)}:\n{text}")
        elif execute(fixed).error or any(fix.safety == "safe" for fix in outcome.applied):
            tally.wrong.append(f"bad fix:\n{fixed}")
        else:
            tally.repaired += bool(real) and not faults_of(fixed)
    return tally
