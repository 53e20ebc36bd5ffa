import torch
import torch.nn as nn

net = nn.Linear(4, 4)
opt = torch.optim.SGD(net.parameters(), lr=0.1)

for step in range(3):
    batch = torch.rand(8, 4)
    for column in batch.unbind(1):
        column -= column.mean()
    query, key = torch.tensor_split(net(batch), 2, dim=1)
    query *= 0.5
    loss = (query + key).pow(2).mean()
    opt.zero_grad()
    loss.backward()
    opt.step()
