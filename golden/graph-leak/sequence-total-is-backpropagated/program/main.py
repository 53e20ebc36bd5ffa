import torch
from torch import nn

cell, readout = nn.GRUCell(2, 5), nn.Linear(5, 2)
optimizer = torch.optim.Adam([*cell.parameters(), *readout.parameters()], lr=0.02)

for sequence in torch.randn(3, 5, 4, 2):
    hidden, total, states = torch.zeros(4, 5), 0, []
    for current, following in zip(sequence[:-1], sequence[1:]):
        hidden = cell(current, hidden)
        states.append(hidden)
        total += (readout(hidden) - following).pow(2).mean()
    objective = total + 0.01 * torch.stack(states).pow(2).mean()
    optimizer.zero_grad()
    objective.backward()
    optimizer.step()
    print(total.item(), float(total.requires_grad))
