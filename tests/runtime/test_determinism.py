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
