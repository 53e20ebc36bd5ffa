import copy

import torch
from torch import nn


class Client:
    def __init__(self, server, mu=0.5, l1=0.01):
        self.model = copy.deepcopy(server)
        self.anchor = copy.deepcopy(server.state_dict())
        self.optimizer = torch.optim.SGD(self.model.parameters(), lr=0.2)
        self.mu, self.l1 = mu, l1

    def proximal(self):
        total = 0.0
        for name, value in self.model.state_dict().items():
            total = total + (value - self.anchor[name]).pow(2).sum()
        return total

    def sparsity(self):
        return sum(p.data.abs().sum() for p in self.model.parameters())

    def update(self, x, y):
        loss = nn.functional.cross_entropy(self.model(x), y)
        loss = loss + self.mu * self.proximal() + self.l1 * self.sparsity()
        self.optimizer.zero_grad()
        loss.backward()
        self.optimizer.step()
        return loss.item()


client = Client(nn.Linear(5, 3))
for _ in range(5):
    print(client.update(torch.randn(8, 5), torch.randint(3, (8,))))
