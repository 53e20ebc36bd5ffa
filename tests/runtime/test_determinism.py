"""What a scratch run asks of a GPU. These switches can be set and read without one."""

import subprocess
import sys

PROGRAM = """\
import torch
from autofix.runtime.tracer import determinism
def show():
    print(torch.are_deterministic_algorithms_enabled(), torch.backends.cudnn.benchmark)
for torch.version.cuda in (None, "12.0"):
    determinism.ask_for()
    torch.backends.cudnn.benchmark = True
    torch.use_deterministic_algorithms(False)
    show()
with torch.backends.cudnn.flags(benchmark=True):
    show()
print(torch.is_deterministic_algorithms_warn_only_enabled())
"""


def test_on_a_cuda_build_the_program_cannot_switch_determinism_off():
    printed = subprocess.check_output([sys.executable, "-c", PROGRAM], text=True, timeout=120)
    assert printed.splitlines() == ["False True", "True False", "True False", "True"]


ATTENTION = """\
import torch
from autofix.runtime.tracer import determinism
torch.version.cuda = "12.0"
determinism.ask_for()
def show(*_):
    print(torch.is_deterministic_algorithms_warn_only_enabled())
x = torch.ones(1, 1, 2, 8, requires_grad=True) * 2
out = torch.nn.functional.scaled_dot_product_attention(x, x, x)
for node in (x.grad_fn, out.grad_fn):
    node.register_hook(show)
out.sum().backward()
print(torch.backends.cuda.cudnn_sdp_enabled())
"""


def test_only_fused_attention_gets_the_strict_request():
    printed = subprocess.check_output([sys.executable, "-c", ATTENTION], text=True, timeout=120)
    assert printed.split() == ["False", "True", "False"]
