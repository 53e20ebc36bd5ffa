import torch
import torch.nn as nn
import torch.nn.functional as F

model = nn.Linear(4, 3)
opt = torch.optim.SGD(model.parameters(), lr=0.1)


def pgd(x, y, eps=0.1, steps=3):
    delta = torch.zeros_like(x, requires_grad=True)
    for _ in range(steps):
        (grad,) = torch.autograd.grad(F.cross_entropy(model(x + delta), y), delta)
        delta.data += 0.05 * grad.sign()
        delta.data.clamp_(-eps, eps)
    return (x + delta).detach()


for step in range(3):
    x, y = torch.randn(8, 4), torch.randint(3, (8,))
    loss = F.cross_entropy(model(pgd(x, y)), y)
    opt.zero_grad()
    loss.backward()
    opt.step()
