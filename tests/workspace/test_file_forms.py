"""Files and notebooks as people save them get the same fix by each route, and no other change."""

import json

import pytest
from command_line import (
    BUG,
    FIXED,
    SECOND_BUG,
    SECOND_FIXED,
    autofix,
    git_apply,
    report,
    tree,
    write,
)

BEFORE, AFTER = BUG + SECOND_BUG, FIXED + SECOND_FIXED
BOM = b"\xef\xbb\xbf"


def indented(text, indent):
    return b"def main():\n" + b"".join(indent + line for line in text.splitlines(keepends=True))


def with_text(text, word):
    return text.replace(
        b"g = torch.tanh(layer(x))\n", b"g = torch.tanh(layer(x)); s = '%s'; " % word
    )


def notebook(text, *, source=lambda code: code.splitlines(keepends=True), first=(), **layout):
    setup, _, rest = text.decode().partition("h = torch")
    output = {"output_type": "stream", "name": "stdout", "text": ["g += 1\n", "梯度"]}
    codes = [*first, setup.rstrip(), *f"h = torch{rest}".rstrip().split("\n#\n")]
    cells = [{"cell_type": "markdown", "metadata": {}, "source": source("g += 1")}]
    cells += [{"cell_type": "code", "outputs": [output], "source": source(code)} for code in codes]
    document = {"cells": cells, "metadata": {"scale": 1e-07}, "nbformat": 4}
    return json.dumps(document, **{"indent": 1, "ensure_ascii": False} | layout).encode()


def version_3(text):
    cells = json.loads(notebook(text).replace(b'"source"', b'"input"'))["cells"]
    return json.dumps({"worksheets": [{"cells": cells}], "nbformat": 3}, indent=1).encode()


MAGICS = [
    "%matplotlib inline\n!echo it's\nn = !ls",
    "%%bash\nif [ -d x ]; then ls; fi",
    "x = = 1",
    "",
]
FORMS = {
    "crlf.py": lambda text: text.replace(b"\n", b"\r\n"),
    "cr.py": lambda text: text.replace(b"\n", b"\r"),
    "mixed.py": lambda text: text.replace(b"\n", b"\r\n", 3),
    "bom.py": lambda text: BOM + text,
    "latin.py": lambda text: b"# coding: latin-1\n" + with_text(text, b"\xe9\x85"),
    "gbk.py": lambda text: b"# coding: gbk\n" + with_text(text, "梯度".encode("gbk")),
    "stray.py": lambda text: text + b"print 'x'  # \xe9\n",
    "UPPER.PY": lambda text: text,
    "tabs.py": lambda text: indented(text, b"\t"),
    "feeds.py": lambda text: text.replace(b"\nx =", b"\n\x0c\n\x0cx =").replace(
        b"\ng.s", b"\n\x0cg.s"
    ),
    "unended.py": lambda text: text.rstrip(),
    "one_line.py": lambda text: text.replace(b"\n\n", b"\n").replace(b"\n", b"; ")[:-2] + b"\n",
    "a folder/é 梯.py": lambda text: text,
    "async.py": lambda text: text.replace(b"(layer(x))", b"(layer(x.mul(2, async=True)))"),
    "print.py": lambda text: text.replace(b"\ng.sum", b"; print 'h is', h\ng.sum"),
    "wide_tabs.py": lambda text: indented(text, b"\t").replace(b"\tx =", b"        x ="),
    "newer.py": lambda text: text + b'type T[U] = U\ndef f[V](v): return f"{v["k"]}" + t"{v}"\n',
    "jupyter.ipynb": lambda text: notebook(text) + b"\n",
    "ascii.ipynb": lambda text: notebook(
        with_text(text, "é".encode()), indent=2, ensure_ascii=True
    ),
    "escaped.ipynb": lambda text: notebook(text).replace(b"(2, 3)", b"\\u00282, 3)"),
    "compact.ipynb": lambda text: notebook(text, indent=None, separators=(",", ":")),
    "strings.ipynb": lambda text: notebook(text, source=str),
    "windows.ipynb": lambda text: BOM + notebook(text, indent="\t").replace(b"\n", b"\r\n"),
    "crlf_cells.ipynb": lambda text: notebook(text.replace(b"\n", b"\r\n")),
    "UPPER.IPYNB": notebook,
    "old.ipynb": version_3,
    "magics.ipynb": lambda text: notebook(text.replace(b"h.sum", b"%time h.sum"), first=MAGICS),
    "cells.ipynb": lambda text: notebook(
        text.replace(b"(x))\n", b"(x))\n#\n%%time\n")
        .replace(b"\nh.sum", b"\n#\n  h.sum")
        .replace(b"\ng = t", b"\n#\ng = t")
    ),
}


@pytest.fixture(scope="module")
def routes(tmp_path_factory):
    """The files after each way of applying the fixes. One run serves every form."""
    with pytest.MonkeyPatch.context() as context:
        context.chdir(tmp_path_factory.mktemp("forms"))
        originals = {name: form(BEFORE) for name, form in FORMS.items()}
        write(originals)
        patch = autofix("--dry-run", ".").stdout
        results = {}
        for route, run in {
            "git apply": lambda: git_apply(patch),
            "in place": lambda: autofix("."),
            "autofix apply": lambda: autofix("apply", "-", input=patch),
        }.items():
            write(originals)
            run()
            results[route] = tree()
        autofix("apply", "--reverse", "-", input=patch)
        assert tree() == originals
    return results


@pytest.mark.parametrize("name", FORMS)
def test_each_route_gives_the_same_bytes(routes, name):
    for route, files in routes.items():
        assert files[name] == FORMS[name](AFTER), route


def test_old_syntax_in_the_faulty_statement_is_kept(folder):
    write({"a.py": FIXED + SECOND_BUG.replace(b"+= 1", b"+= x.mul(async=True)")})
    assert b"Fixed 1 bug" in autofix(".").stdout
    assert b" x.mul(async=True)\n" in tree()["a.py"]


def test_old_syntax_and_broken_cells_are_mentioned(folder):
    write({name: FORMS[name](BEFORE) for name in ("async.py", "print.py", "magics.ipynb")})
    shown = autofix(".").stdout.decode()
    assert "async.py: Python no longer takes `async` as a name (line 5)" in shown
    assert "print.py: Python no longer takes the `print` statement (line 9)" in shown
    assert "magics.ipynb: cell 4 was left out (syntax error: invalid syntax)" in shown
    assert "--> magics.ipynb:cell 7:2:1\n" in shown
    assert " 2 | h[:, 0] = 0\n" in shown


def test_places_in_a_notebook_count_within_their_cells(folder):
    write({"n.ipynb": FORMS["cells.ipynb"](BEFORE)})
    finding = report(".")["findings"][0]
    places = [finding, *(finding[key] for key in ("saved", "written", "backward"))]
    assert [(each["cell"], each["line"]) for each in places] == [(4, 2), (3, 1), (4, 2), (5, 1)]
    git_apply(finding["fix"]["diff"].encode())
    assert tree() == {"n.ipynb": FORMS["cells.ipynb"](FIXED + SECOND_BUG)}


def test_a_cell_that_writes_a_module_is_followed_from_its_import(folder):
    codes = [
        "%%writefile helper.py\ndef bump(t):\n    t.add_(1)",
        "%%time\nimport torch\nfrom helper import bump\nh = torch.nn.Linear(3, 3)(x).exp()",
        "bump(h)\nh.sum().backward()",
    ]
    cells = [{"cell_type": "code", "source": code} for code in codes]
    write({"n.ipynb": json.dumps({"cells": cells, "nbformat": 4}).encode()})
    assert [(each["cell"], each["line"]) for each in report(".")["findings"]] == [(1, 3)]


def test_a_notebook_that_cannot_be_read_is_skipped_with_its_cause(folder):
    causes = {
        "not valid JSON": b"<<<<<<< HEAD\n{}",
        "does not hold cells": b'{"cells": [1]}',
        "unknown type 'Code'": b'{"cells": [{"cell_type": "Code"}]}',
        "language is R": b'{"cells": [], "metadata": {"kernelspec": {"language": "R"}}}',
        "not saved as UTF-8": "{}".encode("utf-16"),
    }
    write({f"{number}.ipynb": content for number, content in enumerate(causes.values())})
    for cause, entry in zip(causes, report(".")["skipped"], strict=True):
        assert cause in entry["reason"]
