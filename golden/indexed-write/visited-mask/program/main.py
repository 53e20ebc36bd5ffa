import torch
import torch.nn as nn
from torch.distributions import Categorical

pointer = nn.Linear(2, 1)
opt = torch.optim.SGD(pointer.parameters(), lr=0.1)

for step in range(3):
    cities = torch.rand(4, 5, 2)
    visited = torch.zeros(4, 5, dtype=torch.bool)
    rows, log_probs, tour = torch.arange(4), [], []
    for _ in range(4):
        dist = Categorical(logits=pointer(cities).squeeze(-1).masked_fill(visited, -1e9))
        city = dist.sample()
        log_probs.append(dist.log_prob(city))
        tour.append(cities[rows, city])
        visited[rows, city] = True
    length = torch.stack(tour).diff(dim=0).norm(dim=-1).sum(0)
    loss = (torch.stack(log_probs).sum(0) * length).mean()
    opt.zero_grad()
    loss.backward()
    opt.step()
