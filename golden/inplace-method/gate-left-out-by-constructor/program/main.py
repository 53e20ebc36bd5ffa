import importlib

import torch

layers = importlib.import_module("LAYERS".swapcase())
for gated in (False, True):
    block = layers.FeedForward(3, gated)
    optimizer = torch.optim.SGD(block.parameters(), lr=0.1)
    block(torch.randn(2, 3)).sum().backward()
    optimizer.step()
