"""What kind of edit the prover reads from two texts. Anything it cannot name must be OTHER."""

import pytest
from proving import split

from autofix.index.project import Project
from autofix.proof.changes import EditKind, differences
from autofix.rewrite.edits import apply_edits

KINDS = {
    "CLONE": [
        "- y = f(x)|+ y = f(x.clone())",
        "- y = f(x)|+ y = f(x).clone()",
        "y = f(x)|+ y = y.clone()|y += 1",
        "def f(x):|    - return g(k=[x])|    + return g(k=[x.clone()])",
    ],
    "DETACH": [
        "- f(x)|+ f(x.detach())",
        "- f(x)|+ f(x.detach().cpu())",
        "- total += loss|+ total += loss.item()",
        "+ self.h = self.h.detach()|f(self.h)",
    ],
    "JOINED_PASSES": ["- a.backward()|f()|- b.backward()|+ (a + b).backward()"],
    "GATHERED_PASSES": [
        "import torch|+ c = []|for a in b:|    - a.backward()|    + c.append(a)"
        "|+ torch.autograd.backward(c)"
    ],
    "SPLIT_PASS": ["s = 0|for a in b:|    s += a|    + a.backward()|f()|- s.backward()"],
    "DEFERRED_STEPS": [
        "for o in b:|    - a.backward()"
        "|    + a.backward(inputs=[p for group in o.param_groups for p in group['params']])"
        "|+ for o in b:|    o.step()"
    ],
    "OUT_OF_PLACE": [
        "- x += y|+ x = x + y",
        "- x *= a + b|+ x = x * (a + b)",
        "- self.x -= 1|+ self.x = self.x - 1",
        "- x.add_(y, alpha=2)|+ x = x.add(y, alpha=2)",
        "- y = x.relu_()|+ y = x.relu()",
    ],
    "CLEARED_FLAG": [
        "- f(inplace=True)|+ f()",
        "- f(inplace=flag)|+ f(inplace=False)",
        "- f(0.2, True)|+ f(0.2)",
        "- act.inplace = True|+ act.inplace = False",
    ],
    "INDEXED_LOOP": [
        "- for row in h:|+ for i in range(len(h)):|    + row = h[i]|    row += 1",
    ],
    "NO_GRAD": ["import torch|- w += 1|+ with torch.no_grad():|    + w += 1"],
    "MOVE": ["- a()|b()|+ a()", "for _ in r:|    + c()|    a()|    b()|    - c()"],
    "RETAIN_GRAPH": [
        "- y.backward()|+ y.backward(retain_graph=True)",
        "- y.backward(retain_graph=False)|+ y.backward(retain_graph=True)",
    ],
    "RELEASED_GRAPH": ["- y.backward(retain_graph=True)|+ y.backward()"],
    "DROPPED_PASS": ["a()|- y.backward()"],
    "INPUTS": ["- y.backward()|+ y.backward(inputs=[w])"],
    "ADDED_ZERO": ["+ opt.zero_grad()|y.backward()"],
    "RENAMED_ARGUMENT": [
        "- y.backward(retain_variables=k)|+ y.backward(retain_graph=k)",
        "- y.cuda(async=k)|+ y.cuda(non_blocking=k)",
    ],
    "ITEM": ["- f(y.data[0])|+ f(y.item())"],
    "OUT_OF_PLACE_AND_CAST": ["- x += y|+ x = (x + y).to(x.dtype)"],
    "OTHER": [
        "- x += y|+ x = (x + y).to(y.dtype)",
        "- f(x)|+ f(x.data)",
        "- f(x)|+ f(x.detach().clone())",
        "- f(x)|+ f(x.clone(memory_format=m))",
        "- f(x)|+ f(y.clone())",
        "- f(1)|+ f(1.0)",
        "- f(x)|+ f(x, y)",
        "- f(x.clone())|+ f(x)",
        "+ y = x.clone()|f(y)",
        "- x *= a + b|+ x = x * a + b",
        "- x -= y|+ x = y - x",
        "- x += y|+ z = x + y",
        "- x.add_(y)|+ z = x.add(y)",
        "- x.add_(y)|+ x = x.sub(y)",
        "- x.add_(y)|+ x = x.add(z)",
        "- f(inplace=False)|+ f(inplace=True)",
        "- y.backward(retain_graph=keep)|+ y.backward()",
        "a()|+ opt.zero_grad(set_to_none=False)",
        "- y.backward(inputs=[v])|+ y.backward(inputs=[w])",
        "- y.backward(retain_variables=True)|+ y.backward(retain_graph=False)",
        "import torch|- w += 1|+ with torch.enable_grad():|    + w += 1",
        "import mine as torch|- w += 1|+ with torch.no_grad():|    + w += 1",
        "import torch|- w += 1|+ with torch.no_grad():|    + w += 2",
        "- for row in h:|+ for i in range(len(g)):|    + row = h[i]|    row += 1",
        "- a()|b()",
        "if c:|    a()|    - b()|+ b()",
        "- @first|+ @second|def f():|    pass",
    ],
}


def read(text):
    program, edits = split(text.replace("|", "\n") + "\n")
    project = Project({"main.py": program})
    return differences(project.source("main.py"), apply_edits(project, edits).source("main.py"))


@pytest.mark.parametrize(
    ("kind", "text"), [(kind, text) for kind, texts in KINDS.items() for text in texts]
)
def test_the_kind_of_an_edit(kind, text):
    assert {each.kind for each in read(text)} == {EditKind[kind]}


def test_every_kind_has_a_case():
    assert set(KINDS) == set(EditKind.__members__)


@pytest.mark.parametrize("text", ["- f(x)|+ f( x )  # why", "+ import torch|f(x)"])
def test_what_changes_no_behaviour_is_no_difference(text):
    assert read(text) == []


def test_a_known_edit_does_not_hide_another_beside_it():
    found = read("- f(x, 1)|+ f(x.clone(), 2)")
    assert [each.kind for each in found] == [EditKind.CLONE, EditKind.OTHER]


def test_a_move_spans_all_that_is_passed_and_no_more():
    (move,) = read("a()|- b()|c()|d()|+ b()|e()")
    assert [move.before.segment(each) for each in move.old] == ["b()", "c()", "d()"]
    assert [move.after.segment(each) for each in move.new] == ["c()", "d()", "b()"]
