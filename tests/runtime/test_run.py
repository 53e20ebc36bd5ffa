"""`autofix run`. Each start of torch is slow, so one program shows many things."""

import ast
import json
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from command_line import COMMAND, autofix

from autofix import runtime

MANY_BUGS = """\
import multiprocessing, os, threading
import torch
from torch.utils.checkpoint import checkpoint

def overwrite():
    x = torch.zeros(3, requires_grad=True)
    y = x.exp()  # saved
    y += 1  # written
    y.sum().backward()  # needed
    print("true gradient", x.grad.tolist())

def reuse():
    y = torch.ones(3, requires_grad=True) * 2
    y.sum().backward()  # frees
    y.mean().backward()

def refuse():
    torch.ones(3, requires_grad=True).mul_(2)  # leaf

thread = threading.Thread(target=overwrite)
thread.start(), thread.join()
for target in (reuse, refuse):
    child = multiprocessing.get_context("fork").Process(target=target)
    child.start(), child.join()

w = torch.ones(3, requires_grad=True)
y = w.tanh()
y.data.mul_(2)  # silent
y.sum().backward()
y = w * 1
picked = y.gather(0, torch.tensor([0]))
y.data.mul_(2)  # gather needs only the shape
picked.sum().backward()
print("slope", torch.func.grad(torch.sin)(torch.zeros(())).item())
checkpoint(torch.sin, w, use_reentrant=False).sum().backward()

torch.save(w, "model.weights")
torch.save(w, "new.pt")
print("read back", torch.load("model.weights").tolist())
optimizer = torch.optim.SGD([w], lr=0.1)
while True:
    optimizer.step()
    print("stepped")
"""


def line_of(mark, text=MANY_BUGS):
    return next(n for n, line in enumerate(text.splitlines(), 1) if line.endswith(f"# {mark}"))


def traced(*arguments):
    done = autofix("run", "--format=json", "--trials=0", *arguments)
    return done, json.loads(done.stdout)


def python(code):
    return "--", sys.executable, "-c", code


def test_one_run_shows_every_cause_and_costs_no_checkpoint(folder):
    Path("main.py").write_text(MANY_BUGS)
    Path("model.weights").write_bytes(b"weeks of training")
    done = subprocess.run(
        [COMMAND, "run", "--format=json", "--trials=0", "--steps=2", sys.executable, "main.py"],
        capture_output=True,
        text=True,
        timeout=120,
    )
    report = json.loads(done.stdout)
    found = {each["rule"]: each for each in report["findings"]}
    assert [(each["rule"], each["line"]) for each in report["findings"]] == [
        ("augmented-assign", line_of("written")),
        ("graph-reused", line_of("frees")),
        ("leaf-write", line_of("leaf")),
        ("silent-write", line_of("silent")),
    ]
    assert found["augmented-assign"]["saved"]["line"] == line_of("saved")
    assert found["augmented-assign"]["backward"]["line"] == line_of("needed")
    for printed in ("true gradient [1.0, 1.0, 1.0]", "slope 1.0", "read back [1.0, 1.0, 1.0]"):
        assert printed in done.stderr
    assert done.stderr.count("stepped") == 2
    notes = " ".join(report["run"]["notes"])
    assert "Checkpointing" in notes and "torch.func" in notes and "model.weights" in notes
    assert Path("model.weights").read_bytes() == b"weeks of training"
    assert Path("new.pt").exists()
    assert (report["run"]["backward_passes"], report["run"]["steps"]) == (7, 2)
    assert Path("main.py").read_text() == MANY_BUGS
    assert done.returncode == 1


SILENT_BUGS = """\
import sys, torch
net, x = torch.nn.Linear(3, 1), torch.ones(2, 3)
optimizer = torch.optim.SGD(net.parameters(), lr=0.1)
def never_zeroed():
    for _ in range(3):
        net(x).sum().backward()
        optimizer.step()
def cut():
    for _ in range(3):
        optimizer.zero_grad()
        penalty = torch.tensor([net.weight.norm(), net.bias.norm()]).sum()
        (net(x).sum() + penalty).backward()
        optimizer.step()
if sys.argv[1] == "cut":
    cut()
else:
    never_zeroed()
"""


@pytest.mark.parametrize(
    ("argument", "rule", "line"), [("cut", "graph-cut", 11), ("other", "update-order", 7)]
)
def test_a_run_reports_only_the_warnings_that_it_bears_out(folder, argument, rule, line):
    Path("main.py").write_text(SILENT_BUGS)
    done = autofix("run", "--format=json", "--trials=0", sys.executable, "main.py", argument)
    (finding,) = json.loads(done.stdout)["findings"]
    assert (finding["rule"], finding["line"]) == (rule, line)
    assert "In the run," in finding["why"]
    assert done.returncode == 0


def test_torchrun_is_followed_into_its_ranks(folder):
    program = (
        "import os, torch\n"
        "y = torch.ones(3, requires_grad=True).exp()\n"
        "if int(os.environ['RANK']):\n"
        "    y.mul_(2)  # written\n"
        "y.sum().backward()\n"
    )
    Path("main.py").write_text(program)
    ranks = "--nproc-per-node=2", "--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0"
    launcher = sys.executable, "-m", "torch.distributed.run", "--local-addr=127.0.0.1"
    _, report = traced("--", *launcher, *ranks, "main.py")
    assert [each["line"] for each in report["findings"]] == [line_of("written", program)]


def test_a_timeout_ends_the_program(folder):
    _, report = traced("--timeout=1.5", *python("import time; time.sleep(100)"))
    assert report["run"]["ending"] == "timeout"
    assert not report["run"]["traced"]


def test_an_interrupt_reaches_the_program(folder):
    code = "import time\ntry: print('ready', flush=True); time.sleep(60)\nfinally: print('tidied')"
    with subprocess.Popen([COMMAND, "run", *python(code)], stderr=subprocess.PIPE) as process:
        assert process.stderr.readline() == b"ready\n"
        process.send_signal(signal.SIGINT)
        rest = process.stderr.read()
    assert b"tidied" in rest and b"interrupted" in rest
    assert process.returncode == 130


@pytest.mark.parametrize(
    ("command", "said"),
    [
        ((sys.executable, "-I", "-c", "pass"), b"the tracer never started"),
        (("no-such-program",), b"cannot run `no-such-program`"),
        ((sys.executable, "-c", "raise SystemExit(3)"), b"failed with exit status 3"),
        ((sys.executable, "-c", "pass"), b"nothing was checked"),
        ((sys.executable, "-c", "import torch"), b"torch 1.4.0. Save the program's traceback"),
    ],
)
def test_a_run_that_shows_nothing_says_why(folder, command, said):
    Path("torch.py").write_text("__version__ = '1.4.0'\n")
    done = autofix("run", "--", *command)
    assert said in done.stderr
    assert b"no bugs" not in done.stderr
    assert done.returncode == 2


def test_a_program_that_dies_after_a_backward_pass_has_not_been_cleared(folder):
    Path("main.py").write_text("import torch\ntorch.ones(1, requires_grad=True).backward()\n{}[0]")
    done = subprocess.run([COMMAND, "run", sys.executable, "main.py"], capture_output=True)
    assert b"no bugs" not in done.stderr
    assert b"did not find the cause: KeyError at main.py:3" in done.stderr.splitlines()[-1]
    assert done.returncode == 2


def test_a_worker_that_died_before_the_timeout_is_a_failure(folder):
    code = "import threading, time; threading.Thread(target={}.popitem).start(); time.sleep(60)"
    done = subprocess.run([COMMAND, "run", "--timeout=2", *python(code)], capture_output=True)
    assert b"the program died" in done.stderr and b"stopped the program" in done.stderr


@pytest.mark.parametrize(("code", "status"), [("pass", 0), ("import torch", 1)])
def test_an_old_python_is_ended_only_if_it_trains(tmp_path, code, status):
    bootstrap = Path(runtime.__file__).with_name("tracer") / "bootstrap.py"
    (tmp_path / "sitecustomize.py").write_text(bootstrap.read_text().replace("(3, 8)", "(9, 9)"))
    done = subprocess.run([sys.executable, "-c", code], env={"PYTHONPATH": str(tmp_path)})
    assert (done.returncode, (tmp_path / "old-python").exists()) == (status, bool(status))


def test_the_users_own_sitecustomize_still_runs(folder, monkeypatch):
    Path("sitecustomize.py").write_text("print('customised')\n")
    monkeypatch.setenv("PYTHONPATH", str(folder))
    assert b"customised" in autofix("run", *python("pass")).stderr


@pytest.mark.parametrize(
    "path", sorted(Path(runtime.__file__).parent.glob("tracer/**/*.py")), ids=lambda p: p.name
)
def test_the_tracer_needs_only_an_old_python_and_torch(path):
    tree = ast.parse(path.read_text(), feature_version=(3, 8))
    imported = {
        (getattr(node, "module", None) or alias.name).partition(".")[0]
        for node in ast.walk(tree)
        if isinstance(node, ast.Import | ast.ImportFrom) and not getattr(node, "level", 0)
        for alias in node.names
    }
    assert imported <= {*sys.stdlib_module_names, "torch"}


def test_an_augmented_assignment_to_a_slice_is_one_finding(folder):
    Path("main.py").write_text("""\
import torch
gain, state = torch.ones(1, requires_grad=True), torch.ones(2, 2)
for _ in range(3):
    state[:, 1] += torch.sin(state[:, 0]) + (gain * state).sum()
    state[:, 0] += state[:, 1]
state.sum().backward()
""")
    done = autofix("run", "--format=json", "--trials=0", sys.executable, "main.py")
    lines = [each["line"] for each in json.loads(done.stdout)["findings"]]
    assert lines and len(lines) == len(set(lines))
