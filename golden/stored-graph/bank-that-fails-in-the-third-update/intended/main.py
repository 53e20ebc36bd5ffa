import torch
from torch import nn

users, items = nn.Linear(3, 3), nn.Sequential(nn.Linear(3, 3), nn.Tanh())
optimizer = torch.optim.SGD([*users.parameters(), *items.parameters()], lr=0.1)
table = torch.zeros(4, 3)
for row, x in enumerate(torch.randn(4, 3)):
    user, item = users(x), items(x)
    loss = (table.clone() @ user).logsumexp(0) - user @ items[0](x)
    table[row] = item.detach()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    print(loss.item())
