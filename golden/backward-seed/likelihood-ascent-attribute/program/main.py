import torch
from torch import nn


class DensityFit:
    def __init__(self):
        self.mean = nn.Parameter(torch.zeros(2))
        self.log_std = nn.Parameter(torch.zeros(2))
        self.optimizer = torch.optim.Adam([self.mean, self.log_std], lr=0.1)
        self.direction = -torch.ones(1)

    def step(self, samples):
        dist = torch.distributions.Normal(self.mean, self.log_std.exp())
        likelihood = dist.log_prob(samples).sum()
        self.optimizer.zero_grad()
        likelihood.backward(gradient=self.direction)
        self.optimizer.step()
        return likelihood.item()


fit = DensityFit()
for _ in range(5):
    print(fit.step(torch.randn(10, 2) + 3))
