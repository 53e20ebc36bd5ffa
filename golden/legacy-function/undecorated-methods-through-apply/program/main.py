import torch
from torch import nn


class RoundThrough(torch.autograd.Function):
    def forward(self, x):
        return torch.round(x * 4) / 4

    def backward(self, grad):
        return grad


layer = nn.Linear(4, 2)
optimizer = torch.optim.SGD(layer.parameters(), lr=0.2)
x, y = torch.randn(8, 4), torch.randn(8, 2)
for step in range(4):
    output = nn.functional.linear(x, RoundThrough.apply(layer.weight), layer.bias)
    loss = (output - y).pow(2).mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    print(step, loss.item())
