import torch
from torch import nn

backbone, head = nn.Linear(4, 6), nn.Linear(6, 1)
model = nn.Sequential(backbone, nn.Tanh(), head)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)


def batch_loss():
    x = torch.randn(8, 4)
    return (model(x) - x.sum(1, keepdim=True)).pow(2).mean()


for _ in range(2):
    model.zero_grad()
    batch_loss().backward()
    optimizer.step()

for _ in range(2):
    for p in model.parameters():
        p.grad = None
    batch_loss().backward()
    optimizer.step()

for _ in range(2):
    weights = list(model.parameters())
    for p, g in zip(weights, torch.autograd.grad(batch_loss(), weights)):
        p.grad = g.sign() * 0.1
    optimizer.step()

print(batch_loss().item(), head.weight.norm().item())
