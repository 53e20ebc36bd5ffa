"""The merge operation is looked up by a name that is only known at run time."""
import json

import torch
from torch import nn

CONFIG = json.loads('{"activation": "sigmoid"}')

torch.manual_seed(0)
layer = nn.Linear(4, 4)
optimizer = torch.optim.SGD(layer.parameters(), lr=0.1)
activation = getattr(torch, CONFIG["activation"])

for step in range(4):
    x = torch.randn(8, 4)
    out = activation(layer(x))
    out = out + x  # bug: augmented-assign, safe
    loss = out.pow(2).mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    print(step, loss.item())
