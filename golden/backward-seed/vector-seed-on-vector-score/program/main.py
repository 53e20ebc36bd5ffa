import torch
from torch import nn

energy = nn.Sequential(nn.Linear(3, 6), nn.Softplus(), nn.Linear(6, 1))
optimizer = torch.optim.SGD(energy.parameters(), lr=0.05)
one = torch.FloatTensor([1])
minus_one = -one

for it in range(4):
    optimizer.zero_grad()
    on_data = energy(torch.randn(8, 3) + 1).mean(0)
    on_data.backward(one)
    on_noise = energy(torch.randn(8, 3)).mean().view(1)
    on_noise.backward(minus_one)
    optimizer.step()
    print(it, on_data.item(), on_noise.item())
