from collections import defaultdict

import torch
from torch import nn

trunk, depth_head, edge_head = nn.Linear(6, 8), nn.Linear(8, 1), nn.Linear(8, 1)
optimizer = torch.optim.Adam(nn.ModuleList([trunk, depth_head, edge_head]).parameters())
history = defaultdict(list)

for step in range(4):
    shared = trunk(torch.randn(5, 6)).relu()
    losses = {
        "depth": (depth_head(shared) - 1).abs().mean(),
        "edge": edge_head(shared).pow(2).mean(),
    }
    optimizer.zero_grad()
    for name, value in losses.items():
        value.backward(retain_graph=True)
        history[name].append(value)
    optimizer.step()

for name, values in history.items():
    curve = torch.stack(values)
    print(name, curve.mean().item(), float(curve.requires_grad))
