"""A write that meets a kill, a full disk or a read-only file leaves no file half fixed."""

import os
import re
import resource
import shlex
import signal
from pathlib import Path

import pytest
from command_line import BUG, FIXED, autofix, tree, with_hook, write

BUGS, FIXES = {"a.py": BUG, "b.py": BUG}, {"a.py": FIXED, "b.py": FIXED}


@pytest.fixture(autouse=True)
def files(folder):
    write(BUGS)


def signalled_between_the_files(number):
    hook = f"""
import os, sys
def hook(event, arguments):
    if event == "os.rename" and str(arguments[1]).endswith("b.py"):
        os.kill(os.getpid(), {int(number)})
sys.addaudithook(hook)
"""
    return autofix(".", env=with_hook(hook))


def test_a_request_to_stop_waits_for_the_last_file():
    assert signalled_between_the_files(signal.SIGTERM).returncode == -signal.SIGTERM
    assert tree() == FIXES


@pytest.mark.parametrize(("choice", "result"), [(0, FIXES), (1, BUGS)], ids=["finish", "undo"])
def test_after_a_kill_the_next_run_offers_to_finish_or_undo(choice, result):
    signalled_between_the_files(signal.SIGKILL)
    assert tree() == {"a.py": FIXED, "b.py": BUG}
    done = autofix(".")
    assert done.returncode == 2
    command = re.findall(r"`autofix (.*?)`", done.stderr.decode())[choice]
    assert autofix(*shlex.split(command)).returncode == 0
    assert tree() == result
    assert not list(Path(".autofix").glob("unfinished-*"))


@pytest.mark.parametrize(("room", "failing"), [(10, b"a.py"), (len(FIXED), b"undo patch")])
@pytest.mark.usefixtures("unmeasured")
def test_a_disk_that_fills_up_changes_nothing(room, failing):
    done = autofix(
        ".",
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (room, room)),
        env=os.environ | {"PYTHONDONTWRITEBYTECODE": "1"},
    )
    assert (done.returncode, tree()) == (2, BUGS)
    assert failing in done.stderr
    assert b"file too large. No file was changed." in done.stderr
    assert not list(Path().rglob("*.tmp"))


def test_a_read_only_file_changes_nothing():
    Path("b.py").chmod(0o444)
    done = autofix(".")
    assert (done.returncode, tree()) == (2, BUGS)
    assert b"b.py: it is read-only" in done.stderr


def test_modes_and_links_are_kept():
    Path("a.py").chmod(0o751)
    Path("link.py").symlink_to("a.py")
    assert autofix("link.py").returncode == 0
    assert Path("link.py").is_symlink()
    assert Path("a.py").read_bytes() == FIXED
    assert Path("a.py").stat().st_mode & 0o777 == 0o751
