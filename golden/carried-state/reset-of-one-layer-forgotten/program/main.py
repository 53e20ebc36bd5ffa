import torch
from torch import nn


class Leaky(nn.Module):
    def __init__(self):
        super().__init__()
        self.weights, self.potential = nn.Linear(3, 3), 0

    def reset(self):
        self.potential = 0

    def forward(self, x):
        self.potential = 0.9 * self.potential + self.weights(x)
        return self.potential.sigmoid()


first, second = Leaky(), Leaky()
optimizer = torch.optim.SGD([*first.parameters(), *second.parameters()], lr=0.1)
for sequence in torch.randn(3, 2, 3):
    first.reset()
    loss = sum(second(first(x)).sum() for x in sequence)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    print(loss.item())
