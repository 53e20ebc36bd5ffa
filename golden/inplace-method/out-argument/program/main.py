import torch
import torch.nn as nn

encoder = nn.Linear(4, 4)
opt = torch.optim.SGD(encoder.parameters(), lr=0.1)

for step in range(3):
    x = torch.randn(8, 4)
    noise = torch.rand(8, 4)
    first = encoder(x) * noise
    torch.sub(torch.ones(8, 4), noise, out=noise)
    second = encoder(x) * noise
    loss = (first - second).pow(2).mean()
    opt.zero_grad()
    loss.backward()
    opt.step()
