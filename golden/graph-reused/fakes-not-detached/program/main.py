import torch
import torch.nn as nn
import torch.nn.functional as F

netG = nn.Sequential(nn.Linear(2, 3), nn.Tanh())
netD = nn.Sequential(nn.Linear(3, 4), nn.LeakyReLU(0.2), nn.Linear(4, 1))
optG, optD = (torch.optim.SGD(net.parameters(), lr=0.1) for net in (netG, netD))

for step in range(3):
    netD.zero_grad()
    F.softplus(-netD(torch.randn(8, 3))).mean().backward()
    fake = netG(torch.randn(8, 2))
    F.softplus(netD(fake)).mean().backward()
    optD.step()

    netG.zero_grad()
    F.softplus(-netD(fake)).mean().backward()
    optG.step()
