"""The hook, under the real pre-commit."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from command_line import (
    BUG,
    COMMAND,
    FIXED,
    git,
    tree,
    write,
)
from sample_programs import UNZEROED

MODEL = b"def build(layer, x):\n    h = layer(x).sigmoid()\n    return h\n"
TRAIN = b"""\
import torch
from model import build
build(torch.nn.Linear(3, 3), torch.ones(2, 3)).sum().backward()
"""


@pytest.fixture
def repository(folder, monkeypatch):
    """With our hook as it is published, but run from this environment and not from a new one."""
    (hook,) = yaml.safe_load((Path(__file__).parents[2] / ".pre-commit-hooks.yaml").read_text())
    hook |= {"language": "system", "entry": hook["entry"].replace("autofix", COMMAND, 1)}
    settings = yaml.safe_dump({"repos": [{"repo": "local", "hooks": [hook]}]})
    monkeypatch.setenv("PRE_COMMIT_HOME", str(folder.parent / "pre-commit"))
    git("init", "--quiet")
    write({".pre-commit-config.yaml": settings.encode(), "model.py": MODEL, "train.py": TRAIN})
    git("add", ".")
    git("commit", "--quiet", "--message=Start")
    subprocess.run([sys.executable, "-m", "pre_commit", "install"], check=True)


def test_a_bug_whose_backward_pass_is_not_staged_stops_the_commit(repository):
    write({"model.py": MODEL.replace(b"    return", b"    h[:, 0] = 0\n    return")})
    git("add", "model.py")
    with pytest.raises(subprocess.CalledProcessError) as refused:
        git("commit", "--message=Mask a column", stderr=subprocess.STDOUT)
    assert b"train.py:3" in refused.value.output
    assert b"clone()" in tree()["model.py"]


def test_a_file_that_must_be_skipped_only_warns(repository):
    write({"app.wsgi": b"import app\n", "template.py": b"{% if x %}\n"})
    git("add", ".")
    git("commit", "--quiet", "--message=Serve it")
    assert b"template.py" in git("show", "--name-only")


def test_a_warning_is_shown_and_lets_the_commit_pass(repository):
    write({"loop.py": UNZEROED})
    git("add", ".")
    said = git("commit", "--message=Add a loop", stderr=subprocess.STDOUT)
    assert b"warning[update-order]" in said


def test_the_hook_fixes_every_file_that_is_not_excluded(folder):
    # The tool is installed already, so pre-commit is spared building an environment for it.
    hooks = (Path(__file__).parents[2] / ".pre-commit-hooks.yaml").read_bytes()
    write(
        {"../hook/.pre-commit-hooks.yaml": hooks.replace(b"language: python", b"language: system")}
    )
    write({"a.py": BUG, "old.py": BUG, "pyproject.toml": b'[tool.autofix]\nexclude = ["old.py"]\n'})
    for repository in ("../hook", "."):
        for command in (["init", "-q"], ["add", "."], ["commit", "-qm", "Start"]):
            git(*command, cwd=repository)
    path = os.path.dirname(COMMAND) + os.pathsep + os.environ["PATH"]
    done = subprocess.run(
        [sys.executable, "-m", "pre_commit", "try-repo", "../hook", "--all-files"],
        env=os.environ | {"PATH": path, "PRE_COMMIT_HOME": str(folder.parent / "store")},
        capture_output=True,
    )
    assert b"files were modified by this hook" in done.stdout
    assert (done.returncode, tree()["a.py"], tree()["old.py"]) == (1, FIXED, BUG)
