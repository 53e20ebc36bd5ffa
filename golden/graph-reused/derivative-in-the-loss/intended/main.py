import torch
from torch import nn

cooling = nn.Sequential(nn.Linear(1, 6), nn.Tanh(), nn.Linear(6, 1))
optimizer = torch.optim.SGD(cooling.parameters(), lr=0.1)
for _ in range(3):
    time = torch.rand(8, 1, requires_grad=True)
    heat = cooling(time)
    (slope,) = torch.autograd.grad(heat.sum(), time, create_graph=True)
    loss = (slope + heat).pow(2).mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    print(loss.item())
