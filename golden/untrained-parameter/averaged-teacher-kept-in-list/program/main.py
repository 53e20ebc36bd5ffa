import copy

import torch
from torch import nn


class MeanTeacher(nn.Module):
    def __init__(self):
        super().__init__()
        self.student = nn.Linear(5, 3)
        self.shadow = [copy.deepcopy(self.student).requires_grad_(False)]

    @torch.no_grad()
    def follow(self, rate=0.1):
        for slow, fast in zip(self.shadow[0].parameters(), self.student.parameters()):
            slow.lerp_(fast, rate)

    def forward(self, x, y):
        logits = self.student(x + 0.1 * torch.randn_like(x))
        agreement = (logits - self.shadow[0](x)).pow(2).mean()
        return nn.functional.cross_entropy(logits, y) + agreement


model = MeanTeacher()
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for step in range(4):
    loss = model(torch.randn(8, 5), torch.randint(3, (8,)))
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    model.follow()
    print(step, loss.item())
