"""`autofix apply`, and undo."""

import re
import shlex
import signal
import subprocess
from pathlib import Path

import pytest
from command_line import (
    BUG,
    FIXED,
    PADDING,
    SECOND_BUG,
    SECOND_FIXED,
    autofix,
    git,
    on_terminal,
    tree,
    write,
)

from autofix.cli.main import run
from autofix.patch.applying import apply_hunks
from autofix.patch.build import diff_bytes
from autofix.patch.hunks import PatchError
from autofix.patch.reading import read_patch
from autofix.workspace import writing

pytestmark = pytest.mark.usefixtures("folder")

TWO_BUGS = BUG + PADDING + SECOND_BUG
PATCH = diff_bytes("train.py", BUG, FIXED)
LATE_BACKWARD = b"""\
import torch

actor, critic = torch.nn.Linear(3, 3), torch.nn.Linear(3, 1)
actor_optimizer = torch.optim.SGD(actor.parameters(), lr=0.1)
critic_optimizer = torch.optim.SGD(critic.parameters(), lr=0.1)
x = torch.ones(2, 3)
critic_loss = critic(x).sum()
actor_loss = critic(actor(x)).sum()

critic_optimizer.zero_grad()
critic_loss.backward()
critic_optimizer.step()

actor_optimizer.zero_grad()
actor_loss.backward()
actor_optimizer.step()
"""


def apply(patch, *options):
    return autofix("apply", *options, "-", input=patch)


def without_hunk(patch, index):
    header, *hunks = re.split(rb"(?m)^(?=@@ )", patch)
    return header + b"".join(hunks[:index] + hunks[index + 1 :])


def test_check_apply_repeat_and_reverse():
    write({"train.py": BUG, "../fix.patch": PATCH})
    for options, content, message in [
        (["--check"], BUG, b"1 hunk can be applied in train.py"),
        ([], FIXED, b"Applied 1 hunk in train.py"),
        ([], FIXED, b"already applied"),
        (["--reverse"], BUG, b"Reversed 1 hunk"),
    ]:
        done = autofix("apply", *options, "../fix.patch")
        assert (done.returncode, tree()) == (0, {"train.py": content})
        assert message in done.stdout


def test_an_empty_patch_is_a_success():
    done = apply(b"\n")
    assert done.returncode == 0
    assert b"empty" in done.stdout


def test_a_reviewed_patch_applies_to_a_file_that_has_moved():
    write({"train.py": TWO_BUGS})
    patch = autofix("--dry-run", ".").stdout
    assert b"@@ fix 2: [augmented-assign, safe] " in patch
    write({"train.py": PADDING + TWO_BUGS})
    assert apply(without_hunk(patch, 0)).returncode == 0
    assert tree() == {"train.py": PADDING + BUG + PADDING + SECOND_FIXED}
    assert b"1 other hunk was already applied" in apply(patch).stdout
    assert tree() == {"train.py": PADDING + FIXED + PADDING + SECOND_FIXED}


def test_the_hunks_of_one_fix_stay_together():
    spread = LATE_BACKWARD.replace(b"actor_loss.b", PADDING + b"actor_loss.b")
    spread = spread.replace(b"critic_loss.b", PADDING.upper() + b"critic_loss.b")
    write({"train.py": spread})
    patch = autofix("--dry-run", ".").stdout
    assert b"fix 1, hunk 2 of 2" in patch
    done = apply(without_hunk(patch, 1))
    assert (done.returncode, tree()) == (2, {"train.py": spread})
    assert b"fix 1 lacks 1 hunk" in done.stderr
    assert b"step-before-backward" in on_terminal("apply", "-i", "-", piped=patch, answers=[b"y\n"])
    assert autofix(".").stdout.startswith(b"Checked 1 file and found no bugs.\n")


@pytest.mark.parametrize(
    "command", [["diff"], ["diff", "--no-prefix", "-U0"], ["format-patch", "--stdout", "-1"]]
)
def test_the_patches_of_git(command):
    before = {"a b/m.py": BUG, "é.py": BUG, "gone.py": b"x = 1\n"}
    after = {"a b/m.py": FIXED, "é.py": FIXED.rstrip(), "pkg/new.py": b"y = 2\n"}
    git("init", "-q")
    for files in (before, after):
        git("rm", "-rq", "--ignore-unmatch", ".")
        write(files)
        git("add", ".")
        git("commit", "-qm", "Change\n\n- a list\n- of things")
    patch = git(*command, *(["HEAD~"] if command[0] == "diff" else []))
    assert apply(patch, "--reverse").returncode == 0
    assert tree() == before
    assert apply(patch).returncode == 0
    assert tree() == after


@pytest.mark.parametrize(
    "names",
    [("train.py.orig", "train.py"), ("train.py", "../new.py"), ("x/train.py", "y/train.py")],
)
def test_the_patches_of_diff(names):
    write(dict(zip(names, (BUG, FIXED), strict=True)))
    patch = subprocess.run(["diff", "-u", *names], capture_output=True).stdout
    write({"train.py": BUG})
    assert apply(patch).returncode == 0
    assert Path("train.py").read_bytes() == FIXED


@pytest.mark.parametrize("ending", [b"\n", b"\r\n"])
@pytest.mark.parametrize(
    "saved",
    [
        PATCH,
        PATCH.replace(b"\n", b"\r\n"),
        PATCH.decode().replace("\n", "\r\n").encode("utf-16"),
        b"\xef\xbb\xbf" + PATCH.rstrip(),
        PATCH.replace(b"\n", b" \n"),
        b"Please look at this.\n\n" + PATCH + b"\nThanks\n",
    ],
)
def test_a_patch_that_was_saved_again_gives_the_file_its_own_line_ends(saved, ending):
    (patch,) = read_patch(saved)
    result = apply_hunks(BUG.replace(b"\n", ending), patch.hunks).content
    assert result.replace(b"clone() ", b"clone()") == FIXED.replace(b"\n", ending)


def test_twin_blocks_are_told_apart_or_refused():
    (patch,) = read_patch(diff_bytes("m.py", BUG * 2, FIXED + BUG))
    assert apply_hunks(b"\n" + BUG * 2, patch.hunks).content == b"\n" + FIXED + BUG
    assert apply_hunks(FIXED + BUG, patch.hunks).applied == ()
    with pytest.raises(PatchError, match="fits both line 12 and line 19"):
        apply_hunks(PADDING + BUG * 3, patch.hunks)


def patch_of(name, before=BUG, after=FIXED):
    return diff_bytes(name, before, after)


REFUSALS = {
    "line 4 is `x = torch.ones(2, 3)`": patch_of("b.py", BUG.replace(b"2, 3", b"9"), FIXED),
    "through `..`": patch_of("../outside.py"),
    "absolute": patch_of("b.py").replace(b"a/b.py", b"/b.py").replace(b"b/b.py", b"/b.py"),
    "through a symbolic link": patch_of("up/outside.py"),
    "git's own folder": patch_of(".git/config", None),
    "no such file": patch_of("absent.py"),
    "but it exists": patch_of("b.py", None),
    "would no longer parse: syntax error": patch_of("b.py", after=BUG + b"def (\n"),
    "has the `print` statement": patch_of("b.py", after=BUG + b"print h\n"),
    "cut short": patch_of("b.py")[:-25],
    "belongs to no hunk": patch_of("b.py") + b"+x = 1\n",
    "renames": b"diff --git a/b.py b/c.py\nrename from b.py\nrename to c.py\n",
}


@pytest.mark.parametrize("cause", REFUSALS)
def test_a_refusal_names_the_cause_and_touches_no_file(cause):
    write({"train.py": BUG, "b.py": BUG, "../outside.py": BUG})
    Path("up").symlink_to("..")
    done = apply(PATCH + REFUSALS[cause])
    assert (done.returncode, done.stdout) == (2, b"")
    assert cause in done.stderr.decode()
    assert tree() == {"train.py": BUG, "b.py": BUG}
    assert Path("../outside.py").read_bytes() == BUG


@pytest.mark.parametrize(
    ("name", "cause"), [("train.py", b"not a unified diff"), ("x", b"no such")]
)
def test_what_is_no_patch_is_refused(name, cause):
    write({"train.py": BUG})
    done = autofix("apply", name)
    assert done.returncode == 2
    assert cause in done.stderr


def test_the_summary_gives_the_command_that_undoes_a_run():
    files = {"src/a.py": BUG, "src/b.py": BUG.replace(b"\n", b"\r\n")}
    git("init", "-q")
    write(files)
    undo = re.search(r"Undo: autofix (.*)", autofix(".", cwd="src").stdout.decode())[1]
    assert tree()["src/a.py"] == FIXED
    assert b".autofix" not in git("status", "--short")
    assert autofix(*shlex.split(undo), cwd="src").returncode == 0
    assert tree() == files


@pytest.mark.parametrize("command", [["."], ["apply", "../fix.patch"]])
def test_ctrl_c_during_the_write_still_gives_the_undo_command(folder, monkeypatch, capfd, command):
    write({"a.py": BUG, "../fix.patch": diff_bytes("a.py", BUG, FIXED)})
    put = writing._put
    monkeypatch.setattr(writing, "_put", lambda *a: signal.raise_signal(signal.SIGINT) or put(*a))
    assert run(command) == 130
    assert "Undo: autofix apply --reverse" in capfd.readouterr().out
    assert tree() == {"a.py": FIXED}
