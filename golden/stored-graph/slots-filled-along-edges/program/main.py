import ast

import torch
from torch import nn

edges = ast.literal_eval("[[0, 1], [1, 2]]")
layer = nn.Linear(3, 3)
optimizer = torch.optim.SGD(layer.parameters(), lr=0.1)
values = [torch.ones(3) for _ in range(len(edges) + 1)]
for _ in range(3):
    for source, target in edges:
        values[target] = layer(values[source]).tanh()
    loss = values[target].sum()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    print(loss.item())
