"""`.data[0]` becomes `.item()` safely only where the source shows one element."""

import pytest

from autofix.api import fix_source

START = "import torch\nnet = torch.nn.Linear(3, 3)\nout = net(torch.ones(3))\n"


@pytest.mark.parametrize(
    ("code", "safety"),
    [
        ("print(out.mean().data[0])", "safe"),
        ("loss = out.sum()\nprint(loss.data[0])", "safe"),
        ("loss = out.norm()\nloss.backward()\nif out[0]:\n    print(loss.data[0])", "safe"),
        ("loss = out.norm()\nprint(loss.data[0])", "unsafe"),
        ("loss = out.sum()\nif 1 > 2:\n    loss = out\nprint(loss.data[0])", "unsafe"),
        ("loss = out.sum()\nfor _ in 'a':\n    print(loss.data[0])\n    loss = out", "unsafe"),
        ("print(out.mean().data[0].item())", "unsafe"),
        ("out.sum().backward()\nprint(out.mean()[0])", "unsafe"),
    ],
)
def test_safety(code, safety):
    (finding,) = fix_source(f"{START}{code}\n")[1]
    assert (finding.rule, finding.fix and finding.fix.safety) == ("scalar-index", safety)
