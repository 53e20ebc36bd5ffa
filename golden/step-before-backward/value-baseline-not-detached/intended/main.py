import torch
import torch.nn as nn

policy = nn.Linear(3, 2)
value = nn.Sequential(nn.Linear(3, 4), nn.Tanh(), nn.Linear(4, 1))
policy_opt = torch.optim.SGD(policy.parameters(), lr=0.1)
value_opt = torch.optim.SGD(value.parameters(), lr=0.1)

for step in range(3):
    obs, returns = torch.randn(8, 3), torch.randn(8)
    advantage = returns - value(obs).squeeze(1)
    advantage.pow(2).mean().backward(retain_graph=True)
    value_opt.step()
    value_opt.zero_grad()

    log_prob = policy(obs).log_softmax(1)[:, 0]
    (-log_prob * advantage.detach()).mean().backward()
    policy_opt.step()
    policy_opt.zero_grad()
