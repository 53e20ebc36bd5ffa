import argparse

import torch
from torch import nn

parser = argparse.ArgumentParser()
parser.add_argument("--epochs", type=int, default=6)
parser.add_argument("--mixup-epochs", type=int, default=2)
args = parser.parse_args()

model, criterion = nn.Linear(5, 3), nn.CrossEntropyLoss()
optimizer = torch.optim.SGD(model.parameters(), lr=0.2)
x, y = torch.randn(10, 5), torch.randint(3, (10,))
for epoch in range(args.epochs):
    optimizer.zero_grad()
    if epoch < args.mixup_epochs:
        order = torch.randperm(10)
        out = model(0.7 * x + 0.3 * x[order])
        loss = 0.7 * criterion(out, y) + 0.3 * criterion(out, y[order])
    else:
        loss = criterion(model(x), y)
    loss.backward()
    optimizer.step()
    print(epoch, loss.item())
