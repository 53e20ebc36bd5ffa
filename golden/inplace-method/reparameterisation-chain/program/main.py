import torch
import torch.nn as nn
from torch.autograd import Variable

fc_mu, fc_logvar = nn.Linear(4, 2), nn.Linear(4, 2)
opt = torch.optim.SGD(list(fc_mu.parameters()) + list(fc_logvar.parameters()), lr=0.1)

for step in range(3):
    x = Variable(torch.randn(8, 4))
    mu, logvar = fc_mu(x), fc_logvar(x)
    std = logvar.mul(0.5).exp_()
    eps = Variable(std.data.new(std.size()).normal_())
    z = eps.mul(std).add_(mu)
    kld = mu.pow(2).add_(logvar.exp()).mul_(-1).add_(1).add_(logvar)
    loss = z.pow(2).mean() + torch.sum(kld).mul_(-0.5)
    opt.zero_grad()
    loss.backward()
    opt.step()
