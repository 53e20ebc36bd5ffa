import torch
from torch import nn

encoder, bank = nn.Linear(5, 3), torch.rand(12, 3)
optimizer = torch.optim.SGD(encoder.parameters(), lr=0.1)
for rows in torch.arange(12).split(4):
    features = encoder(torch.rand(4, 5)).tanh()
    loss = nn.functional.cross_entropy(features @ bank.t(), rows)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    bank[rows] = features.detach()
    print(loss.item())
