"""Noise is added through `.data` to the output of an activation that is chosen at run time."""
import os

import torch
from torch import nn

torch.manual_seed(0)
layer = nn.Linear(4, 4)
squash = vars(torch)[os.path.basename("activations/tanh")]

for step in range(4):
    signal = squash(layer(torch.randn(8, 4)))
    signal = signal + 0.3 * torch.randn(8, 4)  # bug: silent-write, unsafe
    loss = (signal - 1).pow(2).mean()
    layer.zero_grad()
    loss.backward()
    with torch.no_grad():
        layer.weight -= 0.1 * layer.weight.grad
    print(step, loss.item())
