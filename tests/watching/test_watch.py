"""`autofix.watch()` in a script. The tests of one program share its run."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from command_line import autofix, write

import autofix as package

CATCHING = """\
import os, sys, weakref
import torch
torch.manual_seed(0)
first, second, last = (torch.nn.Linear(3, 3) for _ in range(3))
optimizer = torch.optim.SGD([*first.parameters(), *second.parameters(), *last.parameters()], 0.1)
scheduler = torch.optim.lr_scheduler.StepLR(optimizer, 2)
squash = eval("lambda t: t.sigmoid()")
from state import replaced
if sys.argv[1:]:
    import autofix; autofix.watch(passes=6); autofix.watch()
sys.excepthook = lambda *_: print("the debugger's hook")
def update(is_wrong):
    g = squash(first(torch.randn(3)))
    if is_wrong:
        g += 1
    h = squash(second(g))
    if is_wrong:
        h *= 2
    optimizer.zero_grad()
    try:
        last(h).sum().backward()
    except RuntimeError as error:
        print(str(error)[:40], first.weight.grad)
    optimizer.step(), scheduler.step()
for is_wrong in (False, True, True):
    update(is_wrong)
data = torch.ones(3)
storage, kept = weakref.ref(data.untyped_storage()), first(data).sum()
del data
kept.backward()
print("a kept loss holds its inputs:", storage() is not None)
print("replaced", bool(replaced(optimizer)), file=sys.stderr)
for is_wrong in (False, False, False, True):
    update(is_wrong)
print(last.weight.tolist(), first.weight.tolist(), replaced(optimizer))
first.weight += 1
"""
STATE = """\
import sys, threading, torch
written = []
def note(event, given):
    is_write = event == "open" and isinstance(given[0], str) and given[2] & 3
    if (is_write or event == "os.mkdir") and "__pycache__" not in str(given[0]):
        written.append(given[0])
sys.addaudithook(note)
def replaced(optimizer):
    modules = [m for name, m in list(sys.modules.items()) if name.startswith(("torch", "thread"))]
    classes = [c for m in modules for c in list(vars(m).values()) if issubclass(type(c), type)]
    found = [
        name for owner in (*modules, *classes, optimizer) for name, v in list(vars(owner).items())
        for f in ((v.fget, v.fset) if type(v) is property else (v,))
        if type(f).__name__ in ("function", "method")
        if "/runtime/tracer/" in getattr(getattr(f, "__code__", None), "co_filename", "")
        if name != "excepthook"
    ]
    hooks = torch._C._autograd._top_saved_tensors_default_hooks(True)
    found += torch.nn.modules.module._global_module_registration_hooks
    return [*found, *written, *filter(None, (hooks, torch._C._len_torch_dispatch_stack()))]
"""


def python(*arguments, **options):
    command = [sys.executable, *arguments]
    return subprocess.run(command, capture_output=True, text=True, timeout=120, **options)


@pytest.fixture(scope="module")
def catching(tmp_path_factory):
    """The plain run, the watched one, and the names of all files afterwards."""
    top = tmp_path_factory.mktemp("watched")
    for name in ("work", "temporary"):
        (top / name).mkdir()
    (top / "work/train.py").write_text(CATCHING), (top / "work/state.py").write_text(STATE)
    variables = {"TMPDIR": str(top / "temporary"), "HOME": str(top), "XDG_STATE_HOME": str(top)}
    options = {"cwd": top / "work", "env": os.environ | variables}
    plain = python("train.py", **options)
    before = set(top.rglob("*"))
    watched = python("train.py", "watch", **options)
    return plain, watched, set(top.rglob("*")) - before


def test_the_program_computes_fails_and_frees_as_without_it_and_gets_torch_back(catching):
    plain, watched, _ = catching
    assert plain.stdout.count("one of the variables") == 3 and "inputs: False" in plain.stdout
    assert "replaced True" in watched.stderr
    assert (watched.stdout, watched.returncode) == (plain.stdout, plain.returncode)


def test_each_cause_of_a_caught_error_is_told_once_with_its_diff(catching):
    account = catching[1].stderr
    assert account.count("--> train.py:15:") == account.count("--> train.py:18:") == 1, account
    assert "| + h = h * 2" in account and "needed here" in account


def test_the_end_of_the_tracing_is_told_and_so_is_an_error_after_it(catching):
    account = catching[1].stderr
    assert "autofix watched 6 backward passes and 4 optimizer steps." in account
    assert "What learns" in account
    assert "backward pass 8 has failed" in account and "watch(passes=16)" in account


def test_a_write_that_raises_is_placed_under_another_hook_for_errors(catching):
    assert "error[leaf-write]" in catching[1].stderr


def test_no_file_is_made(catching):
    assert catching[2] == set()


CHILDREN = """\
import sys
import autofix; autofix.watch()
assert "torch" not in sys.modules or __name__ != "__main__"
import multiprocessing, time, torch
def train(is_wrong):
    h = torch.nn.Linear(2, 2)(torch.ones(2)).exp()
    if is_wrong:
        h += 1
    h.sum().backward()
def modes(_):
    return torch._C._len_torch_dispatch_stack()
if __name__ == "__main__":
    for method, is_wrong in ("fork", False), ("spawn", True):
        child = multiprocessing.get_context(method).Process(None, train, method, (is_wrong,))
        child.start(), child.join()
    options = {"num_workers": 1, "collate_fn": modes, "multiprocessing_context": "fork"}
    loaded = list(torch.utils.data.DataLoader([0], **options))
    train(False)
    print(loaded, flush=True)
    time.sleep(100)
"""


@pytest.mark.skipif(sys.platform == "win32", reason="It forks, and sends a signal.")
def test_each_process_that_trains_gives_its_account_and_ctrl_c_ends_with_one(folder):
    write({"train.py": CHILDREN.encode()})
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "train.py"], **pipes) as process:
        loaded = process.stdout.readline()
        process.send_signal(signal.SIGINT)
        account = process.communicate(timeout=120)[1]
    assert loaded == "[0]\n", "a loader's worker runs untraced"
    _, forked, spawned, own = account.split("What autofix saw")
    assert forked.startswith(" in fork") and "no bug" in forked
    assert spawned.startswith(" in spawn") and "h = h + 1" in spawned
    assert "KeyboardInterrupt" in spawned and "watched 1 backward pass" in own
    assert process.returncode == -signal.SIGINT


UNUSED = """\
import autofix; autofix.watch()
import torch
store = torch.distributed.HashStore()
torch.distributed.init_process_group("gloo", store=store, rank=0, world_size=1)
class Net(torch.nn.Linear):
    def __init__(self):
        super().__init__(2, 2)
        self.spare = torch.nn.Linear(2, 2)
net = torch.nn.parallel.DistributedDataParallel(Net())
for _ in range(2):
    net(torch.ones(2)).sum().backward()
"""


def test_the_other_errors_get_their_account_too(folder, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo0" if sys.platform == "darwin" else "lo")
    write({"train.py": UNUSED.encode()})
    account = " ".join(python("train.py").stderr.partition("What autofix saw")[2].split())
    assert "no forward pass has used" in account and "train.py:8" in account, account
    assert "No cause was found" not in account


def test_under_run_it_leaves_the_account_to_that(folder):
    program = "import autofix, torch; autofix.watch()\ny = torch.nn.Linear(1, 1).bias.exp()\n"
    write({"train.py": (program + "y += 1\ny.backward()\n").encode()})
    account = autofix("run", "--trials=0", "--", sys.executable, "train.py").stderr
    assert account.count(b"error[augmented-assign]") == 1 and b"What autofix saw" not in account


def test_importing_the_package_loads_nothing_else():
    program = "import sys; old = {*sys.modules}; import autofix; print(*{*sys.modules} - old)"
    home = Path(package.__file__).parents[1]
    assert python("-c", program, cwd=home).stdout == "autofix\n"


@pytest.mark.parametrize("passes", [0, "5"])
def test_a_wrong_number_of_passes_is_refused(passes):
    with pytest.raises(ValueError, match="whole number above 0"):
        package.watch(passes)


MASKED_TWICE = """\
import autofix; autofix.watch()
import torch
x = torch.nn.Linear(3, 3)(torch.ones(3, 3)).tanh()
x[0] = 0
x[:, 0] = 0
x.sum().backward()
"""


def test_a_second_write_that_the_first_fix_cures_is_no_finding(folder):
    Path("main.py").write_text(MASKED_TWICE)
    done = subprocess.run([sys.executable, "main.py"], capture_output=True, text=True, timeout=120)
    assert done.stderr.count("[indexed-write]: ") == 1, done.stderr
