import torch
from torch import nn

netG, netD = nn.Linear(2, 3), nn.Sequential(nn.Linear(3, 6), nn.ReLU(), nn.Linear(6, 1))
optG = torch.optim.RMSprop(netG.parameters(), lr=0.005)
optD = torch.optim.RMSprop(netD.parameters(), lr=0.005)
one = torch.tensor(1.0)
minus_one = one * -1

for it in range(4):
    netD.zero_grad()
    d_real = netD(torch.randn(8, 3) + 2).mean()
    d_real.backward(minus_one)
    d_fake = netD(netG(torch.randn(8, 2)).detach()).mean()
    d_fake.backward(one)
    optD.step()

    netG.zero_grad()
    g_score = netD(netG(torch.randn(8, 2))).mean()
    g_score.backward(minus_one)
    optG.step()
    print(it, (d_real - d_fake).item(), g_score.item())
