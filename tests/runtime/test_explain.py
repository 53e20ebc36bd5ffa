"""`autofix explain`, on logs in the forms that people paste."""

import io
import json
import os
import re
import runpy
import subprocess
import sys
import time
import traceback
from pathlib import Path

import pytest
from command_line import BUG, FIXED, autofix, tree, write

from autofix import limits
from autofix.analysis.worklist import Worklist
from autofix.engine.driver import Driver
from autofix.index.project import Project
from autofix.model.locations import Location
from autofix.runtime.crashlog.explain import facts_of
from autofix.runtime.crashlog.parser import LogFrame, read_log
from autofix.runtime.crashlog.reading import excerpt

ERROR = (
    "RuntimeError: one of the variables needed for gradient computation has been modified by an "
    "inplace operation: [torch.cuda.FloatTensor [{}]], which is output 0 of {}, is at version {}; "
    "expected version {} instead.\n"
)
ACTIVATION = ERROR.format("2, 3", "SigmoidBackward0", 1, 0)
WEIGHT = ERROR.format("16, 64", "AsStridedBackward0", 2, 1)


def frame(line, code, path="/home/user/work/net.py", function="train"):
    return f'  File "{path}", line {line}, in {function}\n    {code}\n'


def log(forward, backward, error, node="SigmoidBackward0"):
    anomaly = f"UserWarning: Error detected in {node}. Traceback of forward call that caused it:\n"
    library = frame(9, "run()", "/env/lib/python3.9/site-packages/torch/_tensor.py", "backward")
    raised = f"Traceback (most recent call last):\n{backward}{library}{error}"
    return (anomaly + forward if forward else "") + raised


PLAIN = log(frame(14, "h = squash(layer(x))"), frame(17, "h.sum().backward()"), ACTIVATION)
OTHER_RANK = log("", frame(3, "wait()"), "RuntimeError: connection closed\n")
FORMS = {
    "plain": PLAIN,
    "prose": f"Hi! I get this:\n```\n{PLAIN}```\nAny idea?",
    "one line": " ".join(PLAIN.split()),
    "windows": PLAIN.replace("/home/user/work/", "C:\\work\\").replace("\n", "\r\n"),
    "colour": PLAIN.replace("File", "\x1b[35mFile\x1b[0m").replace("line ", "line \x1b[1;32m"),
    "quoted": "".join(f"> {line}\n" for line in PLAIN.splitlines()),
    **{
        prefix: "".join(f"{prefix.format(n)}{row}\n" for n, row in enumerate(PLAIN.splitlines()))
        for prefix in (
            "[default0]:[rank0]: ",
            " 3: ",
            "web-1  | ",
            "2026-01-02 10:00:{:02},5 INFO ",
        )
    },
    **{
        f"wrapped at {width}": re.sub(rf"(.{{{width}}})(?=.)", r"\1\n", PLAIN)
        for width in (40, 80, 100)
    },
    "json": json.dumps({"stderr": PLAIN}),
    "ranks": "".join(
        f"[rank1]: {own}\n[rank0]: {other}\n"
        for own, other in zip(PLAIN.splitlines(), OTHER_RANK.splitlines() * 2, strict=False)
    ),
}


@pytest.mark.parametrize("text", FORMS.values(), ids=FORMS)
def test_every_form_of_a_log_reads_the_same(text):
    read = read_log(text)
    assert (read.message.shape, read.message.version, read.node) == ((2, 3), 1, "Sigmoid")
    assert [(str(each), each.code) for each in read.forward] == [
        ("net.py:14", "h = squash(layer(x))")
    ]
    assert [str(each) for each in read.raised if not each.is_library] == ["net.py:17"]


@pytest.mark.parametrize(
    "header",
    [
        "Cell In[3], line 17",
        "<ipython-input-3-0a1b> in <module>",
        "Input In [3], in <cell line: 17>()",
        "File ~/work/net.py:17, in train(layer)",
        "/content/net.py in train(layer)",
    ],
)
def test_a_notebook_frame_gives_the_line_under_the_arrow(header):
    text = f"Traceback (most recent call last)\n{header}\n     16 a = 1\n---> 17 loss.backward()\n"
    assert [(f.line, f.code) for f in read_log(text + WEIGHT).raised] == [(17, "loss.backward()")]


@pytest.mark.parametrize(
    "path", ["<ipython-input-3-0a1b>", "/tmp/ipython-input-31.py", "/tmp/ipython-input-3-17.py"]
)
def test_colabs_frames_are_those_of_cells(path):
    forward = frame(2, "h = squash(x)", path, "<cell line: 0>")
    raised = f"{path} in <cell line: 0>()\n      3 h += 1\n----> 4 h.sum().backward()\n"
    read = read_log(log(forward, raised, ACTIVATION))
    assert read.forward == (LogFrame("", 2, "<module>", "h = squash(x)"),)
    assert read.raised[0] == LogFrame("", 4, "<module>", "h.sum().backward()")


def test_the_kernels_launcher_is_no_cell():
    launcher = frame(18, "app.launch_new_instance()", "/env/site-packages/ipykernel_launcher.py")
    cell = frame(2, "h = squash(x)", "/tmp/ipykernel_7/31.py")
    read = read_log(log(launcher + cell, "", ACTIVATION))
    assert "after the call at line 2 of a cell" in facts_of(read)[1]


def test_an_error_about_none_counts_only_where_its_line_names_a_gradient():
    error = "AttributeError: 'NoneType' object has no attribute 'data'\n"
    assert read_log(frame(3, "p.grad.data.mul_(2)") + error).message.kind == "none-gradient"
    assert read_log(frame(3, "rows = response.data") + error) is None


def test_a_log_from_powershell_is_decoded():
    assert excerpt(io.BytesIO(PLAIN.encode("utf-16"))) == PLAIN


@pytest.mark.parametrize(
    ("error", "said"),
    [
        (WEIGHT, "fits the transposed weight of a Linear"),
        (ERROR.format("4, 1", "TBackward", 5, 3), "written twice"),
        (ACTIVATION, "the output of `sigmoid`"),
        (ERROR.format("4", "CopySlices", 3, 0), "a write to a part of it"),
        (ACTIVATION.partition(": [")[0], "does not say which"),
        ("Trying to backward through the graph a second time, but", "had freed"),
        ("a leaf Variable that requires grad has been used in an in-place operation.", "leaf"),
        ("Output 0 of SplitBackward is a view and is being modified inplace.", "`chunk`"),
    ],
)
def test_the_message_is_put_in_plain_words(error, said):
    assert said in " ".join(facts_of(read_log(error)))


def explained(text, *arguments):
    done = autofix("explain", "--format=json", "-", *arguments, input=text.encode())
    return json.loads(done.stdout)


def test_with_no_source_a_carried_state_is_still_suggested(folder):
    cell = frame(9, "ret = _VF.lstm_cell(", "/env/site-packages/torch/nn/modules/rnn.py", "forward")
    forward = frame(40, "last_value, (h, c) = self.net(obs, (h, c))") + cell
    text = log(forward, frame(47, "loss.backward()"), WEIGHT, "AddmmBackward0")
    done = autofix("explain", "-", input=text.encode())
    said = " ".join(done.stderr.decode().split())
    assert "LSTM cell with hidden size 16" in said
    assert "written once (version 1 to 2) after the bootstrap call at net.py:40" in said
    assert "Detach the carried state" in said
    assert (done.stdout, done.returncode) == (b"", 1)


NET = """\
import torch

def train(x):
    layer, squash = torch.nn.Linear(3, 3), {}
    h = squash(layer(x))
    h += 1
    h.sum().backward()
"""


def test_the_finding_that_fits_comes_first(folder):
    text = NET.format("torch.sigmoid").encode()
    write({"another.py": text, "net.py": text})
    report = explained(PLAIN)
    assert [each["path"] for each in report["findings"]] == ["net.py", "another.py"]
    assert report["log"]["fitting"] == [report["findings"][0]["fingerprint"]]


@pytest.mark.parametrize("origin", ["", ", which is output 0 of TanhBackward0,"])
def test_a_saved_result_fits_only_a_log_that_names_its_operation(folder, origin):
    write({"net.py": NET.format("torch.sigmoid").encode()})
    error = ACTIVATION.replace(", which is output 0 of SigmoidBackward0,", origin)
    report = explained(log("", frame(17, "h.sum().backward()"), error))
    assert (len(report["findings"]), report["log"]["fitting"]) == (1, [])


def test_a_log_backs_a_suspicion_whose_fix_is_unsafe(folder):
    text = NET.format("eval(input())")
    Path("net.py").write_text(text)
    report = explained(PLAIN, "--fix")
    (finding,) = report["findings"]
    assert (finding["line"], finding["fix"]["safety"]) == (6, "unsafe")
    assert report["log"]["suspicions"] == [finding["fingerprint"]]
    assert Path("net.py").read_text() == text
    explained(PLAIN, "--fix", "--unsafe-fixes")
    assert "h = h + 1" in Path("net.py").read_text()


def test_a_step_before_the_logged_backward_is_suspected(folder):
    Path("net.py").write_text(
        "def train(net, first, second):\n    loss = net()\n    first.step()\n    loss.backward()\n"
    )
    report = explained(log("", frame(9, "loss.backward()"), WEIGHT))
    assert [(f["rule"], f["line"]) for f in report["findings"]] == [("step-before-backward", 3)]


@pytest.mark.parametrize(("name", "said"), [("-", b"no autograd error"), ("gone.log", b"gone.log")])
def test_bad_input_gets_a_clear_error(folder, name, said):
    done = autofix("explain", name, input=b"KeyError: 'x'\n\xff")
    assert said in done.stderr
    assert done.returncode == 2


def from_input(text, *arguments):
    done = autofix("explain", "--format=json", "-", *arguments, input=text.encode())
    return json.loads(done.stdout)


def test_pytests_own_form_is_read(folder):
    write({"test_a.py": b"def helper(x):\n    raise RuntimeError(%r)\n" % ACTIVATION[14:]})
    with open("test_a.py", "a") as file:
        file.write("def middle():\n    helper(1)\ndef test_it():\n    middle()\n")
    done = subprocess.run([sys.executable, "-m", "pytest", "-q"], capture_output=True, text=True)
    frames = [(each.line, each.function) for each in read_log(done.stdout).raised]
    assert frames == [(6, "test_it"), (4, "middle"), (2, "helper")]


def test_only_a_stretch_of_a_huge_log_is_kept():
    noise = "step 1 loss 0.5\n" * 500_000
    ranks = "".join(f"[rank{n}]: {row}\n" for row in PLAIN.splitlines() for n in range(128))
    text = excerpt(io.BytesIO((noise + ranks + noise).encode()))
    assert len(text) < len(noise) / 2
    assert [str(each) for each in read_log(text).forward] == ["net.py:14"]


def test_a_notebook_is_its_own_log_and_source(folder):
    rows = ["Cell In[1], line 7\n----> 7 h.sum().backward()", ACTIVATION]
    error = {"output_type": "error", "traceback": rows}
    cells = [{"cell_type": "code", "source": BUG.decode(), "outputs": [error]}]
    write({"n.ipynb": json.dumps({"cells": cells, "nbformat": 4}).encode()})
    assert b"The first finding fits the log" in autofix("explain", "n.ipynb").stderr


def test_the_command_that_is_suggested_needs_no_standard_input(folder):
    write({"net.py": BUG})
    text = log("", frame(7, "h.sum().backward()", function="<module>"), ACTIVATION)
    said = autofix("explain", "-", input=text.encode()).stderr.decode()
    autofix(*re.search(r"Apply the patch: autofix (.*)", said)[1].split(), stdin=subprocess.DEVNULL)
    assert tree() == {"net.py": FIXED}


def test_the_command_for_choosing_a_repair_exists(folder):
    program = Path(__file__).parents[2] / "golden/graph-reused/fakes-not-detached/program/main.py"
    write({"main.py": program.read_bytes()})
    said = autofix(
        "explain", "-", input=b"Trying to backward through the graph a second time"
    ).stderr.decode()
    assert (
        re.search(r"Choose between the fixes: (.*)", said)[1]
        == "autofix --interactive --unsafe-fixes ."
    )


UNSEEN = b"""\
import torch, vendor
def train(x):
    h = torch.nn.Linear(3, 3)(x)
    y = vendor.squash(h)
    h[h > 0] = 0
    (y + h).sum().backward()
"""


def test_a_call_into_another_package_is_taken_for_the_saver_that_the_log_shows(folder):
    write({"net.py": UNSEEN})
    inside = frame(2, "return x * x", "/env/site-packages/vendor/ops.py", "squash")
    forward, raised = (
        frame(4, "y = vendor.squash(h)") + inside,
        frame(6, "(y + h).sum().backward()"),
    )
    report = from_input(
        log(forward, raised, ERROR.format("2, 3", "IndexPut", 1, 0), "MulBackward0")
    )
    (finding,) = report["findings"]
    assert (report["log"]["fitting"], finding["line"]) == ([finding["fingerprint"]], 5)
    assert ".clone()" in finding["fix"]["diff"]


def test_the_only_write_of_the_logged_kind_is_suspected(folder):
    write({"net.py": UNSEEN})
    raised = frame(6, "(y + h).sum().backward()")
    report = from_input(log("", raised, ERROR.format("2, 3", "IndexPut", 1, 0)))
    assert [each["line"] for each in report["findings"]] == [5]


RELATIVES = {
    "no-graph": (
        "def loss_of(y):\n    return torch.tensor([y.sum()])\nloss_of(net(x)).backward()",
        4,
    ),
    "inference-tensor": ("with torch.inference_mode():\n    kept = x * 2\nnet(kept)", 3),
    "copied-graph": (
        "class M(torch.nn.Linear):\n    def forward(self, x):\n        self.last = x * self.bias\n"
        "m = M(3, 3)\nm(x)\ncopy.deepcopy(m)",
        5,
    ),
    "flag-on-result": ("y = net(x)\ny.requires_grad = False", 4),
    "expanded-write": ("rows = x[:1].expand(4, 3)\nother = 1\nrows += 1", 3),
    "no-grad-view": ("h = net(x)\nwith torch.no_grad():\n    v = h[0]\nh += 1\nnet(v)", 4),
    "inference-view": ("h = net(x)\nwith torch.inference_mode():\n    v = h[0]\nv += 1", 4),
    "out-argument": ("y = net(x)\ntorch.add(y, 1, out=x)", 4),
    "donated-buffers": (
        "f = torch.compile(lambda x: net(net(x).tanh()), backend='aot_eager')\n"
        "f(x).sum().backward()\nf(x).sum().backward(retain_graph=True)",
        5,
    ),
    "scalar-index": ("loss = net(x).sum()\nprint(loss.data[0])", 4),
    "backward-seed": ("one = torch.FloatTensor([1])\nnet(x).mean().backward(one)", 3),
    "legacy-function": (
        "class F(torch.autograd.Function):\n    def forward(self, x):\n        return x * 2\n"
        "F()(net(x))",
        3,
    ),
}


@pytest.mark.parametrize("kind", RELATIVES)
def test_a_relative_gets_its_place_and_both_cures_from_torchs_own_message(folder, kind):
    code, line = RELATIVES[kind]
    text = f"import copy, torch\nnet, x = torch.nn.Linear(3, 3), torch.ones(2, 3)\n{code}\n"
    write({"main.py": text.encode()})
    with pytest.raises((RuntimeError, IndexError)) as raised:
        runpy.run_path("main.py")
    report = from_input("".join(traceback.format_exception(raised.value)))
    told = report["log"]
    assert told["error"] == kind
    if told["fitting"]:
        assert report["findings"][0]["line"] == line
    else:
        assert f"(main.py:{line})" in told["notes"][0]
        assert len(told["advice"]) == 2


def test_of_two_models_with_the_same_slip_the_one_that_the_program_names_comes_first(folder):
    model = (
        "import torch\nclass {}(torch.nn.Linear):\n    def forward(self, x):\n"
        "        y = torch.sigmoid(super().forward(x))\n        y += 1\n        return y\n"
    )
    main = "import torch, zoo\nnet = zoo.load('Used')\nnet(torch.ones(2, 3)).sum().backward()\n"
    files = {"a.py": model.format("Other"), "b.py": model.format("Used"), "main.py": main}
    write({name: text.encode() for name, text in files.items()})
    raised = frame(3, main.splitlines()[2], "/home/user/work/main.py", "<module>")
    report = from_input(log("", raised, ACTIVATION))
    assert [each["path"] for each in report["findings"]] == ["b.py", "a.py"]


def test_a_flat_tensor_without_history_points_to_the_broadcast_of_buffers(folder):
    program = (
        "import torch\nnet = torch.nn.Sequential(torch.nn.Linear(3, 3), torch.nn.BatchNorm1d(3))\n"
        "net = torch.nn.parallel.DistributedDataParallel(net)\nx = torch.ones(2, 3)\n"
        "loss = net(x).sum() + net(x).sum()\nloss.backward()\n"
    )
    write({"net.py": program.encode()})
    error = ERROR.format(3, "", 4, 3).replace(", which is output 0 of ,", "")
    report = from_input(log("", frame(6, "loss.backward()", function="<module>"), error))
    assert report["log"]["fitting"]
    assert "broadcast_buffers=False" in report["findings"][0]["advice"]


@pytest.mark.parametrize("has_forward", [True, False])
def test_a_large_project_is_searched_from_the_logs_files_and_their_imports(folder, has_forward):
    squash = "import torch\ndef squash(x):\n    y = torch.sigmoid(x)\n    y += 1\n    return y\n"
    main = "import net, torch\nh = net.squash(torch.rand(3).requires_grad_())\nh.sum().backward()\n"
    padding = {f"empty_{number}.py": b"" for number in range(limits.FILES_IN_IMPORT_GRAPH)}
    write({"net.py": squash.encode(), "main.py": main.encode(), "other.py": BUG, **padding})
    forward = frame(3, "y = torch.sigmoid(x)", function="squash") if has_forward else ""
    raised = frame(3, "h.sum().backward()", "/home/user/work/main.py", "<module>")
    report = from_input(log(forward, raised, ACTIVATION))
    paths = [each["path"] for each in report["findings"]]
    assert paths == ["net.py"]
    assert report["log"]["fitting"] == [report["findings"][0]["fingerprint"]]
    assert "likeliest 2 of its 603 files" in report["log"]["notes"][-1]


@pytest.mark.parametrize("is_edited", [True, False])
def test_a_large_project_is_searched_whole_unless_a_file_that_was_just_edited_fits(
    folder, is_edited
):
    squash = "class Net(torch.nn.Module):\n    def forward(self, x): return x.sigmoid().add_(1)\n"
    padding = {f"empty_{number}.py": b"" for number in range(limits.FILES_IN_IMPORT_GRAPH)}
    write(
        {"net.py": f"import torch\n{squash}".encode(), "main.py": b"loss.backward()\n", **padding}
    )
    os.utime("net.py", (time.time() + 600 * is_edited,) * 2)
    raised = frame(1, "loss.backward()", "/home/user/work/main.py", "<module>")
    report = from_input(log("", raised, ACTIVATION))
    assert [each["path"] for each in report["findings"]] == ["net.py"]
    assert ("likeliest" in report["log"]["notes"][-1]) == is_edited


def test_the_logs_calls_alone_lead_a_run_to_the_write(monkeypatch):
    program = """\
import torch
def inverse(y):
    return y.clamp_(-1, 1)
class Squashed:
    def sample(self, mean):
        return inverse(mean.tanh())
class Agent:
    def __init__(self, settings):
        self.net = torch.nn.Linear(3, 3)
        self.noise = Squashed() if settings.is_squashed == 7 else settings.noise
    def learn(self, seen):
        self.noise.sample(self.net(seen)).sum().backward()
"""
    monkeypatch.setattr(Worklist, "first_wave", lambda self: [])
    learn = Location("a.py", (12, 8, 12, 9), 12, scope="Agent.learn")
    sample = Location("a.py", (6, 8, 6, 9), 6, scope="Squashed.sample")
    driver = Driver(Project({"a.py": program}), logged_stacks=[(learn,), (learn, sample)])
    assert [each.hazard.blame.line for each in driver.analyse(["a.py"]).witnesses] == [3]


def test_a_suspicion_detaches_before_the_conversion_and_not_after_it(folder):
    line = "rows = unseen.value().clone().cpu().numpy().flatten()"
    write({"net.py": f"import unseen\n{line}\n".encode()})
    error = "RuntimeError: Can't call numpy() on Tensor that requires grad.\n"
    (finding,) = from_input(log("", frame(2, line, function="<module>"), error))["findings"]
    assert "+" + line.replace(".cpu()", ".detach().cpu()") in finding["fix"]["diff"]


COVERAGE = """\
import torch
weights = torch.ones(3, 4, requires_grad=True)
coverage, loss = torch.zeros(3, 4), 0
for count in (3, 2):
    alpha = weights[:count].softmax(1)
    loss = loss + torch.min(alpha, coverage[:count]).sum()
    coverage[:count] += alpha
loss.backward()
"""


@pytest.mark.parametrize("start", ["", "import torch; torch.set_anomaly_enabled(True)\n"])
def test_a_slice_is_not_taken_for_a_layers_weight(folder, start):
    Path("main.py").write_text(start + COVERAGE)
    log = subprocess.run([sys.executable, "main.py"], capture_output=True).stderr
    assert b"AsStrided" in log
    Path("crash.log").write_bytes(log)
    said = autofix("explain", "crash.log").stderr
    assert (
        b"indexed-write" in said and b"other problem" not in said and b"is the weight" not in said
    )


TWO_BUGS = """\
import torch
from torch import nn
first, layers = nn.Linear(3, 3), [nn.Linear(3, 3), nn.ReLU(inplace=True)]
x = first(torch.ones(3)).sigmoid()
x[0] = 0
h = layers[0](x)
loss = h.pow(2).sum()
h = layers[1](h)
(loss + h.sum()).backward()
"""


def test_an_in_place_activation_comes_first_when_the_log_names_one(folder):
    Path("main.py").write_text(TWO_BUGS)
    Path("crash.log").write_bytes(
        subprocess.run([sys.executable, "main.py"], capture_output=True).stderr
    )
    said = autofix("explain", "crash.log").stderr
    assert said.index(b"error[inplace-layer]") < said.index(b"error[indexed-write]")
