"""What a fix and its summary look like."""

import ast

import pytest
from command_line import BUG, report, write

from autofix.api import fix_source
from autofix.index.project import Project
from autofix.repair.candidates import quote
from autofix.rewrite.edits import apply_edits, replace
from autofix.syntax.source import Source

LONG = "a" * 34


@pytest.mark.parametrize(
    "code",
    [
        f"f({LONG}, (b, c), key='x, y', *{LONG})",
        f"f(each for each in {LONG} + {LONG})",
        f"[each for each in {LONG} + {LONG}]",
        f"({LONG}) if (b) else ({LONG})",
        f"{LONG} + {LONG} + 'é'.b()",
    ],
)
@pytest.mark.parametrize("ending", ["\n", "  # note\r\n"])
def test_a_line_that_grows_too_long_is_folded_and_means_the_same(code, ending):
    text = f"if x:\n    y = z{ending}done()\n"
    project = Project({"a.py": text})
    source = project.source("a.py")
    edit = replace(source, source.tree.body[0].body[0].value, code)
    folded = apply_edits(project, [edit]).source("a.py")
    assert ast.dump(folded.tree) == ast.dump(ast.parse(text.replace("z", code)))
    assert len(folded.lines) > 3
    assert ending in folded.text
    assert folded.origin(len(folded.lines)) == 3


def test_a_file_with_long_lines_keeps_them():
    project = Project({"a.py": f"y = z\n# {LONG * 3}\n"})
    source = project.source("a.py")
    edit = replace(source, source.tree.body[0].value, f"f({LONG}, {LONG}, {LONG})")
    assert len(apply_edits(project, [edit]).source("a.py").lines) == 2


@pytest.mark.parametrize(
    ("code", "words"),
    [
        ("f(x)", "`f(x)`"),
        (f"self.judge({LONG}, {LONG})", "`self.judge(...)`"),
        (f"self.judge({LONG}, {LONG}).mean()", "`self.judge(...).mean()`"),
        (f"({LONG} + {LONG}).backward()", "`(...).backward()`"),
        (f"{LONG} + {LONG}", "the expression"),
    ],
)
def test_long_code_is_never_cut_in_a_name(code, words):
    source = Source("a.py", code)
    assert quote(source, source.tree.body[0].value) == words


def test_build_folders_are_left_alone_unless_they_are_packages_or_named(folder):
    write({"build/lib/a.py": BUG, "dist/a.py": BUG, "src/build/__init__.py": BUG})
    assert [each["path"] for each in report(".")["findings"]] == ["src/build/__init__.py"]
    assert [each["path"] for each in report("dist")["findings"]] == ["dist/a.py"]


MODULE = """\
import torch
from torch import nn
class Net(nn.Module):
    def __init__(self, inner):
        super().__init__()
        self.fc, self.inner = nn.Linear(3, 3), inner
        self.drop = nn.Dropout(0.5, inplace=True)
        self.register_buffer("noise", torch.zeros(3))
"""


def test_a_layer_that_subclasses_share_is_repaired_in_each():
    heir = (
        "class Net{}(Net):\n    def forward(self, x):\n        h = self.fc(x).exp()\n"
        "        self.drop(h)\n        return h\n"
    )
    text, _ = fix_source(MODULE + "".join(map(heir.format, range(6))), unsafe_fixes=True)
    assert text.count("h = h.clone()") == 6 or text.count("h = self.drop(h)") == 6


def summaries(text):
    _, findings = fix_source(text, unsafe_fixes=True)
    return [each.fix and each.fix.summary for each in findings]


def test_a_forward_whose_result_is_no_tensor_is_run_without_gradients():
    program = """\
import torch, vendor
new, old = torch.nn.Linear(3, 3), vendor.Policy()
optimizer = torch.optim.SGD(new.parameters(), 0.1)
for x in vendor.batches():
    weights = list(old.parameters())
    before = old(x)
    loss = vendor.divergence(new(x), before)
    old.load_state_dict(new.state_dict())
    print(old(x))
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
"""
    assert summaries(program) == ["Run `old(x)` under `torch.no_grad()`."]


def test_a_buffer_that_unseen_code_saves_is_made_anew():
    program = (
        MODULE
        + """\
    def forward(self, x):
        for _ in range(2):
            self.noise.zero_()
            x = torch.mul(self.fc(x), *self.buffers())
        return x
"""
    )
    assert summaries(program) == ["Give `self.noise` a new tensor instead of refilling it."]
