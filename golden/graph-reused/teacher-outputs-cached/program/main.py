import torch
from torch import nn


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.body, self.head = nn.Linear(3, 4), nn.Linear(4, 2)

    def forward(self, x):
        features = torch.tanh(self.body(x))
        return self.head(features), features


teacher, student = Net(), Net()
optimizer = torch.optim.SGD(student.parameters(), lr=0.1)
batches = [torch.randn(5, 3) for _ in range(2)]
targets = [teacher(x) for x in batches]
for epoch in range(3):
    for x, (wanted_logits, wanted_features) in zip(batches, targets):
        logits, features = student(x)
        loss = (logits - wanted_logits).pow(2).mean() + (features - wanted_features).pow(2).mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    print(round(loss.item(), 4))
