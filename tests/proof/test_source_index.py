"""What a proof reads off the source: scopes, mentions of a name, and the files of one program."""

import ast
import symtable

import pytest

from autofix import limits
from autofix.index.mentions import imported_name, mentions
from autofix.index.neighbours import neighbours
from autofix.index.project import Project
from autofix.index.scopes import captured_names, local_names, scope_of
from autofix.syntax.source import Source


def function(body):
    source = Source("a.py", "def f(p, /, q, *r, s, **t):\n " + body.replace("\n", "\n "))
    return source, source.tree.body[0]


@pytest.mark.parametrize(
    "body",
    [
        "a = b",
        "a += 1",
        "a, [b, *c] = p",
        "del a",
        "for a in b: pass",
        "with b as a: pass",
        "a.b = c[d] = 1",
        "[a for a in b]",
        "[(c := a) for a in b]",
        "global a\na = 1",
        "lambda a: (b := a)",
    ],
)
def test_the_local_names_are_cpythons(body):
    source, scope = function(body)
    (table,) = symtable.symtable(source.text, "a.py", "exec").get_children()
    assert local_names(source, scope) == set(table.get_locals())


@pytest.mark.parametrize(
    ("body", "is_captured"),
    [
        ("print(h)", False),
        ("lambda: h", True),
        ("lambda h: h", False),
        ("lambda v=h: v", True),
        ("def g():\n h = 1", False),
        ("def g():\n nonlocal h\n h = 1", True),
        ("def g():\n def k():\n  return h", True),
        ("class A:\n v = h", True),
        ("later = (h for _ in p)", True),
        ("sum(h for _ in p)", False),
        ("[h for _ in p]", False),
    ],
)
def test_a_name_is_captured_by_what_may_run_later(body, is_captured):
    assert ("h" in captured_names(*function(f"h = 0\n{body}"))) is is_captured


def test_a_definition_belongs_to_the_scope_around_it():
    source, outer = function("def g():\n return h")
    inner = outer.body[0]
    assert [scope_of(source, each) for each in (inner.body[0], inner, outer)] == [
        inner,
        outer,
        source.tree,
    ]


@pytest.mark.parametrize(
    ("text", "count"),
    [
        ("half; x.half(); f(half=1); getattr(x, 'half')", 4),
        ("import a.half; from half import b; from c import half as d", 3),
        ("halfway = 'the other half'  # half", 0),
        ("half = (", 0),
    ],
)
def test_a_mention_is_a_whole_name_in_code(text, count):
    project = Project({"a.py": text, "b.py": "half"})
    assert len(list(mentions(project, ["a.py"], ["half"]))) == count


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("import torch.nn\ntorch.nn.ReLU", "torch.nn.ReLU"),
        ("import torch.nn.functional as F\nF.relu", "torch.nn.functional.relu"),
        ("from torch import no_grad as off\noff", "torch.no_grad"),
        ("from ..ops import relu\nrelu", "..ops.relu"),
        ("import torch\ntorch = mine\ntorch.relu", None),
        ("import torch\ntorch.ones(1).relu", None),
        ("relu", None),
    ],
)
def test_a_name_has_a_full_name_if_only_an_import_binds_it(text, expected):
    source = Source("a.py", text)
    last = source.tree.body[-1]
    assert isinstance(last, ast.Expr)
    assert imported_name(source, last.value) == expected


FILES = {
    "train.py": "from pack import model\nimport logs",
    "logs.py": "",
    "pack/__init__.py": "",
    "pack/model.py": "def build():\n    from . import layers",
    "pack/layers.py": "",
    "other.py": "import logs  # and no model",
}
PROGRAM = sorted(set(FILES) - {"other.py"})


def test_neighbours_are_the_importers_and_all_that_they_import():
    assert neighbours(Project(FILES), ["pack/layers.py"], has_script=False) == PROGRAM


@pytest.mark.parametrize("has_script", [False, True])
def test_an_import_by_a_computed_name_joins_all_files_unless_the_script_is_known(has_script):
    project = Project({**FILES, "other.py": "import importlib\nimportlib.import_module(name)"})
    found = neighbours(project, ["train.py"], has_script=has_script)
    assert found == (PROGRAM if has_script else sorted(FILES))


def test_in_a_large_project_only_a_small_script_has_less_than_every_file(monkeypatch):
    monkeypatch.setattr(limits, "FILES_IN_IMPORT_GRAPH", len(FILES) - 1)
    assert neighbours(Project(FILES), ["train.py"], has_script=True) == PROGRAM
    assert neighbours(Project(FILES), ["train.py"], has_script=False) == sorted(FILES)
    monkeypatch.setattr(limits, "FILES_OF_A_SMALL_PROGRAM", len(PROGRAM) - 1)
    assert neighbours(Project(FILES), ["train.py"], has_script=True) == sorted(FILES)
