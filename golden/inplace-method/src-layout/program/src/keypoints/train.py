import torch

from . import losses


def fit(steps):
    net = torch.nn.Sequential(torch.nn.Conv2d(1, 2, 3, padding=1), torch.nn.Sigmoid())
    opt = torch.optim.SGD(net.parameters(), lr=0.1)
    for _ in range(steps):
        target = (torch.rand(2, 2, 4, 4) > 0.8).float()
        loss = losses.focal_loss(net(torch.randn(2, 1, 4, 4)), target)
        opt.zero_grad()
        loss.backward()
        opt.step()
