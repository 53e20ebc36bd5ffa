from argparse import Namespace

import torch
import torch.nn as nn

args = Namespace(retain_variables=True)
net = nn.Sequential(nn.Linear(4, 2), nn.Tanh())
opt = torch.optim.SGD(net.parameters(), lr=0.1)

for step in range(3):
    out = net(torch.randn(8, 4))
    opt.zero_grad()
    # was: backward(retain_variables=True)
    out.pow(2).mean().backward(retain_graph=args.retain_variables)
    out.abs().mean().backward()
    opt.step()
