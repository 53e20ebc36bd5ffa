import torch
from torch import nn


class Mixer(nn.Module):
    def __init__(self, smooth):
        super().__init__()
        self.smooth, self.fc = smooth, nn.Linear(3, 3)

    def forward(self, x):
        if self.smooth:
            h = torch.tanh(self.fc(x))
        else:
            h = torch.relu(self.fc(x))
        seen = h
        h += x
        return h * seen


net = Mixer(smooth=True)
optimizer = torch.optim.SGD(net.parameters(), lr=0.1)
for _ in range(4):
    optimizer.zero_grad()
    net(torch.randn(8, 3)).pow(2).mean().backward()
    optimizer.step()
