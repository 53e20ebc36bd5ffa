import torch
from torch import distributions as D
from torch import nn

policy = nn.Linear(3, 3)
opt = torch.optim.SGD(policy.parameters(), lr=0.1)

for episode in range(3):
    position = torch.randn(8, 3)
    dist = D.Categorical(logits=policy(position))
    action = dist.sample()
    log_prob = dist.log_prob(action)
    action.sub_(1)  # the environment wants -1, 0 or 1
    reward = -(position[:, 0] + action).abs()
    loss = -(log_prob * reward).mean()
    opt.zero_grad()
    loss.backward()
    opt.step()
