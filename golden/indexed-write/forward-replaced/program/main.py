import types

import torch
import torch.nn as nn


def ablated_forward(self, x):
    out = torch.relu(nn.functional.linear(x, self.weight, self.bias))
    out[:, self.ablated_unit] = 0
    return out


hidden, head = nn.Linear(4, 6), nn.Linear(6, 1)
hidden.ablated_unit = 2
hidden.forward = types.MethodType(ablated_forward, hidden)
net = nn.Sequential(hidden, head)

opt = torch.optim.SGD(net.parameters(), lr=0.1)
for step in range(3):
    loss = net(torch.randn(8, 4)).pow(2).mean()
    opt.zero_grad()
    loss.backward()
    opt.step()
