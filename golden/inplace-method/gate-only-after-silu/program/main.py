import importlib

import torch

layers = importlib.import_module("layers")
for activation in ("relu", "silu"):
    block = layers.FeedForward(3, activation)
    optimizer = torch.optim.SGD(block.parameters(), lr=0.1)
    block(torch.randn(2, 3)).sum().backward()
    optimizer.step()
