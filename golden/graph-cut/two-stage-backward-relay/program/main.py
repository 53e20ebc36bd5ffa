import torch
from torch import nn


class Pipeline:
    def __init__(self):
        self.front = nn.Sequential(nn.Linear(5, 6), nn.Tanh())
        self.back = nn.Linear(6, 2)
        weights = [*self.front.parameters(), *self.back.parameters()]
        self.optimizer = torch.optim.SGD(weights, lr=0.1)

    def step(self, x, y):
        self.optimizer.zero_grad()
        sent = self.front(x)
        received = sent.detach().requires_grad_(True)
        loss = nn.functional.cross_entropy(self.back(received), y)
        loss = loss + 0.01 * received.pow(2).mean()
        loss.backward()
        sent.backward(received.grad)
        self.optimizer.step()
        return loss.item(), self.front[0].weight.grad.norm().item()


pipeline = Pipeline()
for _ in range(4):
    print(*pipeline.step(torch.randn(8, 5), torch.randint(2, (8,))))
