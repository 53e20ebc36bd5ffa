import torch
import torch.nn as nn
import torch.nn.functional as F

G, D = nn.Linear(2, 3), nn.Sequential(nn.Linear(3, 4), nn.Tanh(), nn.Linear(4, 1))
opt_G, opt_D = torch.optim.SGD(G.parameters(), lr=0.1), torch.optim.SGD(D.parameters(), lr=0.1)


def soft_labels(value):
    return value + 0.1 * torch.rand(8, 1)


for step in range(3):
    fake = G(torch.randn(8, 2))
    fooled, caught = D(fake), D(fake.detach())

    opt_D.zero_grad()
    F.binary_cross_entropy_with_logits(caught, soft_labels(0.0)).backward()
    opt_D.step()

    opt_G.zero_grad()
    F.binary_cross_entropy_with_logits(fooled, soft_labels(0.9)).backward()
    opt_G.step()
