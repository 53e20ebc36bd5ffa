"""Old and new syntax parses, and the code around it keeps its place."""

import ast
import sys

import pytest

from autofix.limits import DEEPEST_NESTING
from autofix.syntax.dialects.marks import CELL_MARK
from autofix.syntax.parsing import UnparsableError, old_syntax, parse
from autofix.syntax.source import Source

OLD = [
    "x = y.cuda(async=True)",
    "def f(x, async=False): return x.cuda(async=async)",
    'print "é %d" % 3, x,',
    'print"tight"',
    "print [x for x in y]",
    'if x: print x; print "a:b"',
    'print \\\n  "continued"',
    'exec "x = 1" in scope',
    "try: pass\nexcept (A, B), error: pass",
    'raise ValueError, "no"',
    "x = `y` <> 0777 + 10L + 0xFFL",
    "x = ur'\\d' + 'C:\\users\\New' + b'é'",
    "f = lambda (a, b), c: a\ndef g(a, (b, c)=(1, 2)): pass",
    "if x:\n        a = 1\n\tb = probe(0)",
]
NEW = [
    "type Pair[T] = tuple[\n  T, T]",
    "def f[T: (int, str) = int, *Ts](x: T): pass",
    "class A[\n  T,\n]: pass\nclass B[T](A): pass",
    'x = f"é {d["k"]!r:>{w}} {f"{"\\n".join(y)}"} {{" "more"',
    'x = f"{\n  y  # why\n}"',
    'x = t"{y=} {z != 1}"',
    "try: pass\nexcept KeyError, OSError: pass",
    "lazy import json\nlazy from os import path",
    "x = [*a for a in b], {**a for a in b}, f(*a, b)",
]
IPYTHON = [
    "%matplotlib inline",
    "!echo it's (open",
    "!pip install a \\\n  b",
    "for x in y:\n    !rm {x}",
    "files = !ls",
    "torch.relu?",
    "pip install torch",
    "x = (1\n  % 2)\n%time y = probe(0)\nz = %time probe(0)",
]


def probes(text):
    source = Source("m.py", text)
    calls = [node for node in ast.walk(source.tree) if isinstance(node, ast.Call)]
    return [source.segment(call) for call in calls if getattr(call.func, "id", "") == "probe"]


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
@pytest.mark.parametrize("code", OLD + NEW + [f"{CELL_MARK}\n{cell}" for cell in IPYTHON])
def test_the_code_around_keeps_its_place(code, ending):
    text = f"probe(0)\n{code}\nx = 'é'; probe(0)\n".replace("\n", ending)
    assert probes(text) == ["probe(0)"] * text.count("probe")
    is_taken_again = sys.version_info >= (3, 14) and "except (A, B), error" in code
    assert bool(old_syntax(text)) == (code in OLD and not is_taken_again)


@pytest.mark.parametrize(
    ("code", "meaning"),
    [
        ('print "a", probe(0)', "print('a', probe(0))"),
        ("x.cuda(async=probe(0))", "x.cuda(async=probe(0))"),
        ('f"é{probe(0)["k"]}"', "f\"{probe(0)['k']}\""),
    ],
)
def test_what_such_syntax_reads_is_still_seen(code, meaning):
    # The text of an f-string is kept only by a Python that can parse it.
    assert ast.unparse(parse(code)).replace("é", "") == meaning
    assert probes(code) == ["probe(0)"]


@pytest.mark.parametrize("code", ["def f(:", "%time x", "x = 'open", 'x = f"{', "x = = 1", "a b"])
def test_a_real_error_is_reported_at_its_own_line(code):
    with pytest.raises(UnparsableError, match="line 2"):
        parse(f"print 'old'\n{code}\n")


@pytest.mark.parametrize("joint", [" + ", " +\n"])
def test_the_nesting_limit(joint):
    assert parse("(" + joint.join("x" * (DEEPEST_NESTING - 10)) + ")").body
    with pytest.raises(UnparsableError, match="2,000 levels"):
        parse("(" + joint.join("x" * (DEEPEST_NESTING + 10)) + ")")
