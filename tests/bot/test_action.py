"""The GitHub Action and the workflows."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from .people import git
from .programs import SAFE
from .tools import PROJECT, require_tool

PLACEHOLDER = "OWNER/autofix@COMMIT"


def test_workflows_pass_actionlint(tmp_path):
    """The examples are pointed at a local copy of the action, so that its inputs are checked."""
    actionlint = require_tool("actionlint")
    git(tmp_path, "init")
    workflows = shutil.copytree(PROJECT / ".github/workflows", tmp_path / ".github/workflows")
    for example in (PROJECT / "examples/workflows").iterdir():
        (workflows / example.name).write_text(example.read_text().replace(PLACEHOLDER, "./"))
    shutil.copy(PROJECT / "action.yml", tmp_path)
    done = subprocess.run([actionlint], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.fixture
def act(github, clone):
    """Run the action's last step as a runner would."""
    action = yaml.safe_load((PROJECT / "action.yml").read_text())

    def run(event=(), **inputs):
        given = {name: spec["default"] for name, spec in action["inputs"].items()} | inputs
        variables = {f"INPUT_{name.upper().replace('-', '_')}": given[name] for name in given}
        variables |= {
            "AUTOFIX": str(Path(sys.executable).with_name("autofix")),
            "GITHUB_API_URL": f"{github.site}/api/v3",
            "GITHUB_REPOSITORY": "lab/models",
            "PULL_NUMBER": "",
            "PYTHON": sys.executable,
            **dict(event),
        }
        command = ["bash", "-e", "-c", action["runs"]["steps"][-1]["run"]]
        options = {"cwd": clone.folder, "env": os.environ | variables, "text": True}
        return subprocess.run(command, capture_output=True, **options)

    return run


def test_action_checks_and_opens_pull_requests(github, clone, act):
    clone.push({"-my models/train.py": SAFE})
    checked = act(path="-my models")
    assert checked.returncode == 1 and "::error " in checked.stdout
    assert act(mode="bot").returncode == 0 and len(github.pulls) == 1
    assert "needs a pull_request event" in act(mode="review").stdout
    assert act(mode="fix").returncode == 2


def test_on_a_pull_request_only_what_is_new_fails_the_check(github, clone, act):
    clone.push({"old.py": SAFE})

    def merged(files, branch):
        clone.push(files, branch)
        clone.git("checkout", "--detach", clone.tips()["main"])
        clone.git("merge", "--no-ff", "--message=Merge", clone.tips()[branch])
        commit = clone.git("rev-parse", "HEAD").strip()
        return {"PULL_NUMBER": "1", "GITHUB_REF": "refs/pull/1/merge", "GITHUB_SHA": commit}

    event = merged({"notes.py": "pass\n"}, "harmless")
    assert (act(event).returncode, act(event, since="none").returncode) == (0, 1)
    checked = act(merged({"new.py": SAFE}, "faulty"))
    assert "file=new.py" in checked.stdout and "old.py" not in checked.stdout
