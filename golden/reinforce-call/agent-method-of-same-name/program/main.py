import torch
from torch import nn


class Agent:
    def __init__(self):
        self.policy = nn.Linear(3, 2)
        self.optimizer = torch.optim.Adam(self.policy.parameters(), lr=0.05)

    def act(self, state):
        dist = torch.distributions.Categorical(logits=self.policy(state))
        action = dist.sample()
        self.log_prob = dist.log_prob(action)
        return action

    def reinforce(self, reward):
        loss = -(self.log_prob * reward).mean()
        self.optimizer.zero_grad()
        loss.backward()
        self.optimizer.step()
        return loss.item()


agent = Agent()
for episode in range(4):
    state = torch.randn(8, 3)
    reward = (agent.act(state) == (state[:, 0] > 0)).float()
    print(episode, agent.reinforce(reward - 0.5))
