import torch
import torch.nn as nn

net = nn.Sequential(nn.Linear(3, 4), nn.Tanh(), nn.Linear(4, 2))
opt = torch.optim.SGD(net.parameters(), lr=0.1)

for step in range(3):
    x = torch.randn(8, 3)
    out = net(x)

    opt.zero_grad()
    out[:, 0].pow(2).mean().backward(retain_graph=True)
    opt.step()

    opt.zero_grad()
    out[:, 1].abs().mean().backward()
    opt.step()
