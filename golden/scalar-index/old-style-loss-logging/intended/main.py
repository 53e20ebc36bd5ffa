import torch
from torch import nn


def train(model, batches):
    criterion = nn.NLLLoss()
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    total, correct = 0.0, 0
    for x, y in batches:
        optimizer.zero_grad()
        output = model(x)
        loss = criterion(output, y)
        loss.backward()
        optimizer.step()
        hits = output.max(1)[1].eq(y).sum()
        total += loss.item()
        correct += hits.item()
    return total / len(batches), correct


data = [(torch.randn(6, 4), torch.randint(3, (6,))) for _ in range(4)]
print(*train(nn.Sequential(nn.Linear(4, 3), nn.LogSoftmax(dim=1)), data))
