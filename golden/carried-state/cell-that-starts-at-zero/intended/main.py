import torch
from torch import nn

recur, embed = nn.Linear(4, 4), nn.Linear(2, 4)
optimizer = torch.optim.SGD([*recur.parameters(), *embed.parameters()], lr=0.1)
state = torch.zeros(3, 4)
for _ in range(6):
    state = torch.tanh(recur(state) + embed(torch.rand(3, 2)))
    loss = state.pow(2).mean()
    optimizer.zero_grad()
    loss.backward(retain_graph=True)
    optimizer.step()
    state = state.detach()
    print(loss.item())
