import torch
from torch import nn
from torch.utils._pytree import tree_map

cell = nn.GRUCell(3, 3)
optimizer = torch.optim.SGD(cell.parameters(), lr=0.1)
state = torch.zeros(2, 3)
for _ in range(3):
    state = cell(torch.randn(2, 3), state)
    loss = state.pow(2).mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    state = tree_map(torch.Tensor.detach, state)
    print(loss.item())
