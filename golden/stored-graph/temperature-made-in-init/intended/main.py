import torch
from torch import nn


class Agent:
    def __init__(self):
        self.critic = nn.Linear(3, 1)
        self.log_alpha = torch.zeros(1, requires_grad=True)
        self.optimizer = torch.optim.SGD([*self.critic.parameters(), self.log_alpha], lr=0.1)

    def update(self, state, log_prob):
        self.alpha = self.log_alpha.exp()
        with torch.no_grad():
            target = 1 - self.alpha * log_prob
        loss = (self.critic(state) - target).pow(2).mean() - (self.alpha * (log_prob - 1)).mean()
        self.optimizer.zero_grad()
        loss.backward()
        self.optimizer.step()
        return loss.item()


agent = Agent()
for step in range(3):
    print(round(agent.update(torch.randn(4, 3), torch.randn(4, 1)), 4))
