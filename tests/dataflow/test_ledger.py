"""The verdict on each write, and that real torch finds no fault with one that is cleared."""

import json
import re
from pathlib import Path
from random import Random
from textwrap import dedent, indent

import pytest
from differential.generator import Writer
from questions import with_imports
from real_writes import real_writes
from tensor_programs import generate_training

from autofix import limits
from autofix.analysis.ledger import Ledger
from autofix.dataflow.writes import with_verdicts
from autofix.engine import serialisation
from autofix.index.project import Project
from autofix.model.ledger import Ground, WriteStatus


def verdicts(text, path="main.py", **files):
    project = Project({path: text, **{f"{name}.py": each for name, each in files.items()}})
    functions = with_verdicts(project.source(path), project.facts_of(path)).functions
    ledger = Ledger(project, functions)
    return {each.line: each for function in functions for each in ledger.writes(function)}


def marked(code, **files):
    """The verdict on the line that ends in `# here`, and the lines that end in `# saves`."""
    text = with_imports(code)
    lines = dict(enumerate(text.split("\n"), 1))
    [here] = (number for number, line in lines.items() if line.endswith("# here"))
    saves = tuple(number for number, line in lines.items() if line.endswith("# saves"))
    return verdicts(text, **files)[here], saves


def in_function(body):
    return "\ndef f(x, w):\n" + indent(body.replace("; ", "\n"), "    ")


def in_module(fields, body):
    built, run = (indent(each.replace("; ", "\n"), " " * 8) for each in (fields, body))
    methods = f"    def __init__(self):\n{built}\n    def forward(self, x):\n{run}"
    return f"\nclass Net(nn.Module):\n{methods}"


@pytest.mark.parametrize(
    ("body", "ground"),
    [
        ("n = x.shape[0]; n += x.size(1)  # here", Ground.NO_TENSOR),
        ("rows = [x] if w else list(x); rows[0] = w  # here", Ground.NO_TENSOR),
        ("a = np.zeros(3)[1:]; a += 1  # here", Ground.NO_TENSOR),
        ("x[0] = f'{w}'  # here", Ground.NO_TENSOR),
        ("x[0] = None  # here", Ground.NO_TENSOR),
        ("x[0] = [w, w]  # here", Ground.NO_TENSOR),
        ("x[0] = w.cpu().numpy()  # here", Ground.NO_TENSOR),
        ("for k, v in x.items():;  x[k] = v.cuda()  # here", Ground.NO_TENSOR),
        ("x[0] = w.numpy()[0]  # here", Ground.ARGUMENT),
        ("x[0], x[1] = w, w  # here", Ground.ARGUMENT),
        ("for k in x.keys():;  x[k] += 1  # here", Ground.ARGUMENT),
        ("for k in x.keys():;  x[k][0] = 1  # here", Ground.ARGUMENT),
        ("for k, v in x.items():;  x = w;  x[k] = v  # here", Ground.ARGUMENT),
        ("h = x @ w; h += x  # here", Ground.FRESH),
        ("h = x.exp().clone(); h[0] = 0  # here", Ground.FRESH),
        ("h = x * 2; h += 1  # here; return h.exp()", Ground.FRESH),
        ("h = torch.ones(2).exp(); h += x  # here", Ground.FRESH),
        ("with torch.no_grad():;  h = x.exp();  h += 1  # here", Ground.FRESH),
        ("t = 0; for e in x:;  t += e.exp().sum()  # here", Ground.FRESH),
        ("x += 1  # here", Ground.ARGUMENT),
        ("h = F.dropout(x, 0.1); h += 1  # here", Ground.ARGUMENT),
        ("h = x.float().reshape(-1); h += 1  # here", Ground.ARGUMENT),
        ("h = w(x); h += 1  # here", Ground.UNSEEN),
        ("h = w.norm(x); h += 1  # here", Ground.UNSEEN),
        ("h = x * 2; w([h]); h += 1  # here", Ground.HANDED_ON),
        ("h = x * 2; g = lambda: h * w; g(); h += 1  # here", Ground.HANDED_ON),
        ("h = torch.ones(2, requires_grad=True); h += 1  # here", Ground.LEAF),
        ("a, b = (x * 2).chunk(2); a += 1  # here", Ground.VIEW),
        ("w.step()  # here", Ground.STEP),
        ("w.weight.data.mul_(2)  # here", Ground.WEIGHTS),
    ],
)
def test_the_ground_of_a_write(body, ground):
    assert marked(in_function(body))[0].ground is ground


@pytest.mark.parametrize(
    "body",
    [
        "h = x.exp()  # saves; h += 1  # here",
        "h = x + 1; y = h * w  # saves; h.view(-1)[0] = 0  # here",
        "a = (x * w).sum(-1)  # saves; x *= 2  # here",
        "h = x * 2; for _ in w:;  h += 1  # here;  y = h.sin()  # saves",
        "h = x * 2; if w:;  h = h.relu()  # saves; F.relu(h, inplace=True)  # here",
        "rows = [x.tanh()]  # saves; rows[0] += 1  # here",
    ],
)
def test_a_suspect_names_its_save(body):
    verdict, saves = marked(in_function(body))
    assert (verdict.status, verdict.saves) == (WriteStatus.SUSPECT, saves)


LINEAR = in_module("self.fc = nn.Linear(2, 2)", "h = self.fc(x); h += x  # here")
COUNTER = in_module("self.calls = 0", "self.calls += 1  # here")
ACTIVATION = "self.fc = nn.Linear(2, 2); self.act = nn.ReLU(inplace=True)  # here"
LAYER = in_module(ACTIVATION, "return self.act(self.fc(x))")


@pytest.mark.parametrize(
    ("code", "other"),
    [
        (LINEAR, "net.fc = nn.Tanh()"),
        (LINEAR, "net.fc, rest = parts"),
        (LINEAR, "layer.register_full_backward_hook(watch)"),
        (LINEAR, "class Heir(Net):\n    def swap(self):\n        self.fc = nn.Tanh()"),
        (COUNTER, "net.calls = torch.ones(1)"),
        (
            COUNTER.replace("nn.Module", "Base"),
            "class Base:\n    def reset(self):\n        self.calls = torch.ones(1)",
        ),
        (LAYER, "net.act(y.exp())"),
    ],
)
def test_another_file_may_undo_what_a_class_shows_of_its_fields(code, other):
    assert (
        marked(code, other="import torch as T\nT.act(fc, calls)")[0].status is WriteStatus.CLEARED
    )
    assert marked(code, other=other)[0].ground is Ground.SHARED_FIELD


@pytest.mark.parametrize(
    ("fields", "body", "status"),
    [
        (ACTIVATION, "return self.act(x)", WriteStatus.OPEN),
        (ACTIVATION, "return self.act(self.fc(x)) + self.act(x.exp())", WriteStatus.SUSPECT),
        (ACTIVATION, "return self.act(self.fc(x)), run(self.act)", WriteStatus.OPEN),
        (
            "self.a = nn.Sequential(nn.Tanh(), nn.ReLU(True))  # here",
            "self.a(x)",
            WriteStatus.SUSPECT,
        ),
        ("self.total = 0", "self.total += x  # here", WriteStatus.OPEN),
        ("self.memory = None", "self.memory[0] = x  # here", WriteStatus.OPEN),
        ("self.shape = nn.Parameter(torch.ones(2))", "self.shape += x  # here", WriteStatus.OPEN),
    ],
)
def test_a_field_is_judged_by_all_its_uses(fields, body, status):
    assert marked(in_module(fields, body))[0].status is status


def test_verdicts_survive_the_cache():
    project = Project({"main.py": with_imports(LINEAR + dedent(in_function("x.exp().add_(1)")))})
    facts = with_verdicts(project.source("main.py"), project.facts_of("main.py"))
    assert sum(len(each.writes) for each in facts.functions) == 2
    assert (
        serialisation.facts_from("main.py", json.loads(json.dumps(serialisation.facts_row(facts))))
        == facts
    )


def test_no_golden_write_that_is_a_bug_is_cleared():
    checked = 0
    for report in (Path(__file__).parents[2] / "golden").glob("*/*/expected.txt"):
        blamed = r"^error\[(?:\w+-write|augmented-assign|inplace-\w+)\][^>]*> (\S+\.py):(\d+)"
        for path, line in re.findall(blamed, report.read_text("utf-8"), re.MULTILINE):
            program = report.with_name("program")
            files = {e.stem: e.read_text("utf-8", "replace") for e in program.glob("*.py")}
            text = (program / path).read_text("utf-8-sig", "replace")
            files.pop(path.removesuffix(".py"), None)
            if verdict := verdicts(text, path, **files).get(int(line)):
                assert verdict.status is not WriteStatus.CLEARED, report
                checked += 1
    assert checked > 50


@pytest.mark.parametrize(
    "generate",
    [
        lambda seed: with_imports(generate_training(seed)),
        lambda s: Writer(Random(s)).program().text,
    ],
    ids=["aliases", "updates"],
)
def test_torch_finds_no_fault_with_a_cleared_write(generate):
    confirmed = harmful_writes = 0
    for seed in range(200):
        text = generate(seed)
        written, harmful = real_writes(text)
        cleared = {n for n, each in verdicts(text).items() if each.status is WriteStatus.CLEARED}
        assert not cleared & harmful, text
        confirmed += len(cleared & written)
        harmful_writes += len(harmful)
    assert min(confirmed, harmful_writes) > 15


def test_a_function_with_too_large_a_state_leaves_its_writes_open(monkeypatch):
    text = "import torch\ndef f(x):\n    h = x * 2\n    for n in x:\n        h += 1\n"
    assert verdicts(text)[5].status is WriteStatus.CLEARED
    monkeypatch.setattr(limits, "WRITE_FLOW_WORK", 1)
    assert verdicts(text)[5].status is WriteStatus.OPEN


@pytest.mark.parametrize(
    ("other", "is_cleared"),
    [
        ("import torch.nn.functional as ops\ndef f(x):\n    return ops.relu(x)\n", True),
        ("from torch import nn\ndef f(x):\n    return nn.functional.relu(x)\n", True),
        ("def f(F, x):\n    return F.relu(x)\n", False),
        ("from torch import nn\ndef f(nn, x):\n    return nn.relu(x)\n", False),
        ("import torch.nn.functional as F\nfor F in nets:\n    F.relu(x)\n", False),
    ],
)
def test_only_an_import_makes_a_name_stand_for_torch(other, is_cleared):
    fields = "self.fc = nn.Linear(2, 2); self.relu = nn.ReLU(inplace=True)  # here"
    verdict, _ = marked(in_module(fields, "return self.relu(self.fc(x))"), other=other)
    assert (verdict.status is WriteStatus.CLEARED) is is_cleared
