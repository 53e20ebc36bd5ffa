import torch
from torch import nn

model = nn.Linear(5, 3)
criterion = nn.CrossEntropyLoss(reduction="none")
optimizer = torch.optim.SGD(model.parameters(), lr=0.2)
x, y = torch.randn(6, 5), torch.randint(3, (6,))
importance = torch.linspace(1, 2, 6)

for step in range(4):
    loss = criterion(model(x), y)
    optimizer.zero_grad()
    (loss * importance).mean().backward()
    optimizer.step()
    print(step, float(loss.data[0]), loss[0].item())
