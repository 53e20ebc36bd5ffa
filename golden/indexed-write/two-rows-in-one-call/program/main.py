import torch
from torch import nn

cells = nn.ModuleList([nn.GRUCell(4, 4), nn.GRUCell(4, 4)])
optimizer = torch.optim.SGD(cells.parameters(), lr=0.1)
for sequence in torch.rand(3, 3, 2, 4):
    states = torch.zeros(2, 2, 4)
    for below in sequence:
        for level, cell in enumerate(cells):
            states[level] = cell(below, states[level])
            below = states[level]
    optimizer.zero_grad()
    states[-1].pow(2).mean().backward()
    optimizer.step()
