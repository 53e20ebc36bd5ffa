import torch
from torch import nn
import torch.nn.functional as F


class MultiHead(nn.Module):
    def __init__(self, tasks):
        super().__init__()
        self.trunk = nn.Linear(6, 8)
        self.heads = nn.ModuleList(nn.Linear(8, 1) for _ in range(tasks))

    def forward(self, x):
        shared = torch.tanh(self.trunk(x))
        return [head(shared).squeeze(1) for head in self.heads]


model = MultiHead(3)
optimizer = torch.optim.Adam(model.parameters(), lr=0.02)
x, targets = torch.randn(10, 6), torch.randn(3, 10)
for step in range(4):
    outputs = model(x)
    errors = [F.mse_loss(out, y) for out, y in zip(outputs, targets)]
    offsets = [out.mean().abs() for out in outputs]
    loss = torch.tensor(errors).mean() + 0.1 * torch.Tensor(offsets).sum()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    print(step, loss.item())
