"""`--jobs`, through the installed command: workers fork only in a process with one thread."""

import os
import signal
import subprocess
import time
from pathlib import Path

import pytest
from command_line import BUG, COMMAND, FIXED, autofix, on_terminal, report, write

BUGGY = ["m000.py", "m051.py", "m102.py"]
HOOK = """
import os, signal, time
from autofix.analysis import paths
real, parent = paths.explore, os.getpid()
def explore(project, entry, kept):
    if os.getpid() != parent:
        open(f"../worker-{os.getpid()}", "w").close()
        if entry.path in os.environ["FATAL"].split():
            os.kill(os.getpid(), signal.SIGKILL)
        while os.environ["FATAL"] == "none ends":
            time.sleep(0.01)
    return real(project, entry, kept)
paths.explore = explore
"""
forking = pytest.mark.skipif(not hasattr(os, "fork"), reason="workers are forked")


@pytest.fixture(autouse=True)
def project(folder: Path) -> None:
    write({f"m{n:03}.py": FIXED for n in range(110)} | dict.fromkeys(BUGGY, BUG))


def watched(fatal: str = "") -> dict[str, str]:
    """An environment in which each worker leaves a mark, and dies on the fatal file."""
    write({"../hook/sitecustomize.py": HOOK.encode()})
    path = filter(None, [os.path.abspath("../hook"), os.environ.get("PYTHONPATH")])
    return os.environ | {"PYTHONPATH": os.pathsep.join(path), "FATAL": fatal}


@forking
def test_two_jobs_print_what_one_does() -> None:
    answers = []
    for jobs, workers in (("1", 0), ("2", 2)):
        done = autofix("--dry-run", "--no-cache", "--jobs", jobs, ".", env=watched())
        assert len(list(Path("..").glob("worker-*"))) == workers
        answers.append((done.returncode, done.stdout, done.stderr))
    assert answers[0] == answers[1]
    assert answers[0][1].count(b"+h = h.clone()") == len(BUGGY)


@forking
def test_a_small_project_gets_workers_only_while_a_person_waits() -> None:
    arguments = "--check", "--no-cache", "--jobs", "2", "small"
    write({"small/pyproject.toml": b"", "small/one.py": BUG, "small/two.py": BUG})
    assert autofix(*arguments, env=watched()).returncode == 1
    assert not list(Path("..").glob("worker-*"))
    shown = on_terminal(*arguments, **watched())
    assert list(Path("..").glob("worker-*"))
    assert b"found 2 bugs" in shown


@forking
def test_a_worker_that_dies_costs_one_file_and_only_in_that_run() -> None:
    found = report("--jobs", "2", ".", env=watched(fatal="m000.py"))
    assert found["skipped"] == [{"path": "m000.py", "reason": "the process that analysed it died"}]
    assert [finding["path"] for finding in found["findings"]] == BUGGY[1:]

    again = report("--jobs", "2", "--statistics", ".")
    assert [finding["path"] for finding in again["findings"]] == BUGGY
    assert again["statistics"]["cached_entries"] == 109


@forking
def test_each_death_is_laid_to_its_own_file() -> None:
    fatal = ["m001.py", "m002.py", "m109.py"]
    found = report("--jobs", "2", ".", env=watched(fatal=" ".join(fatal)))
    assert [each["path"] for each in found["skipped"]] == fatal
    assert [finding["path"] for finding in found["findings"]] == BUGGY


@forking
@pytest.mark.parametrize(
    ("name", "to_group", "status"),
    [
        ("SIGINT", True, 130),
        ("SIGINT", False, 130),
        ("SIGTERM", False, -15),
        ("SIGKILL", False, -9),
    ],
)
def test_no_worker_outlives_a_run_that_is_stopped(name: str, to_group: bool, status: int) -> None:
    command, environment = [COMMAND, "--jobs=2", "."], watched(fatal="none ends")
    with subprocess.Popen(
        command, env=environment, stderr=subprocess.PIPE, start_new_session=True
    ) as process:
        try:
            deadline = time.monotonic() + 60
            while len(list(Path("..").glob("worker-*"))) < 2:
                assert time.monotonic() < deadline
                time.sleep(0.02)
            (os.killpg if to_group else os.kill)(process.pid, getattr(signal, name))
            # The workers share this pipe, so it closes only when the last of them has ended.
            _, said = process.communicate(timeout=20)
        except BaseException:
            os.killpg(process.pid, signal.SIGKILL)
            raise
    assert (process.returncode, said) == (status, b"")


def test_the_findings_do_not_depend_on_the_hash_seed() -> None:
    guards = b"if config is None:\n    exit()\nif not isinstance(config, None):\n    exit()\n"
    write({"seeded/a.py": b"from unseen import load\nconfig = load()\n" + guards + BUG})
    seeded = (os.environ | {"PYTHONHASHSEED": str(seed)} for seed in range(8))
    assert [len(report("--no-cache", "seeded", env=env)["findings"]) for env in seeded] == [1] * 8


@pytest.mark.parametrize("jobs", ["0", "-1"])
def test_fewer_than_one_job_is_refused(jobs: str) -> None:
    done = autofix("--jobs", jobs, ".")
    assert done.returncode == 2
    assert b"--jobs must be at least 1" in done.stderr
