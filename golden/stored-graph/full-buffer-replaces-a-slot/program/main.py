import torch
from torch import nn


class Buffer:
    def __init__(self):
        self.items = []

    def add(self, step, x, output):
        if len(self.items) < 6:
            self.items.append((x, output))
        else:
            self.items[step % 6] = (x, output)


net = nn.Sequential(nn.Linear(3, 4), nn.Tanh(), nn.Linear(4, 2))
optimizer = torch.optim.SGD(net.parameters(), lr=0.1)
buffer = Buffer()
for step in range(9):
    x = torch.randn(4, 3)
    output = net(x)
    loss = output.pow(2).mean()
    if buffer.items:
        old_x, old_output = buffer.items[0]
        loss = loss + (net(old_x) - old_output).pow(2).mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    buffer.add(step, x, output)
    print(round(loss.item(), 4))
