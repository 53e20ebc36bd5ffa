"""`--jobs`, through the installed command: workers fork only in a process with one thread."""

import os
from pathlib import Path

import pytest
from command_line import BUG, FIXED, autofix, report, write

BUGGY = ["m000.py", "m051.py", "m102.py"]
HOOK = """
import os, signal
from autofix.analysis import paths
real, parent = paths.explore, os.getpid()
def explore(project, entry):
    if os.getpid() != parent:
        open(f"../worker-{os.getpid()}", "w").close()
        if entry.path == os.environ["FATAL"]:
            os.kill(os.getpid(), signal.SIGKILL)
    return real(project, entry)
paths.explore = explore
"""


@pytest.fixture(autouse=True)
def project(folder: Path) -> None:
    write({f"m{n:03}.py": FIXED for n in range(110)} | dict.fromkeys(BUGGY, BUG))


def watched(fatal: str = "") -> dict[str, str]:
    """An environment in which each worker leaves a mark, and dies on the fatal file."""
    write({"../hook/sitecustomize.py": HOOK.encode()})
    path = filter(None, [os.path.abspath("../hook"), os.environ.get("PYTHONPATH")])
    return os.environ | {"PYTHONPATH": os.pathsep.join(path), "FATAL": fatal}


def test_two_jobs_print_what_one_does() -> None:
    answers = []
    for jobs, workers in (("1", 0), ("2", 2)):
        done = autofix("--dry-run", "--no-cache", "--jobs", jobs, ".", env=watched())
        assert len(list(Path("..").glob("worker-*"))) == workers
        answers.append((done.returncode, done.stdout, done.stderr))
    assert answers[0] == answers[1]
    assert answers[0][1].count(b"+h = h.clone()") == len(BUGGY)


def test_a_worker_that_dies_costs_one_file_and_only_in_that_run() -> None:
    found = report("--jobs", "2", ".", env=watched(fatal="m000.py"))
    assert found["skipped"] == [{"path": "m000.py", "reason": "the process that analysed it died"}]
    assert [finding["path"] for finding in found["findings"]] == BUGGY[1:]

    again = report("--jobs", "2", "--statistics", ".")
    assert [finding["path"] for finding in again["findings"]] == BUGGY
    assert again["statistics"]["cached_entries"] == 109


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
