import torch
from torch import nn


class SharedNet(nn.Module):
    def __init__(self, tasks):
        super().__init__()
        self.body = nn.Linear(5, 6)
        self.heads = [nn.Linear(6, 1) for _ in range(tasks)]

    def head_parameters(self):
        return [p for head in self.heads for p in head.parameters()]

    def forward(self, x, task):
        return self.heads[task](self.body(x).relu())


net = SharedNet(tasks=2)
optimizers = [torch.optim.SGD(net.parameters(), lr=0.01),
              torch.optim.Adam(net.head_parameters(), lr=0.05)]
for step in range(6):
    loss = (net(torch.randn(8, 5), step % 2) - step % 2).pow(2).mean()
    for optimizer in optimizers:
        optimizer.zero_grad()
    loss.backward()
    for optimizer in optimizers:
        optimizer.step()
    print(step, loss.item())
