import torch
from torch import nn


def update(model, optimizer, x, y, weights):
    optimizer.zero_grad()
    per_sample = nn.functional.cross_entropy(model(x), y, reduction="none")
    per_sample.backward(weights / weights.sum())
    entropy = torch.distributions.Categorical(logits=model(x)).entropy().mean()
    entropy.backward(torch.tensor(-0.1))
    optimizer.step()
    return per_sample.mean().item(), entropy.item()


model = nn.Linear(4, 3)
optimizer = torch.optim.SGD(model.parameters(), lr=0.2)
for _ in range(4):
    print(*update(model, optimizer, torch.randn(6, 4), torch.randint(3, (6,)), torch.rand(6)))
