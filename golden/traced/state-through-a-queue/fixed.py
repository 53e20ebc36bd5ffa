"""The recurrent step runs behind a queue of jobs, and its state is never detached."""
import queue

import torch
from torch import nn

jobs = queue.SimpleQueue()


def dispatch(*job):
    jobs.put(job)
    function, *arguments = jobs.get()
    return eval("function(*arguments)")


torch.manual_seed(0)
cell = nn.LSTMCell(2, 3)
optimizer = torch.optim.SGD(cell.parameters(), lr=0.1)
state = torch.zeros(1, 3), torch.zeros(1, 3)

for step in range(4):
    for _ in range(3):
        state = dispatch(cell, torch.randn(1, 2), state)  # bug: carried-state, unsafe
    loss = state[0].pow(2).sum()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    state = tuple(part.detach() for part in state)
    print(step, loss.item())
