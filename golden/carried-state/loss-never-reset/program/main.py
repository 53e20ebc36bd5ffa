import torch
import torch.nn as nn

net = nn.Sequential(nn.Linear(3, 4), nn.Tanh(), nn.Linear(4, 1))
opt = torch.optim.SGD(net.parameters(), lr=0.1)

loss = 0
for epoch in range(3):
    for x in torch.randn(2, 8, 3):
        loss = loss + net(x).pow(2).mean()
    opt.zero_grad()
    loss.backward()
    opt.step()
