"""How the tracer handles a GPU, shown with stand-ins. `test_on_cuda.py` uses a real one."""

import json
import subprocess
import sys
from pathlib import Path

from command_line import COMMAND

# A capture runs its code here, so the first replay has nothing left to do.
GRAPHED = """\
import torch
base = torch.cuda.CUDAGraph.__mro__[1]
base.__new__ = staticmethod(lambda kind, *_: object.__new__(kind))
base.__init__ = base.capture_begin = base.capture_end = base.replay = lambda *_, **__: None
net = torch.nn.Linear(3, 3)
optimizer = torch.optim.SGD(net.parameters(), lr=0.1)
def update():
    optimizer.zero_grad()
    net(torch.ones(3)).sum().backward()
    optimizer.step()
def refuse(*_):
    raise RuntimeError("operation not permitted when stream is capturing")
for _ in range(3):
    update()
graph, reads = torch.cuda.CUDAGraph(), ("__bool__", "tolist", "item", "cpu")
graph.capture_begin()
for name in reads:
    setattr(torch.Tensor, name, refuse)
update()
for name in reads:
    delattr(torch.Tensor, name)
graph.capture_end()
while True:
    graph.replay()
"""
CROWDED = """\
import torch, weakref
net = torch.nn.Linear(3, 3)
optimizer = torch.optim.SGD(net.parameters(), lr=0.1)
torch.cuda.is_initialized, torch.cuda.device_count = lambda: True, lambda: 1
torch.cuda.memory_allocated = torch.cuda.memory_reserved = lambda _: 10
torch.cuda.mem_get_info = lambda _: ({free}, 100)
x = torch.ones(3)
storage, loss = weakref.ref(x.untyped_storage()), net(x).sum()
del x
loss.backward()
print("the values are", "kept" if storage() else "freed")
loss.backward()
"""


def traced(program, *options):
    Path("main.py").write_text(program)
    command = COMMAND, "run", "--format=json", *options, "--", sys.executable, "main.py"
    done = subprocess.run(command, capture_output=True, timeout=120)
    return json.loads(done.stdout), done.stderr.decode()


def test_no_value_is_read_in_a_capture_and_replays_count_as_steps(folder):
    report, _ = traced(GRAPHED, "--steps=8")
    notes = " ".join(report["run"]["notes"])
    assert "stopped the program early" in notes and "A CUDA graph is replayed" in notes
    assert (report["findings"], [each["state"] for each in report["learning"]]) == ([], ["learns"])


def test_a_freed_graph_keeps_its_values_only_while_there_is_room(folder):
    for free, fate in ((90, "kept"), (10, "freed")):
        report, printed = traced(CROWDED.format(free=free), "--trials=1")
        assert f"the values are {fate}" in printed
        assert [each["rule"] for each in report["findings"]] == ["graph-reused"]
