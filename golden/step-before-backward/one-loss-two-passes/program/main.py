import torch
from torch import nn

encoder = nn.Sequential(nn.Linear(3, 5), nn.Tanh(), nn.Linear(5, 4))
head = nn.Sequential(nn.Linear(4, 5), nn.Tanh(), nn.Linear(5, 1))
encoder_opt = torch.optim.SGD(encoder.parameters(), lr=0.1)
head_opt = torch.optim.SGD(head.parameters(), lr=0.1)

for _ in range(4):
    loss = head(encoder(torch.randn(8, 3))).pow(2).mean()
    head_opt.zero_grad()
    loss.backward(retain_graph=True)
    head_opt.step()
    encoder_opt.zero_grad()
    loss.backward()
    encoder_opt.step()
