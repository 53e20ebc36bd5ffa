"""A run puts back the files that its own processes changed, and touches no others."""

import contextlib
import os
import random
import subprocess
import sys
import threading
from pathlib import Path
from unittest.mock import ANY, Mock

import psutil
import pytest
from command_line import COMMAND, autofix, tree, write
from file_churn import NEIGHBOUR, contents

from autofix.runtime.keeper import Keeper
from autofix.runtime.process import Command, Variant, launch
from autofix.runtime.scratch import ScratchFolder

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


@pytest.mark.parametrize("seed", SEEDS)
def test_a_program_behaves_as_it_does_alone_and_the_old_files_come_back(folder, seed):
    (folder.parent / "alone").mkdir()
    with contextlib.chdir(folder.parent / "alone"):
        populate()
        alone = subprocess.check_output([*CHURN, str(seed)])
    old = populate()
    with another_job():
        assert churned(autofix("run", "--", *CHURN, str(seed)).stderr) == churned(alone)
    assert holds(old)


@pytest.mark.parametrize("seed", SEEDS)
def test_the_old_files_come_back_whichever_process_is_killed_whenever(folder, seed):
    old, draw = populate(), random.Random(seed)
    shell = ["sh", "-c", 'echo $$ $PPID >&2; exec "$@"', "sh", *CHURN, str(seed), "0.01"]
    with subprocess.Popen([COMMAND, "run", "--", *shell], stderr=subprocess.PIPE) as process:
        program, warden = map(int, process.stderr.readline().split())
        for _ in range(draw.randrange(30)):
            process.stderr.readline()
        victim = (program, warden, process.pid, process.pid)[seed % 4]
        with contextlib.suppress(ProcessLookupError):
            os.kill(victim, draw.choice([9, 9, 15, 2]))
        process.stderr.read()
    assert holds(old)


@contextlib.contextmanager
def another_job():
    """Keeps a log open, and replaces its checkpoint and makes a new file in each epoch."""
    home, is_over, epochs = Path(NEIGHBOUR).resolve(), threading.Event(), []
    write({home / "log": b"", home / "last.pt": b"none"})

    def train():
        with open(home / "log", "a", buffering=1) as log:
            while not is_over.wait(0.005):
                epochs.append(str(len(epochs)))
                print(epochs[-1], file=log)
                (home / "last.pt").write_text(epochs[-1])
                (home / f"{epochs[-1]}.png").touch()

    (thread := threading.Thread(target=train)).start()
    try:
        yield
    finally:
        is_over.set(), thread.join()
    assert (home / "log").read_text().split() == epochs
    assert (home / "last.pt").read_text() == epochs[-1]
    assert len(list(home.glob("*.png"))) == len(epochs)


def python(code):
    return "--", sys.executable, "-c", code


@contextlib.contextmanager
def paused(before, after="", **options):
    """Runs the block while the traced program waits between its two parts."""
    code = f"{before}\nprint('ready', flush=True); input()\n{after}"
    pipes = {"stdin": subprocess.PIPE, "stderr": subprocess.PIPE, **options}
    with subprocess.Popen([COMMAND, "run", *python(code)], **pipes) as process:
        assert process.stderr.readline() == b"ready\n"
        yield process
        process.said = b" ".join(process.communicate(b"\n", timeout=60)[1].split())


def scratch_runs(root, code, times=1, first=False, unprotected=()):
    Path("main.py").write_text(code)
    with Keeper(root, unprotected, print) as keeper:
        command = Command((sys.executable, "main.py"), root, keeper, code=("main.py",))
        if first:
            launch(command)
        runs = [launch(command, Variant({"lib/a.py": b"V = 2"}, False)) for _ in range(times)]
    assert not any(each.has_failed for each in runs), runs[0].errors
    return [each.output.strip() for each in runs]


def test_a_file_that_another_job_replaces_after_the_program_is_left_to_it(folder, state_home):
    write({"last.pt": b"epoch 10"})
    with paused("open('last.pt', 'w').write('trial')") as process:
        Path("last.pt").write_bytes(b"epoch 11")
    assert Path("last.pt").read_bytes() == b"epoch 11"
    assert [each.read_bytes() for each in state_home.rglob("last.pt")] == [b"epoch 10"]
    assert b"another job wrote to last.pt" in process.said


def test_the_version_that_another_job_writes_between_two_saves_comes_back(folder):
    write({"last.pt": b"epoch 10"})
    save = "import os; open('tmp', 'w').write('trial'); os.replace('tmp', 'last.pt')"
    with paused(save, save):
        Path("last.pt").write_bytes(b"epoch 11")
    assert tree() == {"last.pt": b"epoch 11"}


@pytest.mark.parametrize(
    ("theirs", "result"), [("", "old\n"), ("theirs\n", "old\none\ntheirs\ntwo\n")]
)
def test_a_log_is_cut_back_only_if_nobody_else_has_added_to_it(folder, theirs, result):
    write({"log": b"old\n"})
    begin = "log = open('log', 'a', buffering=1); print('one', file=log)"
    with paused(begin, "print('two', file=log)"), open("log", "a") as log:
        log.write(theirs)
    assert Path("log").read_text() == result


def test_the_file_behind_the_report_is_never_put_back(folder):
    code = "open('/dev/stderr', 'a').write('one\\n'); open('run.log', 'a').write('two\\n')"
    with open("run.log", "a") as log:
        subprocess.run([COMMAND, "run", *python(code)], stdout=log, stderr=log)
    assert Path("run.log").read_text().startswith("one\ntwo\nAbout this run")


def test_a_second_run_on_the_project_is_refused(folder):
    with paused(""):
        second = autofix("run", "--", "touch", "ran")
    assert b"another `autofix run` or `autofix verify` is at work" in second.stderr
    assert (second.returncode, tree()) == (2, {})


DETACHED_WORKER = """
import os, signal, subprocess, sys, time
def save(*_):
    time.sleep(0.5)
    open("best.pt", "w").write("late")
    os._exit(0)
shell = subprocess.Popen("sleep 60 & echo $!", shell=1, env={}, stdout=-1, start_new_session=True)
open("../pid", "wb").write(shell.stdout.readline())
ready, say_ready = os.pipe()
if os.fork() == 0:
    os.setsid(), signal.signal(signal.SIGTERM, save), os.write(say_ready, b"!"), time.sleep(60)
os.read(ready, 1)
"""


@pytest.mark.parametrize("is_killed", [False, True])
def test_workers_in_other_sessions_end_before_the_files_come_back(folder, is_killed):
    write({"best.pt": b"old"})
    with paused(DETACHED_WORKER) as process:
        if is_killed:
            process.kill()
    assert tree() == {"best.pt": b"old"}
    assert not os.path.exists(f"/proc/{int(Path('../pid').read_text())}/cwd")
    later = autofix("run", "--", "true").stderr
    assert b"Put back what the program replaced or removed: best.pt" in process.said + later
    assert (b"an earlier run was killed" in later) == is_killed


def test_after_a_power_cut_the_next_run_says_where_the_old_files_are(folder, state_home):
    write({"last.pt": b"weeks of training"})
    with paused("open('last.pt', 'w').write('trial')") as process:
        family = [psutil.Process(process.pid), *psutil.Process(process.pid).children(True)]
        for action in ("suspend", "kill"):
            for member in family:
                getattr(member, action)()
    Path("last.pt").write_bytes(b"later work")
    said = autofix("run", "--", "true").stderr.decode()
    (left,) = Path(said.partition("old versions are in ")[2].split()[0]).rglob("last.pt")
    assert left.read_bytes() == b"weeks of training"
    assert Path("last.pt").read_bytes() == b"later work"


def test_what_is_written_over_an_old_file_is_kept_too(folder, state_home):
    write({"notes.txt": b"old"})
    os.link("notes.txt", "second-name")
    said = autofix("run", *python("open('notes.txt', 'w').write('new')")).stderr
    (aside,) = state_home.rglob("notes.txt")
    assert tree() == {"notes.txt": b"old", "second-name": b"old"}
    assert aside.read_bytes() == b"new"
    assert str(next(state_home.glob("*/*/*"))).encode() in said


def test_a_run_that_changes_nothing_leaves_only_its_locks(folder, state_home):
    write({"a.pt": b"old"})
    autofix("run", *python("open('a.pt', 'r+b').close(); open('new', 'w')"))
    assert {each.suffix for each in state_home.glob("*/*")} <= {".lock"}


SMALL_DISK = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000))\n"


@pytest.mark.usefixtures("unmeasured")
def test_without_room_for_a_copy_the_write_does_not_happen(folder):
    write({"big": b"x" * 100_000})
    done = autofix("run", *python(SMALL_DISK + "try: open('big', 'w')\nexcept OSError: pass"))
    assert b"the program was stopped from changing big" in done.stderr
    assert (done.returncode, tree()) == (2, {"big": b"x" * 100_000})


@pytest.mark.usefixtures("unmeasured")
def test_unprotected_data_is_not_copied_for_an_update_but_is_for_a_removal(folder):
    write({"data/big": b"x" * 100_000, "data/small": b"old"})
    code = SMALL_DISK + "import os; open('data/big', 'r+b'); os.remove('data/small'); print('ran')"
    assert b"ran\n" in autofix("run", "--unprotected=data/", *python(code)).stderr
    assert Path("data/small").read_bytes() == b"old"


@pytest.mark.usefixtures("unmeasured")
def test_a_file_that_cannot_be_put_back_is_a_failure(folder, state_home):
    write({"big": b"x" * 100_000})
    with paused("import os; os.remove('big')") as process:
        (warden,) = psutil.Process(process.pid).children()
        warden.rlimit(psutil.RLIMIT_FSIZE, (50_000, 50_000))
    (copy,) = state_home.rglob("big")
    assert copy.read_bytes() == b"x" * 100_000
    assert str(copy).encode() in process.said
    assert b"big could not be put back" in process.said
    assert process.returncode == 2


def test_files_outside_the_project_come_back_whatever_their_names(folder):
    names = (
        "../far/best.weights",
        "../far/a.npy",
        "../linked/log",
        "../far/é",
        "../far/s",
        "../far/f",
    )
    write({name: name.encode() for name in names})
    os.symlink("../linked", "runs")
    code = (
        "import numpy, pickle, torch, safetensors.torch as safe;"
        "torch.save(1, '../far/best.weights');"
        "numpy.save('../far/a.npy', 1); open('runs/log', 'w'); torch.save(1, f='../far/é');"
        "safe.save_file({}, '../far/s');"
        "torch.jit.trace(torch.sin, torch.ones(1)).save('../far/f');"
        "print('read', torch.load('../far/best.weights'), pickle.loads(pickle.dumps(open)) is open)"
    )
    assert b"read 1 True" in autofix("run", *python(code)).stderr
    assert [Path(each).read_text() for each in names] == list(names)


def test_a_scratch_run_leaves_the_tree_as_it_was(folder, monkeypatch):
    write({"big.dat": b"x" * 99, "keep.txt": b"kept", "lib/a.py": b"V = 1", "small": b"old"})
    monkeypatch.setattr("autofix.runtime.bounds.SMALL_FILE_BYTES", 10)
    monkeypatch.setenv("PYTHONPATH", str(folder / "lib"))
    before = tree()
    code = (
        f"import a, os; root = {str(folder)!r}\n"
        "os.write(os.open('big.dat', os.O_WRONLY | os.O_APPEND), b'y')\n"
        "os.makedirs(root + '/out/run'); open(root + '/out/run/log', 'w').write('y')\n"
        "os.remove(root + '/keep.txt'); os.system('echo new > small')\n"
        "open(root + '/../last.pt', 'xb').write(bytes(9))\n"
        "print(a.V, len(open('big.dat').read()), open(root + '/out/run/log').read())\n"
    )
    with another_job():
        assert scratch_runs(folder, code, times=2) == ["2 100 y"] * 2
    assert {k: v for k, v in tree().items() if NEIGHBOUR not in k} == before | {"main.py": ANY}
    assert not Path("out").exists() and not Path("../last.pt").exists()


def test_a_scratch_run_finds_what_the_first_run_found(folder):
    write({"../data/size": b"3"})
    code = (
        "import os; print(open('../data/size').read(), os.path.exists('last.pt'))\n"
        "os.mkdir('out'), os.mkdir('../runs'), open('last.pt', 'w').write('first')\n"
    )
    assert scratch_runs(folder, code, times=2, first=True) == ["3 False"] * 2
    assert Path("last.pt").read_text() == "first"


def test_a_data_set_is_linked_and_a_linked_folder_can_be_removed(folder):
    write({f"data/{n % 20}/{n}.jpg": b"x" for n in range(300)} | {"few/a.jpg": b"x"})
    code = "import os, shutil; print(*map(os.path.islink, ['data', 'few'])); shutil.rmtree('data')"
    assert scratch_runs(folder, code) == ["True False"]
    assert scratch_runs(folder, code, unprotected=["few/"]) == ["True True"]
    assert len(list(Path("data").rglob("*.jpg"))) == 300


def test_trackers_and_uploads_are_off_in_a_scratch_run(folder, monkeypatch):
    monkeypatch.setenv("WANDB_MODE", "online")
    monkeypatch.setenv("HF_ENDPOINT", "http://hub.invalid")
    write({"wandb.py": b"def init(mode): return mode"})
    code = (
        "import os, wandb, huggingface_hub as hub\n"
        "print(os.environ['WANDB_MODE'], wandb.init(mode='online'), end=' ')\n"
        "print(hub.create_repo('a/b').repo_id)\n"
        "hub.upload_folder(repo_id='a/b', folder_path='.')"
    )
    assert scratch_runs(folder, code) == ["disabled disabled a/b"]


def test_where_links_are_forbidden_the_scratch_folder_has_copies(tmp_path, monkeypatch):
    """Windows forbids links without Developer Mode."""
    project = tmp_path / "project"
    write({project / "data.bin": b"weights", project / ".git/HEAD": b""})
    monkeypatch.setattr("autofix.runtime.bounds.SMALL_FILE_BYTES", 1)
    monkeypatch.setattr(type(project), "symlink_to", Mock(side_effect=PermissionError))
    scratch = ScratchFolder(tmp_path / "scratch", project)
    scratch.fill([], {})
    assert [each.read_bytes() for each in scratch.twin(project).iterdir()] == [b"weights"]
