import torch
from torch import nn

cell, head = nn.GRUCell(2, 4), nn.Linear(4, 1)
optimizer = torch.optim.SGD([*cell.parameters(), *head.parameters()], lr=0.1)
state = torch.zeros(3, 4)
for number, reading in enumerate(torch.rand(6, 3, 2)):
    state = cell(reading, state)
    loss = head(state).pow(2).mean()
    optimizer.zero_grad()
    loss.backward(retain_graph=True)
    optimizer.step()
    if number % 3 == 0:
        # Forget the older windows.
        state = state.detach()
    print(loss.item())
