import torch
from torch import nn


def perturb(model):
    with torch.no_grad():
        for weight in model.parameters():
            weight.add_(0.01 * weight.grad.sign())


model = nn.Sequential(nn.Linear(3, 4), nn.Tanh(), nn.Linear(4, 1))
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for batch in torch.rand(4, 5, 3):
    output = model(batch)
    optimizer.zero_grad()
    model(batch).abs().mean().backward()
    perturb(model)
    output.pow(2).mean().backward()
    optimizer.step()
