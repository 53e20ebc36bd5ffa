import torch
import torch.nn as nn

net = nn.Sequential(nn.Linear(1, 4), nn.Tanh(), nn.Linear(4, 1))
opt = torch.optim.LBFGS(net.parameters(), lr=0.1, max_iter=3)
t = torch.linspace(0, 1, 8).unsqueeze(1).requires_grad_()


def closure():
    opt.zero_grad()
    u = net(t)
    (du,) = torch.autograd.grad(u.sum(), t, create_graph=True)
    loss = (du + u).pow(2).mean() + (u[0] - 1).pow(2).sum()
    loss.backward()
    return loss


for step in range(2):
    print(opt.step(closure).item())
