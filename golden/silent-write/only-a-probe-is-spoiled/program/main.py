import torch
from torch import nn

net, probe = nn.Linear(3, 1), nn.Linear(3, 1)
optimizer = torch.optim.SGD(net.parameters(), lr=0.1)
for _ in range(3):
    noise = torch.randn(4, 3)
    loss = net(torch.ones(4, 3)).pow(2).mean() + probe(noise).mean()
    noise.data.zero_()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    print(loss.item())
