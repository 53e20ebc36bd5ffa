import torch
from torch import nn


def sample(mean, log_spread):
    return mean + torch.randn_like(mean) * log_spread.exp()


net, log_spread = nn.Linear(3, 2), nn.Parameter(torch.zeros(2))
optimizer = torch.optim.SGD([*net.parameters(), log_spread], lr=0.1)
for _ in range(4):
    optimizer.zero_grad()
    sample(net(torch.randn(8, 3)), log_spread).pow(2).mean().backward()
    optimizer.step()
