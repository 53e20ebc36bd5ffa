"""The tracer and `verify` on a real GPU. Without one, these tests are skipped."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from command_line import COMMAND

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")

PROGRAMS = Path(__file__).with_name("cuda_programs.py").read_text()
REPEATING = [
    "recurrent",
    "float_attention",
    "scaled",
    "scaled_and_fused",
    "fused",
    "checkpointed",
    "offloaded",
    "two_devices",
    "penalty",
    "streams",
    "pinned",
    "graphed_module",
    "graphed_pass",
    "graphed_step",
    "data_parallel",
    "distributed",
    "sharded",
    "lightning",
    "trainer",
]
"""The programs that give the same weights in each plain run."""
NAMES = [*REPEATING, "convolutions", "pooling", "attention", "scattering"]
PYTHON = sys.executable, "main.py"


def write(name, *, bug=False, start=""):
    text = PROGRAMS.replace("gate = gate * 2", "gate *= 2") if bug else PROGRAMS
    Path("main.py").write_text(f"{start}{text}\n\ntorch.manual_seed(0)\n{name}()\n")


def finished(*command):
    return subprocess.run(command, capture_output=True, text=True, timeout=600)


def traced(*options):
    done = finished(COMMAND, "run", "--format=json", *options, "--", *PYTHON)
    assert done.stdout, done.stderr
    return json.loads(done.stdout), done


def weights(done):
    return [each for each in (done.stdout + done.stderr).splitlines() if each.startswith("result")]


@pytest.mark.parametrize("name", NAMES)
def test_a_working_program_stays_as_it_is(folder, name):
    write(name)
    plain, (report, done) = finished(*PYTHON), traced()
    assert (report["findings"], done.returncode) == ([], 0), done.stderr
    assert {each["state"] for each in report["learning"]} == {"learns"}
    write(name, start="import autofix; autofix.watch()\n")
    watched = finished(*PYTHON)
    assert watched.returncode == 0, watched.stderr
    assert "error[" not in watched.stderr and "warning[" not in watched.stderr
    assert len(weights(plain)) == 1
    if name in REPEATING:
        assert weights(plain) == weights(done) == weights(watched)


@pytest.mark.parametrize("name", NAMES)
def test_a_bug_is_found_and_its_fix_gives_the_same_bits(folder, name):
    write(name, bug=True)
    (finding,) = traced("--trials=1")[0]["findings"]
    line = Path("main.py").read_text().splitlines()[finding["line"] - 1]
    assert (finding["rule"], line.strip()) == ("augmented-assign", "gate *= 2")
    done = finished(COMMAND, "verify", "--unsafe-fixes", "--", *PYTHON)
    assert done.stdout.startswith("identical") and "bit for bit" in done.stdout, done.stdout


def test_replays_of_a_graph_count_as_steps(folder):
    write("STEPS = 10**9\ngraphed_step")
    report, done = traced("--steps=10")
    assert "stopped the program early" in " ".join(report["run"]["notes"]), done.stderr


CROWDED = """\
import torch
pairs = ((torch.nn.Linear(256, 256), torch.nn.Tanh()) for _ in range(40))
net = torch.nn.Sequential(*(each for pair in pairs for each in pair))
optimizer = torch.optim.SGD(net.cuda().parameters(), 0.01)
x = torch.ones(2**16, 256, device="cuda")  # The graph takes 2.5 GiB.
net(x).sum().backward()
torch.cuda.empty_cache()
ballast = torch.empty(torch.cuda.mem_get_info()[0] // 2, dtype=torch.uint8, device="cuda")
torch.cuda.reset_peak_memory_stats()
for _ in range(3):
    optimizer.zero_grad()
    loss = net(x).pow(2).mean()
    loss.backward()
    optimizer.step()
print("result", round((torch.cuda.max_memory_allocated() - ballast.numel()) / 2**30))
"""


def test_a_crowded_gpu_holds_one_graph_at_a_time_and_still_shows_its_reuse(folder):
    Path("main.py").write_text(CROWDED)
    assert weights(traced()[1]) == weights(finished(*PYTHON)) == ["result 3"]
    Path("main.py").write_text(CROWDED + "loss.backward()\n")
    assert [each["rule"] for each in traced("--trials=1")[0]["findings"]] == ["graph-reused"]
