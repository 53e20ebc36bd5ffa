import torch
from torch import nn


class Gate(nn.Module):
    def __init__(self):
        super().__init__()
        self.head = nn.Linear(3, 1)
        self.share = nn.Parameter(torch.zeros(3)).sigmoid()

    def open(self):
        self.share = torch.ones(3)

    def forward(self, x):
        self.share = self.share.to(x.device)
        return self.head(x * self.share)


model = Gate()
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for step in range(4):
    loss = model(torch.randn(6, 3)).pow(2).mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    print(step, loss.item())
