import torch
import torch.nn as nn


def backward_and_keep(loss):
    try:
        loss.backward(retain_graph=True)
    except TypeError:  # torch 0.1
        loss.backward(retain_variables=True)


net = nn.Sequential(nn.Linear(4, 2), nn.Tanh())
opt = torch.optim.SGD(net.parameters(), lr=0.1)
for step in range(3):
    out = net(torch.randn(8, 4))
    opt.zero_grad()
    backward_and_keep(out.pow(2).mean())
    out.abs().mean().backward()
    opt.step()
