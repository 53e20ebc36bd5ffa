import torch
import torch.nn as nn


def backprop(loss, retain_variables=False):
    loss.backward(None, retain_variables)


net = nn.Sequential(nn.Linear(4, 2), nn.Tanh())
opt = torch.optim.SGD(net.parameters(), lr=0.1)
for step in range(3):
    out = net(torch.randn(8, 4))
    opt.zero_grad()
    backprop(out.pow(2).mean(), retain_variables=True)
    backprop(out.abs().mean())
    opt.step()
