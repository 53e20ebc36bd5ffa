import torch
from torch import nn


def add_gradient_noise(model, std):
    for p in model.parameters():
        p.grad += std * torch.randn_like(p)


model = nn.Sequential(nn.Linear(4, 5), nn.Tanh(), nn.Linear(5, 1))
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
x, y = torch.randn(10, 4), torch.randn(10, 1)
for step in range(5):
    optimizer.zero_grad()
    loss = nn.functional.mse_loss(model(x), y)
    loss.backward()
    add_gradient_noise(model, 0.1 / (1 + step))
    optimizer.step()
    print(step, loss.item())
