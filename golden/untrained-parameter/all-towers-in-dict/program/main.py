import torch
from torch import nn


class LateFusion(nn.Module):
    def __init__(self, sizes):
        super().__init__()
        self.towers = {name: nn.Linear(size, 2) for name, size in sizes.items()}

    def forward(self, batch):
        return sum(self.towers[name](value) for name, value in batch.items())


sizes = {"audio": 4, "text": 6}
model = LateFusion(sizes)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for step in range(4):
    batch = {name: torch.randn(8, size) for name, size in sizes.items()}
    loss = nn.functional.cross_entropy(model(batch), torch.randint(2, (8,)))
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    print(step, loss.item())
