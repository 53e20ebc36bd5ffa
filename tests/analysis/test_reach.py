"""The search gets to a write wherever the code hides it."""

import string
from textwrap import indent

import pytest
from golden_support.cases import load_cases

from autofix.engine.driver import Driver
from autofix.engine.fixpoint import Options, repair
from autofix.index.project import Project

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
        (
            "class A:\n  def train(self, fast):\n    loss.backward()\n",
            "from engine import A\nagent.train(True)\n",
        ),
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


def findings_in(sources, targets=None, **options):
    outcome = repair(sources, targets or list(sources), Options(debug=True, **options))
    return [(each.place.path, each.place.line) for each in outcome.findings]


NETWORK = """\
import torch
class Net(torch.nn.Module):
    def __init__(self, kind="plain", scale=None, deep=False):
        super().__init__()
        self.layer, self.calls = torch.nn.Linear(3, 3), 0
        self.kind, self.scale, self.extra = kind, scale, torch.nn.Tanh() if deep else None
    def forward(self, x):
        y = self.layer(x).sigmoid()
{}
        return y
"""
HIDING_PLACES = {
    "no hiding": "y += 1",
    "an option's other arm": "if self.scale is not None:\n    y *= self.scale",
    "a part that the constructor may leave out": "if self.extra is not None:\n    y += 1",
    "a part that a helper tests": "if bool(self.extra) and len([self.extra]):\n    y += 1",
    "a variable that an option set": "part = None if x.lean else self.layer\n"
    "if part is not None:\n    y += 1",
    "the end of a chain": "".join(f"if self.kind == 'k{n}':\n    x = x + 1\nel" for n in range(9))
    + "if self.kind == 'last':\n    y += 1",
    "nested options": "".join(f"{'    ' * n}if not x.flag{n}:\n" for n in range(7))
    + " " * 28
    + "y += 1",
    "behind an early return": "if self.kind == 'plain':\n    return y\ny += 1",
    "before a break": "for n in range(9):\n    if x.done:\n        y += 1\n        break",
    "a handler": "try:\n    y = x.fast(y)\nexcept RuntimeError:\n    y += 1",
    "a case": "match self.kind:\n    case 'plain':\n        pass\n    case 'odd':\n        y += 1",
    "a conditional expression": "y = y if self.scale is None else y.mul_(self.scale)",
}


@pytest.mark.parametrize("place", HIDING_PLACES.values(), ids=HIDING_PLACES)
def test_a_write_in_a_forward_pass_is_reached(place):
    assert len(findings_in({"a.py": NETWORK.format(indent(place, " " * 8))})) == 1


def test_each_of_several_siblings_is_reported():
    chain = "el".join(f"if self.kind == 'k{n}':\n    y += {n}\n" for n in range(12))
    assert len(findings_in({"a.py": NETWORK.format(indent(chain, " " * 8))})) == 12


PARTS = """\
import torch
class Plain(torch.nn.Module):
    def forward(self, x):
        return x + 1
{decorator}
class Eager(torch.nn.Module):
    def forward(self, x):
        x += 1
        return x
"""
REGISTRY = """\
PARTS = {}
def register(name):
    def add(cls):
        PARTS[name] = cls
        return cls
    return add
def build(name):
    return PARTS[name]()
"""
CHOICES = {
    "a dictionary": "import parts\npart = {'a': parts.Plain, 'b': parts.Eager}[sys.argv[1]]()",
    "getattr": "import parts\npart = getattr(parts, sys.argv[1])()\nusual = 'Eager'",
    "a module's __dict__": "import parts\npart = parts.__dict__[sys.argv[1]]()",
    "an import": "if sys.argv[1] == 'a':\n    from parts import Plain as Part\n"
    "else:\n    from parts import Eager as Part\npart = Part()",
    "a registry": "import parts\nfrom registry import build\npart = build(sys.argv[1])",
    "a patched forward": "import parts\ndef eager(self, x):\n    return x.add_(1)\n"
    "parts.Plain.forward = eager\npart = parts.Plain()",
}


@pytest.mark.parametrize("choice", CHOICES.values(), ids=CHOICES)
def test_a_part_that_is_chosen_by_configuration_is_tried(choice):
    decorator = "from registry import register\n@register('b')" * ("registry" in choice)
    sources = {
        "parts.py": PARTS.format(decorator=decorator),
        "registry.py": REGISTRY,
        "main.py": f"import sys\n{START}{choice}\npart(net(x).exp()).sum().backward()\n",
    }
    assert len(findings_in(sources)) == 1


def test_a_counter_on_an_object_goes_both_ways():
    text = f"""{START}\
class Agent:
    def __init__(self):
        self.calls = 0
    def update(self):
        self.calls = self.calls + 1
        y = net(x).exp()
        if self.calls % 50 == 0:
            y += 1
        y.sum().backward()
"""
    assert findings_in({"a.py": text}) == [("a.py", 12)]


@pytest.mark.parametrize(
    ("line", "rule"), [("net.weight[0] = 1", "leaf-write"), ("net(x).numpy()", "tensor-to-numpy")]
)
def test_a_script_with_no_backward_pass_is_run(line, rule):
    assert rules_in({"a.py": f"{START}{line}\n"}) == [rule]


@pytest.mark.parametrize(("result", "count"), [("error.mean()", 1), ("error", 0)])
def test_a_function_with_no_caller_is_backpropagated_only_if_it_gives_a_loss(result, count):
    text = f"import torch\ndef f(y):\n    error = y.exp()\n    error -= 1\n    return {result}\n"
    assert len(findings_in({"a.py": text})) == count


def test_a_file_named_alone_gets_what_it_gets_with_the_whole_project():
    cases = [each for each in load_cases() if len(list(each.folder.glob("program/*.py"))) > 1]
    assert len(cases) > 10
    for case in cases:
        sources = case.sources()
        alone = [each for path in sorted(sources) for each in places_in(sources, [path])]
        assert alone == places_in(sources, sorted(sources)), case.name


def places_in(sources, targets):
    witnesses = Driver(Project(sources), debug=True).analyse(targets).witnesses
    blamed = {each.hazard.blame for each in witnesses if not each.hazard.is_latent}
    return sorted({(each.path, each.line) for each in blamed if each.path in targets})


def test_an_in_place_layer_on_a_blocks_input_is_run_from_the_parent():
    block = """\
from torch import nn
class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.act = nn.LeakyReLU(0.2, True)
    def forward(self, x):
        return self.act(x)
"""
    parent = MODEL.format(
        top="from block import Block", default="Block()", call="self.act", rest=""
    )
    assert findings_in({"block.py": block, "model.py": parent}) == [("block.py", 5)]


@pytest.mark.parametrize("is_last", ["n + 1 >= size", "n == size - 1", "not n < size - 1"])
@pytest.mark.parametrize("loop", ["n in range(size)", "n, _ in enumerate(rows)"])
def test_a_loops_first_round_is_not_its_last(loop, is_last):
    text = f"""{START}\
def fit(rows):
    size, y = len(rows), net(x).exp()
    for {loop}:
        y[n].sum().backward(retain_graph=False if {is_last} else True)
"""
    assert findings_in({"a.py": text}) == []
    assert findings_in({"a.py": text.replace("False if", "True if").replace("e True", "e False")})


BUILT_LATE = {
    "past a check of the arguments": "if not isinstance([self], tuple):\n    raise TypeError\n"
    "self.scale = nn.Parameter(torch.ones(3))",
    "under a key that is not known": "self.scales = nn.ParameterDict({})\n"
    "self.scales[name] = nn.Parameter(torch.ones(3))\nself.scale = self.scales[name.other]",
    "by a method that its user calls": "pass",
}


@pytest.mark.parametrize("building", BUILT_LATE.values(), ids=BUILT_LATE)
def test_a_parameter_is_known_however_it_is_built(building):
    later = "self.scale = nn.Parameter(torch.ones(3))" if building == "pass" else "pass"
    text = f"""\
import torch
from torch import nn
class Scaled(nn.Module):
    def __init__(self, name):
        super().__init__()
{indent(building, " " * 8)}
    def prepare(self):
        {later}
    def forward(self, x):
        return self.scale.mul_(x)
"""
    assert rules_in({"a.py": text}) == ["leaf-write"]


def test_a_layer_that_a_modules_own_registry_makes_is_known():
    factory = """\
import torch
class Factory:
    def __init__(self):
        self.makers = {}
    def offers(self, name):
        def add(maker):
            self.makers[name] = maker
            return maker
        return add
    def __getitem__(self, name):
        return name if callable(name) else self.makers[name]()
LAYERS = Factory()
@LAYERS.offers("squash")
def squash():
    return torch.nn.Tanh()
"""
    model = MODEL.format(
        top="from factory import LAYERS",
        default="LAYERS['squash']",
        call="self.act",
        rest=" + 1).mul_(2",
    )
    assert rules_in({"factory.py": factory, "model.py": model}) == ["inplace-method"]


LOOK_ALIKES = {
    "a graph that is kept until the last row": """
def fit(rows):
    y = net(x).exp().sum(0)
    for row in rows:
        y[row].backward(retain_graph=True if row != rows[-1] else False)
""",
    "a slice of an unseen result that is scaled": """
def fit(model):
    with torch.no_grad():
        y = model(x)
    y[:, :2] *= net.bias
    y.sum().backward()
""",
    "a leaf that is moved to the GPU": """
total = torch.zeros(1, requires_grad=True).to("cuda")
total += net(x).sum()
""",
    "a sum along one dimension, which is no loss": """
def merge(rows):
    kept = rows.exp()
    kept *= 2
    return kept.sum(dim=0)
""",
    "manual optimisation that the class does not declare": """
import lightning
class Twins(lightning.LightningModule):
    def configure_optimizers(self):
        return optimizer
    def training_step(self, batch, index):
        loss = net(x).exp().sum()
        self.manual_backward(loss)
        self.optimizers().step()
        return loss
""",
    "a kernel": """
import taichi
@taichi.kernel
def fill(cells):
    for n in range(3):
        cells[n] = 1
fill(net.bias)
""",
    "a module that is only exported": """
class Rank(torch.nn.Module):
    def forward(self, rows):
        rows = rows.sigmoid()
        rows *= 2
        return rows
torch.onnx.export(torch.nn.Sequential(net, Rank()), x, "out.onnx")
""",
    "two results of one unseen call": """
def fit(criterion):
    first, second = criterion(net(x).exp())
    first.backward()
    second.backward()
""",
    "options that exclude each other": """
import argparse
parser = argparse.ArgumentParser()
group = parser.add_mutually_exclusive_group()
group.add_argument("--one", action="store_true")
group.add_argument("--the-other", action="store_true")
options, loss = parser.parse_args(), net(x).exp().sum()
if options.one:
    loss.backward()
if options.the_other:
    loss.backward()
""",
    "windows that end where the next begins": """
h = x
for t in range(100):
    if t % 5 == 0:
        h = h.detach()
    h = net(h).tanh()
    if (t + 1) % 5 == 0:
        h.sum().backward()
        optimizer.step()
        optimizer.zero_grad()
""",
    "an optional argument that no caller passes": """
class Step(torch.nn.Module):
    def forward(self, x, cache=None):
        y = net(x).exp()
        if cache is not None:
            y += cache
        return y
Step()(x).sum().backward()
""",
}


@pytest.mark.parametrize("text", LOOK_ALIKES.values(), ids=LOOK_ALIKES)
def test_a_look_alike_is_not_reported(text):
    assert findings_in({"a.py": START + text}) == []


STATEFUL = """\
import torch, weakref, registry
class Cell(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.fc, self.state = torch.nn.Linear(3, 3), 0
    def forward(self, x):
        self.state = torch.tanh(self.fc(x) + self.state)
        return self.state
    def reset(self):
        self.state = 0
    def size(self):
        return 3
net = Cell()
handle = weakref.ref(net)
optimizer = torch.optim.SGD(net.parameters(), 0.1)
for step in range(100):
    net(torch.ones(2, 3)).sum().backward()
    optimizer.step()
    optimizer.zero_grad()
    AFTER
"""


@pytest.mark.parametrize(
    ("after", "rules"),
    [
        ("handle().reset()", []),
        ("for each in registry.cells(net): each.reset()", []),
        ("registry.cell(net).size()", ["carried-state"]),
        ("registry.cell(net).log()", ["carried-state"]),
        ("handle().size()", ["carried-state"]),
    ],
)
def test_state_may_be_reset_through_an_object_that_is_not_known(after, rules):
    assert rules_in({"a.py": STATEFUL.replace("AFTER", after)}) == rules


@pytest.mark.parametrize(
    ("added", "rules"),
    [
        ("loss.item() if hasattr(loss, 'item') else loss", []),
        ("loss.item() if hasattr(loss, 'value') else loss", ["graph-leak"]),
        ("metrics.score(loss, x)", []),
        ("loss.cpu() * 2", ["graph-leak"]),
    ],
)
def test_a_total_leaks_only_what_surely_has_a_graph(added, rules):
    program = f"""{START}\
import metrics
total = 0
for step in range(100):
    loss = net(x).sum()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    total += {added}
print(total)
"""
    assert rules_in({"a.py": program}) == rules


def test_a_test_that_backpropagates_a_helper_decides_its_write():
    sources = {
        "gate.py": "import torch\ndef gate(x):\n    g = x.sigmoid()\n    g *= 2\n    return g\n",
        "test_gate.py": "import torch\nfrom gate import gate\ndef test_gradient():\n"
        "    gate(torch.ones(2, requires_grad=True)).sum().backward()\n",
    }
    assert rules_in(sources) == ["augmented-assign"]


@pytest.mark.parametrize(("result", "rules"), [("x", []), ("x.sum()", ["augmented-assign"])])
def test_a_normalised_input_is_not_taken_for_a_loss(result, rules):
    program = (
        "import torch\ndef normalise(x):\n    x -= torch.mean(x)\n"
        f"    x /= torch.mean(torch.abs(x))\n    return {result}\n"
    )
    assert rules_in({"a.py": program}) == rules
