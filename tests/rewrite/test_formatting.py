"""What a fix and its summary look like."""

import ast

import pytest

from autofix.index.project import Project
from autofix.repair.candidates import quote
from autofix.rewrite.edits import apply_edits, replace
from autofix.rewrite.expressions import call_method_on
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


@pytest.mark.parametrize(
    ("code", "detached"),
    [("w * (a + b)", "w * (a + b).detach()"), ("f(a + b)", "f((a + b).detach())")],
)
def test_parentheses_are_never_doubled(code, detached):
    project = Project({"a.py": code})
    source = project.source("a.py")
    total = next(n for n in ast.walk(source.tree) if isinstance(getattr(n, "op", 0), ast.Add))
    edit = call_method_on(source, total, "detach()")
    assert apply_edits(project, [edit]).source("a.py").text == detached
