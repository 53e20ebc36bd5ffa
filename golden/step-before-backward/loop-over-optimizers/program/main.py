import torch
from torch import nn

planner = nn.Sequential(nn.Linear(3, 5), nn.Tanh(), nn.Linear(5, 4))
worker = nn.Sequential(nn.Linear(4, 5), nn.Tanh(), nn.Linear(5, 1))
optimizers = [
    torch.optim.SGD(worker.parameters(), lr=0.1),
    torch.optim.SGD(planner.parameters(), lr=0.1),
]

for _ in range(4):
    plan = planner(torch.randn(8, 3))
    losses = [worker(plan).pow(2).mean(), worker(plan).abs().mean()]
    for optimizer, loss in zip(optimizers, losses):
        optimizer.zero_grad()
        loss.backward(retain_graph=True)
        optimizer.step()
