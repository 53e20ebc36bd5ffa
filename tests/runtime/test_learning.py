"""What learns: the table at the end of a run, and the findings with their causes."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from command_line import autofix

DEEP_MODEL = """\
import torch
from torch import nn

def block():
    return nn.ModuleDict({"attention": nn.Linear(4, 4), "mlp": nn.Linear(4, 4)})

model = nn.ModuleDict({"layers": nn.ModuleList(block() for _ in range(12)), "spare": block()})
for layer in model.layers:
    layer.attention.requires_grad_(False)
optimizer = torch.optim.Adam(model.parameters())
for step in range(100):
    h = torch.randn(2, 4)
    for layer in model.layers:
        h = h + layer.mlp(layer.attention(h))
    optimizer.zero_grad()
    h.sum().backward()
    optimizer.step()
"""
ANOMALY = """\
import torch

w = torch.ones(3, requires_grad=True)
with torch.autograd.set_detect_anomaly(True):
    squares = (w - 1).pow(2).sum()
    length = squares.sqrt()
    length.backward()
"""
WATCHED = """\
import torch
net = torch.nn.Sequential(torch.nn.Linear(4, 4), torch.nn.Linear(4, 1))
optimizer = torch.optim.SGD(net.parameters(), 0.1)
import autofix; autofix.watch(passes=4)
for step in range(6):
    optimizer.zero_grad()
    net[1](net[0](torch.randn(2, 4)).sign()).sum().backward()
    optimizer.step()
"""


def test_each_cause_is_placed_and_no_sound_program_gets_a_finding(folder):
    program = shutil.copy(Path(__file__).with_name("learning_programs.py"), "main.py")
    expected = [
        (number, mark[1])
        for number, line in enumerate(Path(program).read_text().splitlines(), 1)
        if (mark := re.search(r"  # ([a-z]+-[a-z]+)$", line))
    ]
    done = autofix("run", "--format=json", "--trials=0", "--", sys.executable, "main.py")
    report = json.loads(done.stdout)
    assert [(each["line"], each["rule"]) for each in report["findings"]] == expected
    assert not any("fail" in each for each in report["run"]["notes"])
    states = {each["state"] for each in report["learning"]}
    assert states >= {"learns", "frozen", "no-gradient", "zero-gradient", "no-optimizer"}


def test_the_table_folds_layers_that_are_alike_in_a_run_that_is_stopped(folder):
    Path("main.py").write_text(DEEP_MODEL)
    done = autofix("run", "--steps=3", "--", sys.executable, "main.py")
    table = done.stderr.decode().partition("What learns\n")[2].partition("\n\n")[0]
    assert [re.sub(r"\d\.\de\S+", "N", row).split() for row in table.splitlines()[1:]] == [
        ["model.layers.0-11.attention", "240", "frozen"],
        ["model.layers.0-11.mlp", "240", "##########", "N", "learns"],
        ["model.spare", "40", "gets", "no", "gradient"],
    ]
    assert b"found no bugs" in done.stdout + done.stderr


PAIR = """\
import torch
teacher, student = torch.nn.Linear(2, 2).requires_grad_(False), torch.nn.Linear(2, 2)
scale = torch.ones(1, requires_grad=True)
optimizer = torch.optim.SGD([*student.parameters(), scale], lr=0.1)
for x in torch.randn(3, 2):
    optimizer.zero_grad()
    (scale * student(x) - teacher(x)).pow(2).sum().backward()
    optimizer.step()
"""


@pytest.mark.skipif(sys.version_info < (3, 11), reason="an older Python records no columns")
def test_models_that_one_line_makes_go_by_their_own_variables(folder):
    Path("main.py").write_text(PAIR)
    done = autofix("run", "--format=json", "--", sys.executable, "main.py")
    states = {row["module"]: row["state"] for row in json.loads(done.stdout)["learning"]}
    assert states == {"teacher": "frozen", "student": "learns", "(plain tensor)": "learns"}


def test_anomaly_mode_names_a_later_node_and_the_finding_names_the_first(folder):
    Path("main.py").write_text(ANOMALY)
    command = [sys.executable, "-m", "autofix", "run", "--format=json", "--"]
    done = subprocess.run([*command, sys.executable, "main.py"], capture_output=True, timeout=120)
    (finding,) = json.loads(done.stdout)["findings"]
    assert (finding["rule"], finding["line"], done.returncode) == ("nan-gradient", 6, 1)
    assert b"'PowBackward0' returned nan" in done.stdout
    assert b"vector_norm" in done.stdout


def test_a_watched_script_gets_the_table_and_the_cause(folder):
    Path("main.py").write_text(WATCHED)
    done = subprocess.run([sys.executable, "main.py"], capture_output=True, text=True, timeout=120)
    assert re.search(r"Sequential.0 +20 +gets only zeros", done.stderr), done.stderr
    assert re.search(r"warning\[graph-cut\].*\n.*main.py:7", done.stderr)
