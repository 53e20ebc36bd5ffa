"""One function that saves is named by a setting, and the other is compiled from a string."""
import ast

import torch
from torch import nn

CONFIG = ast.literal_eval("{'activation': 'sigmoid', 'score': 'lambda v: v.sin().sum(1)'}")

torch.manual_seed(0)
layer, head = nn.Linear(4, 4), nn.Linear(4, 3)
optimizer = torch.optim.SGD([*layer.parameters(), *head.parameters()], lr=0.1)
activation, score = getattr(torch, CONFIG["activation"]), eval(CONFIG["score"])

for step in range(4):
    x = torch.randn(8, 4)
    out = activation(layer(x))
    out = out + x  # bug: augmented-assign, unsafe
    values = head(out)
    scores = score(values)
    values = values.clone()
    values[:, 0] = 0.0  # bug: indexed-write, unsafe
    loss = scores.mean() + values.pow(2).mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    print(step, loss.item())
