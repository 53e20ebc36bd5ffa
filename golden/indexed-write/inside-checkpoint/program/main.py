import torch
import torch.nn as nn
import torch.utils.checkpoint as cp

embed, query = nn.Linear(3, 4), nn.Linear(4, 4)
opt = torch.optim.SGD([*embed.parameters(), *query.parameters()], lr=0.1)


def attend(nodes):
    attention = torch.softmax(query(nodes) @ nodes.t(), dim=-1)
    own = torch.arange(len(nodes))
    attention[own, own] = 0
    return attention @ nodes


for step in range(3):
    out = cp.checkpoint(attend, embed(torch.randn(5, 3)), use_reentrant=True)
    loss = out.pow(2).mean()
    opt.zero_grad()
    loss.backward()
    opt.step()
