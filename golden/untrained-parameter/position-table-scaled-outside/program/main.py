import torch
from torch import nn


class PatchClassifier(nn.Module):
    def __init__(self, patches=4, width=6):
        super().__init__()
        self.project = nn.Linear(3, width)
        self.position = nn.Parameter(torch.randn(1, patches, width)) * 0.02
        self.head = nn.Linear(width, 2)

    def forward(self, patches):
        return self.head((self.project(patches) + self.position).tanh().mean(1))


model = PatchClassifier()
optimizer = torch.optim.AdamW(model.parameters(), lr=0.01)
for step in range(4):
    loss = nn.functional.cross_entropy(model(torch.randn(5, 4, 3)), torch.randint(2, (5,)))
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    print(step, loss.item())
