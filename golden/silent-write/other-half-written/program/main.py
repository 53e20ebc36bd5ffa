import torch
import torch.nn as nn

net = nn.Linear(4, 4)
weight = nn.Parameter(torch.randn(4, 4))
opt = torch.optim.SGD([*net.parameters(), weight], lr=0.1)

for step in range(3):
    upper, lower = net(torch.randn(4, 4)).chunk(2)
    loss = (lower @ weight).pow(2).mean()
    upper.data.clamp_(-0.1, 0.1)
    opt.zero_grad()
    loss.backward()
    opt.step()
