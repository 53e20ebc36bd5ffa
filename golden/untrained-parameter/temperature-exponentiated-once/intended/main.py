import torch
from torch import nn


class Matcher(nn.Module):
    def __init__(self):
        super().__init__()
        self.left, self.right = nn.Linear(3, 4), nn.Linear(3, 4)
        self.t = nn.Parameter(torch.tensor(0.5))

    def forward(self, a, b):
        return torch.exp(self.t) * self.left(a) @ self.right(b).t()


model = Matcher()
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for step in range(4):
    loss = nn.functional.cross_entropy(model(*torch.randn(2, 5, 3)), torch.arange(5))
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    print(step, loss.item())
