"""Modules of the project, and what one run may leave behind for the next."""

import pytest
from snippets import interpret, plain

FILES = {
    "pack/__init__.py": "from .inner import VALUE as EXPORTED",
    "pack/inner.py": "from . import base\nVALUE = base.BASE + 1\ndef read():\n    return VALUE",
    "pack/base.py": "BASE = 1\nif BASE > 1:\n    BASE = 100",
}
IMPORTS = {
    "a dotted import": ("import pack.inner\nresult = pack.inner.VALUE", 2),
    "an alias": ("import pack.base as b\nresult = b.BASE", 1),
    "a name that a package passes on": ("from pack import EXPORTED as result", 2),
    "a star": ("from pack.inner import *\nresult = read()", 2),
    "a global set from outside": (
        "from pack import inner\ninner.VALUE = 7\nresult = inner.read()",
        7,
    ),
}


@pytest.mark.parametrize(("code", "expected"), IMPORTS.values(), ids=IMPORTS)
def test_an_import_finds_its_value(code, expected):
    assert plain(interpret(code, FILES)["result"]) == expected


@pytest.mark.parametrize(
    ("patch", "call"),
    [
        ("nn.Linear.forward", "net(x)"),
        ("nn.Module.__call__", "net(x)"),
        ("nn.Sequential.forward", "nn.Sequential(net)(x)"),
        ("torch.optim.SGD.step", "opt.step()"),
        ("nn.DataParallel.forward", "nn.DataParallel(net)(x)"),
        ("torch.distributions.Normal.rsample", "torch.distributions.Normal(x, x).rsample()"),
    ],
)
def test_a_patch_to_a_torch_class_holds_for_its_run_and_no_longer(patch, call):
    patched = interpret(f"{patch} = lambda *_: 'patched'\nresult = {call}")
    assert plain(patched["result"]) == "patched"
    assert plain(interpret(f"result = {call}")["result"]) != "patched"
