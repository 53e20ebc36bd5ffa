"""Files are replaced all together or not at all, and keep their modes and links."""

import errno
import os
import subprocess
from pathlib import Path

import pytest
from command_line import BUG, FIXED, autofix, write

from autofix.workspace.errors import WorkspaceError
from autofix.workspace.writing import Replacement, replace_files


@pytest.fixture
def pair(tmp_path):
    for name in ("a.py", "b.py"):
        (tmp_path / name).write_bytes(b"old")
    return [Replacement(tmp_path / name, name, b"old", b"new") for name in ("a.py", "b.py")]


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def fail_on_second_call(monkeypatch, name, error):
    real, calls = getattr(os, name), []

    def flaky(*arguments):
        calls.append(arguments)
        if len(calls) == 2:
            raise error
        return real(*arguments)

    monkeypatch.setattr(os, name, flaky)


def test_the_mode_is_kept_and_the_time_is_not(tmp_path, pair):
    path = pair[0].path
    path.chmod(0o751)
    os.utime(path, (1000, 1000))
    replace_files(pair)
    assert contents(tmp_path) == {"a.py": b"new", "b.py": b"new"}
    assert path.stat().st_mode & 0o777 == 0o751
    assert path.stat().st_mtime > 1000


def test_a_link_stays_a_link(tmp_path, pair):
    link = tmp_path / "link.py"
    link.symlink_to("a.py")
    replace_files([Replacement(link, "link.py", b"old", b"new")])
    assert link.is_symlink()
    assert pair[0].path.read_bytes() == b"new"


def test_a_read_only_file_stops_every_write(tmp_path, pair):
    pair[1].path.chmod(0o444)
    with pytest.raises(WorkspaceError, match=r"b\.py: it is read-only\. No file was changed"):
        replace_files(pair)
    assert contents(tmp_path) == {"a.py": b"old", "b.py": b"old"}


def test_a_file_edited_meanwhile_is_not_overwritten(tmp_path, pair):
    pair[1].path.write_bytes(b"theirs")
    with pytest.raises(WorkspaceError, match="edited during the run"):
        replace_files(pair)
    assert contents(tmp_path) == {"a.py": b"old", "b.py": b"theirs"}


@pytest.mark.parametrize("call", ["fsync", "replace"])
def test_a_full_disk_changes_nothing(tmp_path, pair, monkeypatch, call):
    fail_on_second_call(monkeypatch, call, OSError(errno.ENOSPC, "No space left on device"))
    with pytest.raises(WorkspaceError, match="no space left on device"):
        replace_files(pair)
    assert contents(tmp_path) == {"a.py": b"old", "b.py": b"old"}


def test_an_interrupt_changes_nothing(tmp_path, pair, monkeypatch):
    fail_on_second_call(monkeypatch, "replace", KeyboardInterrupt())
    with pytest.raises(KeyboardInterrupt):
        replace_files(pair)
    assert contents(tmp_path) == {"a.py": b"old", "b.py": b"old"}


def test_the_next_write_removes_what_a_killed_one_left(folder):
    dead = subprocess.Popen(["true"])
    dead.wait()
    left, in_use = (f".autofix-{number}-00.tmp" for number in (dead.pid, os.getpid()))
    write({"a.py": BUG, left: FIXED, in_use: FIXED})
    autofix(".")
    assert (Path(left).exists(), Path(in_use).exists()) == (False, True)
