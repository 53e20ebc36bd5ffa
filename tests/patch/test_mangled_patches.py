"""Patches that were mangled on their way, odd checkouts, and runs that are cut off."""

import codecs
import os
import signal
import subprocess
from pathlib import Path

import pytest
from command_line import BUG, FIXED, PADDING, autofix, git, report, tree, write

from autofix.cli.main import run
from autofix.patch.build import diff_bytes
from autofix.workspace import writing


@pytest.mark.parametrize("twin", [FIXED, BUG], ids=["fixed", "faulty"])
def test_a_twin_of_the_code_does_not_stand_in_for_a_place_that_changed(folder, twin):
    rest = PADDING * 9 + twin
    edited = BUG.replace(b"= 0", b"= 0  # later") + rest
    write({"a.py": edited, "../fix.patch": diff_bytes("a.py", BUG + rest, FIXED + rest)})
    done = autofix("apply", "../fix.patch")
    assert (done.returncode, tree()) == (2, {"a.py": edited})
    assert b"line 6 is `h[:, 0] = 0  # later`" in done.stderr


@pytest.mark.parametrize("page", ["cp437", "cp850", "cp866", "cp1252", "utf-8"])
@pytest.mark.parametrize("saved_as", ["utf-16", "utf-8-sig"])
def test_a_patch_that_powershell_read_in_a_code_page_applies(folder, page, saved_as):
    before, after = (each.replace(b"= 0", "= 0  # décalé".encode()) for each in (BUG, FIXED))
    text = diff_bytes("a.py", before, after).decode(page).replace("\n", "\r\n")
    write({"a.py": before, "../fix.patch": text.encode(saved_as)})
    autofix("apply", "../fix.patch")
    assert tree() == {"a.py": after}


def test_a_patch_whose_characters_were_lost_names_the_encoding(folder):
    before, after = (each.replace(b"= 0", "= 0  # 梯度".encode()) for each in (BUG, FIXED))
    lost = diff_bytes("a.py", before, after).decode().encode("ascii", "replace")
    write({"a.py": before, "../fix.patch": codecs.BOM_UTF8 + lost})
    assert b"another encoding" in autofix("apply", "../fix.patch").stderr


def test_blanks_that_a_patch_has_gained_stay_out_of_the_file(folder):
    write({"a.py": BUG, "../fix.patch": diff_bytes("a.py", BUG, FIXED).replace(b"\n", b"  \n")})
    autofix("apply", "../fix.patch")
    assert tree() == {"a.py": FIXED}


def commit(*where):
    git(*where, "init", "-q"), git(*where, "add", "-A"), git(*where, "commit", "-qm", "x")


def test_since_sees_into_a_submodule_and_counts_what_it_hides(folder):
    write({"inner/old.py": BUG, "main.py": b""})
    commit("-C", "inner")
    commit()
    write({"inner/new.py": BUG})
    found = report("--since", "HEAD", ".")
    assert ([each["path"] for each in found["findings"]], found["hidden"]) == (["inner/new.py"], 1)
    assert b"--since hides 1 older finding" in autofix("--since", "HEAD", ".").stdout


def test_a_worktree_shares_its_repositorys_exclude_file(folder, monkeypatch):
    write({"main.py": b""})
    commit()
    write({".git/info/exclude": b"private.py\n"})
    git("worktree", "add", "-q", "../other")
    monkeypatch.chdir("../other")
    write({"private.py": BUG, "public.py": BUG})
    assert [each["path"] for each in report(".")["findings"]] == ["public.py"]


def test_the_next_write_removes_what_a_killed_one_left(folder):
    dead = subprocess.Popen(["true"])
    dead.wait()
    left, in_use = (f".autofix-{number}-00.tmp" for number in (dead.pid, os.getpid()))
    write({"a.py": BUG, left: FIXED, in_use: FIXED})
    autofix(".")
    assert (Path(left).exists(), Path(in_use).exists()) == (False, True)


@pytest.mark.parametrize("command", [["."], ["apply", "../fix.patch"]])
def test_ctrl_c_during_the_write_still_gives_the_undo_command(folder, monkeypatch, capfd, command):
    write({"a.py": BUG, "../fix.patch": diff_bytes("a.py", BUG, FIXED)})
    put = writing._put
    monkeypatch.setattr(writing, "_put", lambda *a: signal.raise_signal(signal.SIGINT) or put(*a))
    assert run(command) == 130
    assert "Undo: autofix apply --reverse" in capfd.readouterr().out
    assert tree() == {"a.py": FIXED}
