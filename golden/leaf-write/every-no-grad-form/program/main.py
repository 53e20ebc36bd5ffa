import contextlib
import functools

import torch
import torch.nn as nn
from torch import no_grad as frozen

net = nn.Linear(4, 2)
opt = torch.optim.SGD(net.parameters(), lr=0.1)


def untracked(fn):
    @functools.wraps(fn)
    def wrapper(*args, **kwargs):
        with torch.set_grad_enabled(False):
            return fn(*args, **kwargs)

    return wrapper


@contextlib.contextmanager
def editing():
    previous = torch.is_grad_enabled()
    torch.set_grad_enabled(False)
    try:
        yield
    finally:
        torch.set_grad_enabled(previous)


@untracked
def decay(p):
    p *= 0.99


@torch.no_grad
def centre(p):
    p -= p.mean()


@torch.inference_mode()
def clip(p):
    p.clamp_(-0.4, 0.4)


for step in range(3):
    loss = net(torch.randn(8, 4)).pow(2).mean()
    opt.zero_grad()
    loss.backward()
    opt.step()
    decay(net.weight)
    centre(net.weight)
    clip(net.weight)
    with frozen():
        net.bias[0] = 0
    with editing():
        net.bias.mul_(0.9)
    with contextlib.ExitStack() as stack:
        stack.enter_context(torch.autograd.no_grad())
        net.bias.add_(0.01)
