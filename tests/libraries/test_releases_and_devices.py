"""What differs on a GPU and in old releases of torch."""

import json

import pytest
from command_line import autofix

from autofix.engine.fixpoint import Options, repair
from autofix.index.project import TorchVersion
from autofix.workspace.torch_version import _PIN

RELU = """\
import torch
x = torch.ones(3, requires_grad=True) * 2
y = torch.relu(x)
x += 1
z = torch.relu(x * 2)
z += 1
(x + y + z).sum().backward()
"""
TWO_PASSES = """\
import torch
net = torch.nn.Sequential(torch.nn.Linear(3, 3), torch.nn.BatchNorm1d(3))
net = torch.nn.parallel.DistributedDataParallel(net OPTION)
(net(torch.ones(2, 3)) + net(torch.zeros(2, 3))).sum().backward()
"""
RECURRENT = """\
import torch
gru = torch.nn.GRU(3, 3).to("DEVICE")
out, state = gru(torch.ones(2, 1, 3))
out += 1
out.sum().backward()
"""


def lines_of(program, version=None):
    findings = repair({"a.py": program}, ["a.py"], Options(torch_version=version)).findings
    return [each.place.line for each in findings]


@pytest.mark.parametrize(
    ("file", "text", "lines"),
    [
        ("requirements.txt", "torch>=1.4\n", [6]),
        ("requirements.txt", "torch==1.4.0\n", [4, 6]),
        ("pyproject.toml", '[tool.autofix]\ntorch-version = "1.4"\n', [4]),
    ],
)
def test_a_pin_adds_old_bugs_and_only_the_setting_removes_new_ones(folder, file, text, lines):
    (folder / "a.py").write_text(RELU)
    (folder / file).write_text(text)
    report = json.loads(autofix("--dry-run", "--format", "json", ".").stdout)
    assert [each["line"] for each in report["findings"]] == lines


@pytest.mark.parametrize(
    "line", ["torchvision==0.5.0", "# torch==1.4", "torch>=1.4", "pytorch-lightning==1.4"]
)
def test_what_is_no_pin_of_torch(line):
    assert not _PIN.search(line)


@pytest.mark.parametrize(
    ("release", "option", "count"),
    [((2, 11), "", 1), ((2, 11), ", broadcast_buffers=False", 0), ((2, 12), "", 0)],
)
def test_the_broadcast_of_buffers_is_a_write_only_in_old_releases(release, option, count):
    program = TWO_PASSES.replace(" OPTION", option)
    assert len(lines_of(program, TorchVersion(release, is_exact=True))) == count


@pytest.mark.parametrize(("device", "lines"), [("cuda", [4]), ("cpu", [])])
def test_a_recurrent_layer_saves_its_output_on_a_gpu(device, lines):
    assert lines_of(RECURRENT.replace("DEVICE", device)) == lines
