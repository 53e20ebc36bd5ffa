import torch
import torch.nn as nn
from accelerate import Accelerator

accelerator = Accelerator(cpu=True, gradient_accumulation_steps=1)
policy, reward = nn.Linear(3, 2), nn.Sequential(nn.Linear(2, 4), nn.Tanh(), nn.Linear(4, 1))
policy_opt = torch.optim.SGD(policy.parameters(), lr=0.1)
reward_opt = torch.optim.SGD(reward.parameters(), lr=0.1)
policy, reward, policy_opt, reward_opt = accelerator.prepare(policy, reward, policy_opt, reward_opt)

for step in range(3):
    with accelerator.accumulate(policy, reward):
        policy_loss = -reward(policy(torch.randn(8, 3))).mean()
        reward_loss = (reward(torch.randn(8, 2)) - torch.rand(8, 1)).pow(2).mean()

        reward_opt.zero_grad()
        accelerator.backward(reward_loss)
        reward_opt.step()

        policy_opt.zero_grad()
        accelerator.backward(policy_loss)
        policy_opt.step()
