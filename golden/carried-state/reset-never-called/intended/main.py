import torch
from torch import nn


class Neuron(nn.Linear):
    def __init__(self):
        super().__init__(4, 3)
        self.rest()

    def rest(self):
        self.potential = torch.zeros(3)

    def forward(self, current):
        self.potential = 0.9 * self.potential + super().forward(current)
        return self.potential.sigmoid()


neuron = Neuron()
optimizer = torch.optim.SGD(neuron.parameters(), lr=0.1)
for sample in torch.rand(3, 2, 4):
    rate = sum(neuron(current) for current in sample)
    optimizer.zero_grad()
    rate.pow(2).mean().backward()
    optimizer.step()
    neuron.rest()
