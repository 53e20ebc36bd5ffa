import torch
from torch import nn


class Kernel(nn.Module):
    def __init__(self, device):
        super().__init__()
        self.head = nn.Linear(3, 1)
        self.free = nn.Parameter(torch.zeros(3, device=device))

    def forward(self, x):
        return self.head(torch.exp(-x.pow(2) / nn.functional.softplus(self.free)))


model = Kernel("cpu")
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for step in range(4):
    loss = (model(torch.randn(6, 3)) - 1).pow(2).mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    print(step, loss.item(), nn.functional.softplus(model.free).tolist())
