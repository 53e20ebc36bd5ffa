"""No run costs a file its old bytes, and the program cannot tell that they are kept."""

import contextlib
import os
import random
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path
from unittest.mock import Mock

import pytest
from command_line import COMMAND, autofix, tree, write
from file_churn import contents

from autofix.cli.main import run
from autofix.runtime.keeper import Keeper
from autofix.runtime.process import Command, Variant, launch
from autofix.runtime.scratch import copy_project

CHURN = sys.executable, "-B", str(Path(__file__).with_name("file_churn.py"))
SEEDS = range(int(os.environ.get("CHURN_SEEDS", "12")))


def populate():
    names = "last.pt", "log.txt", "out/best.ckpt", "out/deep/a.h5"
    write({"pyproject.toml": b""} | {name: f"the old {name}".encode() for name in names})
    os.symlink("out/best.ckpt", "link")
    return contents()


def churned(text):
    return [line for line in text.splitlines() if line.startswith(b"churn")]


def holds(old):
    return old.items() <= contents().items()


def eventually(condition):
    deadline = time.monotonic() + 20
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.05)
    return condition()


@pytest.mark.parametrize("seed", SEEDS)
def test_a_program_behaves_as_it_does_alone_and_the_old_files_come_back(folder, seed):
    (folder.parent / "alone").mkdir()
    with contextlib.chdir(folder.parent / "alone"):
        populate()
        alone = subprocess.check_output([*CHURN, str(seed)])
    old = populate()
    assert churned(autofix("run", "--", *CHURN, str(seed)).stderr) == churned(alone)
    assert holds(old)


@pytest.mark.parametrize("seed", SEEDS)
def test_the_old_files_come_back_whichever_process_is_killed_whenever(folder, state_home, seed):
    old, draw = populate(), random.Random(seed)
    is_program_killed = seed % 3 == 0
    shell = ["sh", "-c", 'echo $$ >&2; exec "$@"', "sh", *CHURN, str(seed), "0.01"]
    with subprocess.Popen([COMMAND, "run", "--", *shell], stderr=subprocess.PIPE) as process:
        assert str(state_home).encode() in process.stderr.readline()
        program = int(process.stderr.readline())
        for _ in range(draw.randrange(30)):
            process.stderr.readline()
        number = signal.SIGKILL if is_program_killed else draw.choice([9, 9, 15, 2])
        with contextlib.suppress(ProcessLookupError):
            os.kill(program if is_program_killed else process.pid, number)
        process.stderr.read()
    assert eventually(lambda: not list(state_home.glob("*/*/old")))
    assert holds(old)


def test_after_a_power_cut_the_next_run_says_where_the_old_files_are(folder, state_home):
    write({"last.pt": b"weeks of training"})
    keeper = Keeper(folder, [], print)
    guard = keeper.guarding(keeps_new_files=True)
    kept = guard.__enter__()
    keeper._warden.kill(), keeper._warden.communicate()
    dead = subprocess.Popen(["true"])
    dead.wait()
    left = kept.parent.rename(str(kept.parent).replace(f"@{os.getpid()}", f"@{dead.pid}"))
    Path("last.pt").write_bytes(b"later work")
    assert str(left).encode() in autofix("run", "--", "true").stderr
    assert [each.read_bytes() for each in left.rglob("last.pt")] == [b"weeks of training"]
    assert Path("last.pt").read_bytes() == b"later work"
    keeper._warden = None
    guard.__exit__(None, None, None)


def test_what_is_written_over_an_old_file_is_kept_too(folder, state_home):
    write({"notes.txt": b"old"})
    said = autofix("run", "--", sys.executable, "-c", "open('notes.txt', 'w').write('new')").stderr
    (aside,) = state_home.rglob("notes.txt")
    assert (Path("notes.txt").read_bytes(), aside.read_bytes()) == (b"old", b"new")
    assert str(next(state_home.glob("*/*"))).encode() in said


def test_a_run_that_changes_nothing_leaves_nothing(folder, state_home):
    write({"a.pt": b"old"})
    autofix("run", "--", "true")
    assert list(state_home.glob("*/*")) == []


def test_without_room_for_a_copy_nothing_is_run(folder, monkeypatch, capfd):
    write({"data/big": b"x" * 1000})
    usage = shutil.disk_usage(".")._replace(free=(64 << 20) + 500)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    assert run(["run", "--", "touch", "ran"]) == 2
    assert "no room for a copy" in capfd.readouterr().err
    assert not Path("ran").exists()
    run(["run", "--unprotected", "data/", "--", "touch", "ran"])
    assert Path("ran").exists()


def test_checkpoints_outside_the_project_come_back(folder):
    write({"../far/best.weights": b"one", "../far/a.npz": b"two", "../linked/log": b"three"})
    os.symlink("../linked", "runs")
    code = (
        "import os, torch; torch.save(1, '../far/best.weights'); os.remove('../far/a.npz');"
        "open('runs/log', 'w'); print('read', torch.load('../far/best.weights'))"
    )
    assert b"read 1" in autofix("run", "--", sys.executable, "-c", code).stderr
    paths = "../far/best.weights", "../far/a.npz", "runs/log"
    assert [Path(each).read_bytes() for each in paths] == [b"one", b"two", b"three"]


def test_a_scratch_run_leaves_the_tree_as_it_was(folder, monkeypatch):
    write({"big.dat": b"x" * 99, "keep.txt": b"kept", "lib/a.py": b"V = 1"})
    monkeypatch.setattr("autofix.limits.LARGEST_COPY", 10)
    monkeypatch.setenv("PYTHONPATH", str(folder / "lib"))
    Path("main.py").write_text(
        f"import a, os; root = {str(folder)!r}\n"
        "os.write(os.open('big.dat', os.O_WRONLY | os.O_APPEND), b'y')\n"
        "os.makedirs(root + '/out/run'); open(root + '/out/run/log', 'w').write('y')\n"
        "os.remove(root + '/keep.txt')\n"
        "print(a.V, len(open('big.dat').read()), open(root + '/out/run/log').read())\n"
    )
    before = tree()
    with Keeper(folder, [], print) as keeper:
        command = Command((sys.executable, "main.py"), folder, keeper)
        runs = [launch(command, Variant({"lib/a.py": b"V = 2"}, False)) for _ in range(2)]
    assert [each.output for each in runs] == ["2 100 y\n"] * 2, runs[0].errors
    assert tree() == before


def test_where_links_are_forbidden_the_scratch_copy_has_copies(tmp_path, monkeypatch):
    """As on Windows without Developer Mode."""
    project = tmp_path / "project"
    (project / ".git").mkdir(parents=True)
    (project / "data.bin").write_bytes(b"weights")
    monkeypatch.setattr("autofix.limits.LARGEST_COPY", 1)
    monkeypatch.setattr(type(project), "symlink_to", Mock(side_effect=PermissionError))
    copy_project(project, tmp_path / "copy", {})
    assert [each.read_bytes() for each in (tmp_path / "copy").iterdir()] == [b"weights"]
