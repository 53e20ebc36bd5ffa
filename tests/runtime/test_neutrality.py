"""The tracer changes nothing in a working program. Those in one row share a start of torch."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from command_line import autofix


def results(output):
    return sorted(line for line in output.decode().splitlines() if line.startswith("result "))


@pytest.mark.parametrize(
    ("programs", "count", "named"),
    [
        ("pickling autocast custom_function checkpointed assigned_data", 8, ["Checkpointing"]),
        ("compiled conditional", 2, ["torch.compile"]),
        ("spawned_ranks", 4, ["shard"]),
        ("lightning accelerate trainer", 3, []),
    ],
)
def test_numbers_keys_attributes_and_pickling_stay(folder, programs, count, named):
    shutil.copy(Path(__file__).with_name("working_programs.py"), "main.py")
    command = sys.executable, "main.py", *programs.split()
    plain = subprocess.run(command, capture_output=True, timeout=120)
    assert len(results(plain.stdout)) == count, plain.stderr.decode()
    main = Path("main.py").read_text()
    Path("watched.py").write_text(f"import autofix; autofix.watch()\n{main}")
    watched = subprocess.run(
        [sys.executable, "watched.py", *programs.split()], capture_output=True, timeout=120
    )
    assert results(watched.stdout) == results(plain.stdout), watched.stderr.decode()
    assert b"error[" not in watched.stderr and b"warning[" not in watched.stderr
    traced = autofix("run", "--format=json", "--", *command)
    assert results(traced.stderr) == results(plain.stdout), traced.stderr.decode()
    report = json.loads(traced.stdout)
    assert (report["findings"], traced.returncode) == ([], 0)
    assert {each["state"] for each in report["learning"]} >= {"learns"}
    assert all(each in " ".join(report["run"]["notes"]) for each in named)
