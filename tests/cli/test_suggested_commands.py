"""Every command with which a report ends does what the report says."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from command_line import BUG, COMMAND, FIXED, autofix, on_terminal, tree, write
from golden_support.cases import GOLDEN

TWO_REPAIRS = (GOLDEN.parent / "examples" / "actor_critic.py").read_bytes()
ONLY_UNSAFE = BUG.replace(b"h[:, 0] = 0", b"h.data += 1")
HIDDEN = b"import os\n" + BUG.replace(b"torch.sigmoid", b'getattr(torch, os.environ["GATE"])')
LOG = (
    b"RuntimeError: one of the variables needed for gradient computation has been modified by an "
    b"inplace operation"
)
TRAIN = ("--", sys.executable, "train.py")


def suggested(*arguments, **options):
    """The commands under the heading `Next`, by their purposes."""
    done = autofix(*arguments, **options)
    return steps_in((done.stdout + done.stderr).decode())


def steps_in(text):
    return dict(re.findall(r"(?m)^  (.*?): ((?:autofix|git) .*)$", text.partition("\nNext\n")[2]))


def follow(command):
    """Run it in a shell, as a user who has copied it would, and return what it prints."""
    folders = [str(Path(COMMAND).parent), str(Path(sys.executable).parent), os.environ["PATH"]]
    environment = os.environ | {"PATH": os.pathsep.join(folders)}
    done = subprocess.run(command, shell=True, capture_output=True, text=True, env=environment)
    assert done.returncode in (0, 1), done.stderr
    return done.stdout + done.stderr


@pytest.mark.parametrize(
    ("arguments", "purpose"),
    [
        (("--dry-run", "."), "Apply the patch"),
        (("--check", "--thorough", "--select=indexed-write", "train.py"), "Apply the fixes"),
        (("explain", "my crash.log"), "Apply the patch"),
        (("run", "--trials=0", *TRAIN), "Apply the patch"),
        (("verify", *TRAIN), "Apply the fixes"),
    ],
    ids=["dry run", "check", "explain", "run", "verify"],
)
def test_applying_and_undoing(folder, arguments, purpose):
    write({"train.py": BUG, "my crash.log": LOG})
    said = follow(suggested(*arguments)[purpose])
    assert tree()["train.py"] == FIXED
    follow(re.search("Undo: (.*)", said)[1])
    assert tree()["train.py"] == BUG


def test_reviewing_and_applying_unsafe_fixes(folder):
    write({"my repo/train.py": ONLY_UNSAFE})
    steps = suggested("my repo")
    assert "+++ b/my repo/train.py" in follow(steps["Review the unsafe fixes"])
    assert tree() == {"my repo/train.py": ONLY_UNSAFE}
    assert "Fixed 1 bug" in follow(steps["Apply the unsafe fixes"])


def test_the_commands_of_a_run_with_an_unsafe_fix(folder):
    write({"train.py": ONLY_UNSAFE})
    steps = suggested("run", "--steps=2", *TRAIN)
    assert "+++ b/train.py" in follow(steps["Review the unsafe fixes"])
    assert tree() == {"train.py": ONLY_UNSAFE}
    assert "Fixed 1 bug" in follow(steps["Apply the unsafe fixes"])


def test_reviewing_a_fix_that_verify_does_not_confirm(folder):
    write({"train.py": ONLY_UNSAFE + b"import os\nlayer(x * os.getpid()).sum().backward()\n"})
    command = suggested("verify", "--unsafe-fixes", *TRAIN)["Review the fixes"]
    assert "+++ b/train.py" in follow(command)


def test_the_command_of_a_watched_script(folder):
    write({"train.py": b"import autofix; autofix.watch()\n" + BUG})
    said = subprocess.run([sys.executable, "train.py"], capture_output=True, text=True).stderr
    assert "Fixed 1 bug" in follow(steps_in(said)["Apply the patch"])


def test_applying_a_saved_patch_to_another_folder(folder):
    write({"../other/train.py": BUG})
    done = autofix("--dry-run", "../other")
    write({"saved.patch": done.stdout})
    command = steps_in(done.stderr.decode())["Or apply a copy that you saved"]
    follow(command.replace("PATCH", "saved.patch"))
    assert Path("../other/train.py").read_bytes() == FIXED


def test_choosing_a_repair(folder):
    write({"train.py": TWO_REPAIRS})
    command = suggested("--check", ".")["Choose between the fixes"]
    assert b"Fixed 1 bug" in on_terminal(*shlex.split(command)[1:], answers=[b"2\n"])


def test_searching_on_when_nothing_was_found(folder, monkeypatch):
    monkeypatch.setenv("GATE", "sigmoid")
    write({"../other/train.py": HIDDEN})
    steps = suggested("--check", "../other")
    assert "train.py:7: " in follow(steps["Or search further, and list the unproved lines"])
    command = steps["If the program crashes, trace it"]
    assert "error[indexed-write]" in follow(command.replace("SCRIPT", "../other/train.py"))
