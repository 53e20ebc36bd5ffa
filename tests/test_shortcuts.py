"""Work that is left out for speed, and the findings that must survive it."""

import ast
import string

import pytest

from autofix.engine.driver import Driver
from autofix.engine.fixpoint import repair
from autofix.index.function_facts import has_backward, has_flag, may_write
from autofix.index.project import Project
from autofix.syntax.source import Source

START = """\
import torch
net = torch.nn.Linear(3, 3)
optimizer = torch.optim.SGD(net.parameters(), 0.1)
x = torch.ones(2, 3)
"""
NESTED = f"""{START}\
for iteration in range(100):
    BEFORE
    for epoch in range(100):
        for batch in range(100):
            optimizer.zero_grad()
            (net(x) * weight).sum().backward()
            optimizer.step()
"""


def rules_in(sources: dict[str, str]) -> list[str]:
    return [finding.rule for finding in repair(sources, list(sources)).findings]


def entries_of(sources: dict[str, str]) -> set[str | None]:
    return {record.entry.name for record in Driver(Project(sources)).analyse(sources).records}


def test_a_graph_that_only_later_iterations_share_is_found():
    before = "weight = x.exp() if iteration == 0 else torch.ones(3, requires_grad=True).exp()"
    assert rules_in({"a.py": NESTED.replace("BEFORE", before)}) == ["graph-reused"]


def test_a_write_in_a_rollout_that_only_later_iterations_train_on_is_found():
    program = f"""{START}\
for iteration in range(100):
    state, total = torch.zeros(2, 3), 0
    for step in range(100):
        state[:] = x
        total = total + net(state).sum()
    if iteration > 0:
        total.backward()
"""
    assert rules_in({"a.py": program}) == ["indexed-write"]


LATER_ROUNDS = {
    "a term that starts after the warm-up": """
for epoch in range(100):
    for step in range(100):
        out = net(x)
        loss = out.sum()
        if step > 0 and epoch > 0:
            loss = loss + (out * last).sum()
        loss.backward()
        last = out
""",
    "a flag of the second call": """
def fit(keeps):
    state = x
    for step in range(100):
        out = net(state)
        out.sum().backward()
        state = out if keeps else x
fit(False)
fit(True)
""",
    "a graph that only the first call retains": """
def fit(retains):
    shared = net(x).exp()
    for step in range(100):
        shared.sum().backward(retain_graph=retains)
fit(True)
fit(False)
""",
    "a write in a sampler whose first result is detached": """
def sample():
    h, outs = torch.zeros(2, 3), []
    for step in range(100):
        h += x
        outs.append(net(h))
    return torch.stack(outs)
for epoch in range(100):
    net(sample().detach()).sum().backward()
    sample().sum().backward()
""",
    "a counter that only the last round takes far enough": """
count = 0
for epoch in range(100):
    for step in range(100):
        count += 1
        out = net(x).sigmoid()
        if count % 4 == 0:
            out += 1
        out.sum().backward()
""",
}


@pytest.mark.parametrize("name", LATER_ROUNDS)
def test_a_bug_that_only_a_later_round_steers_into_is_found(name):
    assert len(rules_in({"a.py": START + LATER_ROUNDS[name]})) == 1


@pytest.mark.parametrize(
    "text",
    [
        "x[i] = 0",
        "x[top : top + height,\n  left:right] = 0",
        "x[names['(']] = 0",
        "x[i] \\\n  = 0",
        "torch.add(x, y, out = x)",
        "x[:, 1:][mask]=y",
        "x[i], y = y, x[i]",
        "(x[0], y) = pair",
        "[x[0], y] = pair",
        "x[i], x[j] = x[j], x[i]",
        "y = x[i] = 0",
        "if done: x[i] = 0",
        "else: x[i] = 0",
        "y: int = 0; x[i] = 0",
        "x[\n    i, j\n] = 0",
        "x[i,\n  j], y = pair",
        "torch.add(x, y, out=x)",
    ],
)
def test_a_write_is_seen_in_the_text(text):
    assert may_write(text)


@pytest.mark.parametrize(
    "text",
    [
        "def forward(self, mask: Optional[Tensor] = None):",
        "    mask: Optional[Tensor] = None,",
        "self.parts: list[Tensor] = []",
        "y = torch.cat([x, y], dim=1)",
        "    [x, y], dim=1",
        "    x, y], dim=1)",
        "Block(dropout=0.1)",
    ],
)
def test_a_look_alike_is_not_taken_for_a_write(text):
    assert not may_write(text)


def test_flags_and_backward_passes_are_told_from_their_look_alikes():
    assert all(map(has_flag, ["ReLU(inplace=True)", "nn.ReLU(True)", "LeakyReLU(0.2, True)"]))
    assert not has_flag("Linear(3, 3, bias=True)")
    assert has_backward("loss.backward()")
    assert not has_backward("ctx.save_for_backward(x)")


def test_setting_a_modules_mode_is_no_call_of_a_training_function():
    text = """\
def train(model, x):
    model(x).backward()
def validate(model):
    model.train()
def start(model):
    train(model, 1)
"""
    assert entries_of({"a.py": text}) == {"train", "start"}


@pytest.mark.parametrize(
    ("callee", "caller"),
    [
        ("def train():\n    loss.backward()\n", "import engine\nengine.train()\n"),
        ("def train():\n    loss.backward()\n", "import engine as e\ne.train()\n"),
        ("class A:\n  def train(self, fast):\n    loss.backward()\n", "agent.train(True)\n"),
    ],
)
def test_a_call_that_looks_like_setting_a_mode_is_followed(callee, caller):
    assert entries_of({"engine.py": callee, "start.py": caller}) == {"train", None}


MASKING = """\
import torch
SHARED = torch.nn.ReLU(inplace=True)
def choose():
    return SHARED
def blank(t):
    t[:, 0] = 0
    return t
"""
MODEL = """\
import torch
import torch.nn.functional as F
{top}
class Net(torch.nn.Module):
    def __init__(self, act={default}):
        super().__init__()
        self.layer, self.act = torch.nn.Linear(3, 3), act
    def forward(self, x):
        return {call}(self.layer(x).sigmoid(){rest})
"""


@pytest.mark.parametrize(
    ("top", "default", "call", "rest"),
    [
        ("ACT = torch.nn.ReLU(inplace=True)", "None", "ACT", ""),
        ("ACTS = {'relu': torch.nn.ReLU(True)}", "ACTS['relu']", "self.act", ""),
        ("INPLACE = True", "torch.nn.ReLU(inplace=INPLACE)", "self.act", ""),
        ("", "torch.relu_", "self.act", ""),
        ("", "None", "F.relu", ", True"),
        ("from masking import SHARED", "SHARED", "self.act", ""),
        ("from masking import choose", "choose()", "self.act", ""),
        ("options = {'fast': True}", "torch.nn.ReLU(inplace=options['fast'])", "self.act", ""),
        ("from common import blank", "None", "blank", ""),
    ],
)
def test_a_model_is_run_wherever_its_write_is_spelt(top, default, call, rest):
    sources = {
        "model.py": MODEL.format(top=top, default=default, call=call, rest=rest),
        "common.py": "from masking import blank\n",
        "masking.py": MASKING,
    }
    assert len(rules_in(sources)) == 1


def test_a_model_is_run_when_its_class_holds_an_in_place_layer():
    text = MODEL.format(top="", default="None", call="self.usual", rest="")
    text += "    usual = torch.nn.ReLU(inplace=True)\n"
    assert rules_in({"model.py": text}) == ["inplace-layer"]


def test_a_decorator_that_is_named_for_docstrings_but_wraps_is_followed():
    program = f"""{START}\
def with_docstring(function):
    return torch.no_grad()(function)
@with_docstring
def shrink():
    net.weight.mul_(0.9)
shrink()
net(x).sum().backward()
"""
    assert rules_in({"a.py": program}) == []


def test_callers_are_found_alike_with_and_without_the_index_of_names():
    sources = {f"m{n}.py": f"def fit{n}(x):\n    x.backward()\n" for n in range(150)}
    sources |= {f"s{n}.py": f"import m{n}\ndef go{n}():\n    m{n}.fit{n} (1)\n" for n in range(150)}
    assert len(entries_of(sources)) == 300


def test_an_update_in_a_nested_function_needs_only_one_caller():
    text = """\
import torch
def fit(net, optimizer):
    def closure():
        net(torch.ones(3)).sum().backward()
    closure()
    optimizer.step()
"""
    caller = """\
def {}():
    net = torch.nn.Linear(3, 3)
    fit(net, torch.optim.SGD(net.parameters(), 0.1))
"""
    assert len(entries_of({"a.py": text + caller.format("one") + caller.format("two")})) == 2


@pytest.mark.parametrize(
    "setting_up",
    [
        "self.apply(functools.partial(lambda part: [each.training for each in self.modules()]))",
        "self.describe()",
    ],
)
def test_costly_setting_up_leaves_steps_for_the_forward_pass(setting_up):
    text = f"""\
import functools, torch
LETTERS = {list(string.ascii_lowercase)}
def add_docstring(function):
    function.__doc__ = [a + b + c for a in LETTERS for b in LETTERS for c in LETTERS]
    return function
class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.parts = torch.nn.Sequential({"torch.nn.Linear(3, 3), " * 150})
        {setting_up}
    @add_docstring
    def describe(self):
        pass
    def forward(self, x):
        return self.parts(x).sigmoid().mul_(2)
"""
    assert rules_in({"a.py": text}) == ["inplace-method"]


def test_parents_that_are_linked_on_demand_are_the_true_ones():
    source = Source("a.py", "@wrap(1)\ndef f(x):\n    return [y for y in x]\na = (1,\n 2); b = 3\n")
    for node in reversed(list(ast.walk(source.tree))):
        for child in ast.iter_child_nodes(node):
            assert source.parents[child] is node or isinstance(child, ast.expr_context)
    assert source.tree not in source.parents
