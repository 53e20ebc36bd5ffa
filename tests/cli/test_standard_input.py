"""`autofix -` reads a file from standard input, and writes it back fixed."""

import pytest
from command_line import BUG, FIXED, autofix, tree, write

MODEL = b"def build(layer, x):\n    h = layer(x).sigmoid()\n    h[:, 0] = 0\n    return h\n"
TRAIN = b"""\
import torch
from model import build
build(torch.nn.Linear(3, 3), torch.ones(2, 3)).sum().backward()
"""


@pytest.mark.parametrize("given", [BUG, FIXED, b"def (\xff"], ids=["bug", "clean", "broken"])
def test_standard_input_comes_back_fixed_or_whole(folder, given):
    done = autofix("-", input=given)
    assert done.stdout == (FIXED if given == BUG else given)
    assert (done.returncode, tree()) == (0 if b"torch" in given else 2, {})


@pytest.mark.parametrize("on_disk", [{}, {"model.py": b"pass\n"}])
def test_standard_input_stands_for_a_file_of_the_project(folder, on_disk):
    write({"pyproject.toml": b"", "train.py": TRAIN, **on_disk})
    before = tree()
    done = autofix("--stdin-filename", "model.py", "-", input=MODEL)
    assert b"train.py:3" in done.stderr and b"clone()" in done.stdout
    assert tree() == before


def test_standard_input_takes_no_other_path(folder):
    assert autofix("-", ".", input=b"").returncode == 2
