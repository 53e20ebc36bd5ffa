"""What users of ruff and black expect, and what a warning does to the exit status."""

import json
import subprocess
import sys

import pytest
from command_line import BUG, FIXED, autofix, git, tree, write

MODEL = b"def build(layer, x):\n    h = layer(x).sigmoid()\n    h[:, 0] = 0\n    return h\n"
TRAIN = b"""\
import torch
from model import build
build(torch.nn.Linear(3, 3), torch.ones(2, 3)).sum().backward()
"""
UNZEROED = b"""\
import torch
net = torch.nn.Linear(3, 1)
optimizer = torch.optim.SGD(net.parameters(), 0.1)
for _ in range(9):
    net(torch.ones(3)).backward()
    optimizer.step()
"""


def test_check_prints_the_report_and_diff_the_patch(folder):
    write({"a.py": BUG})
    checked, diffed = autofix("--check", "."), autofix("--diff", ".")
    assert checked.stdout.startswith(b"error[") and b"+++" not in checked.stdout
    assert diffed.stdout.startswith(b"--- a/a.py")
    assert (checked.returncode, diffed.returncode, tree()) == (1, 1, {"a.py": BUG})


def test_concise_gives_one_line_each(folder):
    write({"a.py": BUG, "b.py": b"x = 1  # autofix: ignore[indexed-wrte]\n"})
    finding, note = autofix("--check", "--format=concise", ".").stdout.decode().splitlines()
    assert finding.startswith("a.py:6:1: error[indexed-write]: ") and finding.endswith("[safe fix]")
    assert note.startswith("b.py:1:1: note: ") and "`indexed-write`" in note


@pytest.mark.parametrize("given", [BUG, FIXED, b"def (\xff"], ids=["bug", "clean", "broken"])
def test_standard_input_comes_back_fixed_or_whole(folder, given):
    done = autofix("-", input=given)
    assert done.stdout == (FIXED if given == BUG else given)
    assert (done.returncode, tree()) == (0 if b"torch" in given else 2, {})


@pytest.mark.parametrize("on_disk", [{}, {"model.py": b"pass\n"}])
def test_standard_input_stands_for_a_file_of_the_project(folder, on_disk):
    write({"pyproject.toml": b"", "train.py": TRAIN, **on_disk})
    before = tree()
    done = autofix("--stdin-filename", "model.py", "-", input=MODEL)
    assert b"train.py:3" in done.stderr and b"clone()" in done.stdout
    assert tree() == before


def test_standard_input_takes_no_other_path(folder):
    assert autofix("-", ".", input=b"").returncode == 2


def test_a_warning_fails_the_check_only_when_its_rule_is_named(folder):
    write({"a.py": UNZEROED})
    assert autofix("--check", ".").returncode == 0
    assert autofix("--check", "--select=ALL,update-order", ".").returncode == 1
    write({"pyproject.toml": b'[tool.autofix]\nselect = ["update-order"]\n'})
    assert autofix(".").returncode == 1


@pytest.mark.parametrize(
    ("form", "mark"),
    [
        ("text", b"warning[update-order]"),
        ("concise", b"warning[update-order]"),
        ("json", b'"severity": "warning"'),
        ("sarif", b'"level": "warning"'),
        ("github", b"::warning "),
    ],
)
def test_a_warning_is_one_in_every_format(folder, form, mark):
    write({"a.py": UNZEROED})
    assert mark in autofix("--check", f"--format={form}", ".").stdout


def test_a_forge_gets_paths_from_the_top_of_the_repository(folder):
    git("init", "--quiet")
    write({"sub/a.py": BUG})
    assert b"file=sub/a.py" in autofix("--check", "--format=github", ".", cwd="sub").stdout
    (run,) = json.loads(autofix("--check", "--format=sarif", ".", cwd="sub").stdout)["runs"]
    (result,) = run["results"]
    assert result["locations"][0]["physicalLocation"]["artifactLocation"]["uri"] == "sub/a.py"
    assert "[saved](1)" in result["message"]["text"]


def test_the_engine_leaves_its_host_as_it_was(folder):
    write({"a.py": BUG})
    host = """if True:
        import gc, sys
        from autofix.api import check
        gc.disable = gc.freeze = gc.unfreeze = gc.collect = None
        before = sys.getrecursionlimit()
        assert check(".").findings and sys.getrecursionlimit() == before
    """
    subprocess.run([sys.executable, "-c", host], check=True)
