import torch
from torch import nn

model = nn.Linear(4, 1)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
total = 0
for tasks in torch.rand(3, 2, 5, 4):
    for task in tasks:
        total += model(task).pow(2).mean()
    print(total.item())
    optimizer.zero_grad()
    total.backward()
    optimizer.step()
    total = 0
