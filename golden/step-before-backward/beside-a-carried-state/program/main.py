import torch
from torch import nn

world, policy = nn.Linear(2, 2), nn.Linear(2, 2)
world_optimizer = torch.optim.SGD(world.parameters(), lr=0.1)
policy_optimizer = torch.optim.SGD(policy.parameters(), lr=0.1)
state = torch.ones(2)
for observed in torch.randn(3, 2):
    error = (world(observed) - observed).pow(2).sum()
    state = world(policy(state)).tanh()
    cost = state.pow(2).sum()

    world_optimizer.zero_grad()
    error.backward()
    world_optimizer.step()

    policy_optimizer.zero_grad()
    cost.backward()
    policy_optimizer.step()
    print(cost.item())
