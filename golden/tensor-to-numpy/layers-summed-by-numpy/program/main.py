import numpy as np
import torch
from torch import nn


class Stack(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = nn.Linear(3, 3), nn.Linear(3, 3)
        self.gain = nn.Parameter(torch.ones(3))

    def forward(self, x):
        outputs = [self.first(x), self.second(x)]
        return self.gain * torch.as_tensor(np.sum(outputs, 0))


stack = Stack()
optimizer = torch.optim.SGD(stack.parameters(), lr=0.1)
for _ in range(4):
    optimizer.zero_grad()
    stack(torch.randn(8, 3)).pow(2).mean().backward()
    optimizer.step()
