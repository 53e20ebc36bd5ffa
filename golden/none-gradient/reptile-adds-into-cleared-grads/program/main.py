import copy

import torch
from torch import nn


def adapt(model, slope):
    learner = copy.deepcopy(model)
    inner = torch.optim.SGD(learner.parameters(), lr=0.1)
    x = torch.randn(8, 1)
    inner.zero_grad()
    (learner(x) - slope * x).pow(2).mean().backward()
    inner.step()
    return learner


meta = nn.Linear(1, 1)
outer = torch.optim.SGD(meta.parameters(), lr=0.5)
for p in meta.parameters():
    p.grad = torch.zeros_like(p)

for round_index in range(3):
    outer.zero_grad()
    for slope in (1.0, 2.0):
        learner = adapt(meta, slope)
        for p, adapted in zip(meta.parameters(), learner.parameters()):
            p.grad += p.data - adapted.data
    outer.step()
    print(round_index, meta.weight.item())
