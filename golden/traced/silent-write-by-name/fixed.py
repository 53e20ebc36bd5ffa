"""Noise is added through `.data` to the output of an activation that is chosen at run time."""
import os

import torch
from torch import nn

torch.manual_seed(0)
layer = nn.Linear(4, 4)
optimizer = torch.optim.SGD(layer.parameters(), lr=0.1)
squash = vars(torch)[os.path.basename("activations/tanh")]

for step in range(4):
    signal = squash(layer(torch.randn(8, 4)))
    signal = signal + 0.3 * torch.randn(8, 4)  # bug: silent-write, unsafe
    loss = (signal - 1).pow(2).mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    print(step, loss.item())
