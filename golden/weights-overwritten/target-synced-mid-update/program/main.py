import copy

import torch
import torch.nn as nn
import torch.nn.functional as F


class Agent:
    def __init__(self):
        self.q = nn.Sequential(nn.Linear(3, 6), nn.ReLU(), nn.Linear(6, 2))
        self.q_target = copy.deepcopy(self.q)
        self.opt = torch.optim.SGD(self.q.parameters(), lr=0.1)
        self.updates = 0

    def learn(self, obs, action, reward, next_obs):
        target = reward + 0.9 * self.q_target(next_obs).max(1).values
        loss = F.smooth_l1_loss(self.q(obs).gather(1, action).squeeze(1), target)
        self.updates += 1
        if self.updates % 2 == 0:
            self.q_target.load_state_dict(self.q.state_dict())
        self.opt.zero_grad()
        loss.backward()
        self.opt.step()


agent = Agent()
for step in range(4):
    agent.learn(torch.randn(8, 3), torch.randint(2, (8, 1)), torch.randn(8), torch.randn(8, 3))
