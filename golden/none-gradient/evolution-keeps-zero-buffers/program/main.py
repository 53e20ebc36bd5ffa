import torch
from torch import nn

policy = nn.Linear(3, 1, bias=False)
optimizer = torch.optim.Adam(policy.parameters(), lr=0.1)
policy.weight.grad = torch.zeros_like(policy.weight)
goal = torch.tensor([[1.0, -1.0, 0.5]])


def cost(weight):
    return (weight - goal).pow(2).sum().item()


for generation in range(4):
    optimizer.zero_grad(set_to_none=False)
    centre = policy.weight.detach()
    for noise in 0.1 * torch.randn(6, 1, 3):
        policy.weight.grad += (cost(centre + noise) - cost(centre - noise)) * noise
    optimizer.step()
    print(generation, cost(policy.weight))
