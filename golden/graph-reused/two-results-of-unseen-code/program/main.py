import torch
from torch import nn
from torch.utils._pytree import tree_map

left, right = nn.Linear(3, 1), nn.Linear(3, 1)
optimizer = torch.optim.SGD([*left.parameters(), *right.parameters()], lr=0.1)
for _ in range(3):
    x = torch.randn(4, 3)
    one, other = tree_map(torch.tanh, (left(x), right(x)))
    optimizer.zero_grad()
    one.mean().backward()
    other.mean().backward()
    optimizer.step()
    print(one.mean().item())
