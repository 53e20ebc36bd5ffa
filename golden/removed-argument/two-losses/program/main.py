import torch
import torch.nn as nn
from torch.autograd import Variable

net = nn.Sequential(nn.Linear(4, 2), nn.Tanh())
opt = torch.optim.SGD(net.parameters(), lr=0.1)

for step in range(3):
    out = net(Variable(torch.randn(8, 4)))
    opt.zero_grad()
    out.pow(2).mean().backward(retain_variables=True)  # the penalty needs it too
    out.abs().mean().backward()
    opt.step()
