"""`%load_ext autofix`, in a real kernel."""

import json
import re
import sys

import pytest
from command_line import autofix, tree, write
from jupyter_client.manager import start_new_kernel

from autofix.jupyter.cells import as_run, to_run_again
from autofix.jupyter.inquiry import Inquiry
from autofix.jupyter.marks import marked_cells

MODEL = """\
import torch
class Net(torch.nn.Linear):
    def forward(self, x):
        h = super().forward(x).sigmoid()
        h += 1
        return h
"""
TRAINING = """\
for _ in range(2):
    actor_loss = -critic(actor(torch.ones(2, 3))).mean()
    critic_opt.zero_grad()
    critic(torch.ones(2, 3)).pow(2).mean().backward()
    critic_opt.step()
    actor_opt.zero_grad()
    actor_loss.backward()
    actor_opt.step()
print("trained")"""


@pytest.fixture
def cell(folder):
    """Runs one, and gives what it printed, the name of its error, and the next input."""
    manager, client = start_new_kernel(cwd=str(folder))

    def run(code):
        printed = []

        def note(message):
            content = message["content"]
            printed.append(content.get("text") or content.get("data", {}).get("text/plain", ""))

        reply = client.execute_interactive(code, timeout=120, output_hook=note)["content"]
        offered = "".join(each["text"] for each in reply.get("payload", ()))
        return "".join(printed), reply.get("ename"), offered

    yield run
    client.stop_channels()
    manager.shutdown_kernel()  # A kernel that is killed would lose its coverage.


def test_from_each_crash_to_a_cell_that_trains(cell):
    cell(MODEL), cell("net = Net(3, 3)"), cell("unrelated = 1")
    assert cell("net(torch.ones(3)).sum().backward()\nprint('trained')")[1] == "RuntimeError"
    printed, _, offered = cell("%load_ext autofix\n%autofix")
    assert "In [1], line 5: `+=` overwrites" in printed
    assert "unrelated" not in offered and "#" not in offered
    assert cell(offered)[:2] == ("trained\n", None)

    cell("actor, critic = torch.nn.Linear(3, 3), torch.nn.Linear(3, 1)")
    cell("actor_opt = torch.optim.SGD(actor.parameters(), 0.1)")
    cell("critic_opt = torch.optim.SGD(critic.parameters(), 0.1)")
    printed, error, _ = cell(TRAINING)
    assert error == "RuntimeError", "the user's own error is kept"
    assert "this step changes weights" in printed and "+    actor_loss.backward()" in printed
    assert cell(cell("%autofix")[2])[:2] == ("trained\n", None)

    assert cell("1 / 0")[:2] == ("", "ZeroDivisionError")

    write({"lib.py": MODEL.encode()})
    printed, _, _ = cell("import lib\nlib.Net(3, 3)(torch.ones(3)).sum().backward()")
    assert "lib.py:5: `+=` overwrites" in printed
    assert tree()["lib.py"] == MODEL.encode()


def test_the_extension_disturbs_nothing_and_can_be_reloaded_and_unloaded(cell):
    crash = "%%time\nnet(torch.ones(3)).sum().backward()"
    cell(MODEL), cell("net = Net(3, 3)"), cell(crash), cell("later = Net(3, 3)")
    offered = cell("%load_ext autofix\n%autofix")[2]
    assert offered.endswith(".backward()") and "later" not in offered

    cell("%reload_ext autofix")
    assert cell(crash)[0].count("`+=` overwrites") == 1
    assert cell("%%autofix\nn = 6\nn * 7")[0].startswith("42")
    assert cell("%%autofix\nn * 7;  # quiet")[0].startswith("autofix saw no bug")
    assert cell("reply = None\nreply.data")[:2] == ("", "AttributeError")
    assert "zero_grad" in cell("Net(3, 3).weight.grad.data")[0]

    cell("%unload_ext autofix")
    assert "autofix" not in cell(crash)[0]
    assert cell("%autofix")[1] == "UsageError"


def fixed(safety, before, after):
    rows = (json.dumps({"cell_type": "code", "id": "0", "source": s}) for s in (before, after))
    fix = {"summary": "Clone `(\nh)`.", "effect": "Check it.", "safety": safety}
    return {"fixed": True, "fix": {**fix, "diff": "-{}\n+{}\n".format(*rows)}}


def test_a_line_that_is_added_at_a_cells_end_gets_the_mark():
    findings = [fixed("unsafe", "step()", "step()\nh = h.clone()")]
    (marked,) = marked_cells(Inquiry({"findings": findings}, ["step()\nh = h.clone()"], {}))
    assert marked == "step()\n# Unsafe fix by autofix: Clone `( h)`. Check it.\nh = h.clone()"


def test_a_mark_stays_a_comment_above_its_statement_when_later_fixes_move_it():
    first = "!echo it's\nif a:\n    f('''\n    text''', \\\n      h)\n"
    second = first.replace("h)", "h.clone())")
    third = second.replace("if a", "b = b.clone()\nif a")
    findings = [fixed("unsafe", first, second)] * 2 + [fixed("safe", second, third)]
    assert marked_cells(Inquiry({"findings": findings}, [third], {})) == [
        third.replace("    f(", "    # Unsafe fix by autofix: Clone `( h)`. Check it.\n    f(")
    ]


def test_a_failed_cell_gives_way_to_its_next_try():
    history = {1: "a = 1", 2: TRAINING, 3: "%autofix", 4: TRAINING + "\ndone()"}
    assert list(as_run(history, {2})) == [1, 4]
    assert list(as_run(history, set())) == [1, 2, 4]


BUILD, DATA, TRAIN = "net = Net()", "rows = load()", "train(net, rows)"
HOOK = "def steer(module, given, out):\n    BUG"
ATTACH = "def attach(model):\n    model.a.register_forward_hook(steer)"


@pytest.mark.parametrize(
    ("cells", "is_rebuilt"),
    [
        ([HOOK + "\nnet.a.register_forward_hook(steer)"], True),
        ([HOOK, "for layer in net.children():\n    layer.register_forward_hook(steer)"], True),
        (["layer = net.a", HOOK + "\nhandle = layer.register_forward_hook(steer)"], True),
        ([HOOK, ATTACH, "attach(net)"], True),
        ([HOOK, ATTACH], False),
        ([HOOK + "\nnet = Net()\nnet.a.register_forward_hook(steer)"], False),
    ],
    ids=["one cell", "loop", "second name", "helper", "never called", "built there"],
)
def test_a_hook_is_registered_again_only_on_a_new_layer(cells, is_rebuilt):
    old = [DATA, BUILD, *cells, TRAIN]
    new = [each.replace("BUG", "pass") for each in old]
    offered = to_run_again(old, new, {"net", "layer"})
    assert offered.startswith("# This is built anew") == is_rebuilt
    assert all(each in offered for each in new[2:]) and DATA not in offered


def test_the_offered_cell_leaves_the_kernels_layer_with_one_hook(cell):
    cell("%load_ext autofix\nimport torch")
    cell("net = torch.nn.Sequential(torch.nn.Linear(3, 3), torch.nn.Sigmoid())")
    cell("def steer(_, given, out):\n    out += 1\n    return out")
    cell("net[1].register_forward_hook(steer)")
    assert cell("%%autofix\nnet(torch.ones(3)).sum().backward()")[1] == "RuntimeError"
    assert cell(cell("%autofix")[2])[1] is None
    assert cell("len(net[1]._forward_hooks)")[0] == "1"


HIDDEN = """\
import torch
net = torch.nn.Linear(3, 3)
optimizer = torch.optim.SGD(net.parameters(), 0.1)
squash = eval("lambda t: t.sigmoid()")"""
HIDDEN_TRAINING = """\
for _ in range(2):
    h = squash(net(torch.ones(3)))
    h += 1
    optimizer.zero_grad()
    h.sum().backward()
    optimizer.step()
print("trained")"""


def test_a_traced_cell_shows_what_no_analysis_can_and_leaves_torch_as_it_was(cell):
    cell("%load_ext autofix"), cell(HIDDEN)
    cell("engine, first = torch.autograd.Variable._execution_engine, net.weight.clone()")
    printed, error, _ = cell("%%autofix\n" + HIDDEN_TRAINING)
    assert error == "RuntimeError", "the cell stops where torch would"
    assert "In [4], line 4: `+=` overwrites" in printed and "suspicion" not in printed
    checks = "torch.autograd.Variable._execution_engine is engine, torch.equal(first, net.weight)"
    assert cell(f"print({checks})")[0] == "True True\n"
    assert cell("h.sum().backward()")[1] == "RuntimeError", "a traced graph is still checked"

    cell("%%autofix\n" + HIDDEN_TRAINING)
    offered = cell("%autofix")[2]
    mark = re.search(r"(    # .*\n)+(?=    h = h \+ 1)", offered)[0]
    assert mark.startswith("    # Unsafe fix by autofix: ") and "tried" in mark
    assert offered.replace(mark, "") == HIDDEN_TRAINING.replace("h += 1", "h = h + 1")
    printed, error, _ = cell("%%autofix\n" + offered)
    assert (error, printed.splitlines()[0]) == (None, "trained")
    assert "no bug in this cell. Backward passes traced: 2." in printed

    printed, error, _ = cell("%%autofix\n" + HIDDEN_TRAINING.replace("h += 1", "h.data += 1"))
    assert error is None and "the gradients are wrong" in printed


def test_watch_traces_each_later_cell_until_it_is_unloaded(cell):
    cell("import autofix; autofix.watch(); autofix.watch()"), cell(HIDDEN)
    assert cell("h = squash(net(torch.ones(3)))\nh += 1")[:2] == ("", None)
    printed, error, _ = cell("h.sum().backward()")
    assert error == "RuntimeError"
    assert printed.count("In [3], line 2: `+=` overwrites") == 1
    assert "Backward passes traced: 1." in cell("net(torch.ones(3)).sum().backward()")[0]
    cell("%unload_ext autofix")
    assert cell("net(torch.ones(3)).sum().backward()")[:2] == ("", None)

    script = f"import autofix; autofix.watch()\n{HIDDEN}\n{HIDDEN_TRAINING}"
    write({"train.py": script.replace("h += 1", "h.data += 1").encode()})
    printed = cell("%run train.py")[0]
    assert "--> train.py:8:" in printed and "watched 2 backward passes" in printed
    assert cell("torch._C._len_torch_dispatch_stack()")[0] == "0"


def test_run_names_the_cell_that_a_kernel_was_running(folder):
    sources = ["import sys", HIDDEN, "\n%env QUIET=1\n" + HIDDEN_TRAINING]
    cells = [{"cell_type": "code", "source": each} for each in sources]
    driver = """\
import json
import re
from jupyter_client.manager import start_new_kernel
manager, client = start_new_kernel()
for cell in json.load(open("lesson.ipynb"))["cells"]:
    client.execute_interactive(cell["source"], timeout=120)
manager.shutdown_kernel()
"""
    write({"lesson.ipynb": json.dumps({"cells": cells, "nbformat": 4}).encode()})
    write({"driver.py": driver.encode()})
    done = autofix("run", "--format=json", "--trials=0", "--", sys.executable, "driver.py")
    (finding,) = json.loads(done.stdout)["findings"]
    assert (finding["path"], finding["cell"], finding["line"]) == ("lesson.ipynb", 3, 5)
