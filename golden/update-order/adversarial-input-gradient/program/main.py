import torch
from torch import nn

from perturb import fgsm

model = nn.Sequential(nn.Linear(6, 8), nn.ReLU(), nn.Linear(8, 2))
criterion = nn.CrossEntropyLoss()
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)

for step in range(4):
    x, y = torch.randn(8, 6), torch.randint(2, (8,))
    harder = fgsm(model, criterion, x, y)
    optimizer.zero_grad()
    loss = criterion(model(harder), y)
    loss.backward()
    optimizer.step()
    print(step, loss.item())
