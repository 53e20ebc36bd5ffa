"""`autofix explain`, on logs in the forms that people paste."""

import json
from pathlib import Path

import pytest
from command_line import autofix, write

from autofix.runtime.crashlog.explain import facts_of
from autofix.runtime.crashlog.parser import decode_log, read_log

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
        "File ~/work/net.py:17, in train(layer)",
        "/content/net.py in train(layer)",
    ],
)
def test_a_notebook_frame_gives_the_line_under_the_arrow(header):
    text = f"Traceback (most recent call last)\n{header}\n     16 a = 1\n---> 17 loss.backward()\n"
    assert [(f.line, f.code) for f in read_log(text + WEIGHT).raised] == [(17, "loss.backward()")]


def test_a_log_from_powershell_is_decoded():
    assert decode_log(PLAIN.encode("utf-16")) == PLAIN


@pytest.mark.parametrize(
    ("error", "said"),
    [
        (WEIGHT, "a weight, not an activation"),
        (ERROR.format("4, 1", "TBackward", 5, 3), "written twice"),
        (ACTIVATION, "the output of `sigmoid`"),
        (ERROR.format("4", "CopySlices", 3, 0), "an assignment to a slice"),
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
