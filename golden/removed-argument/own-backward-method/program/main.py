import torch
import torch.nn as nn


class Objective:
    def __init__(self, value):
        self.value = value

    def backward(self, retain_variables=False):
        self.value.backward(retain_graph=retain_variables)


net = nn.Sequential(nn.Linear(4, 2), nn.Tanh())
opt = torch.optim.SGD(net.parameters(), lr=0.1)
for step in range(3):
    out = net(torch.randn(8, 4))
    opt.zero_grad()
    Objective(out.pow(2).mean()).backward(retain_variables=True)
    Objective(out.abs().mean()).backward()
    opt.step()
