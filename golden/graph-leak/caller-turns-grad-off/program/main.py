import torch
from torch import nn


def score(model, batches):
    total = 0
    for x in batches:
        total += nn.functional.l1_loss(model(x), x)
    return total / len(batches)


model = nn.Linear(4, 4)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
held_out, seen = torch.randn(3, 5, 4), torch.zeros(())
for epoch in range(3):
    x = torch.randn(5, 4)
    loss = nn.functional.l1_loss(model(x), x)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    seen += loss.detach()
    with torch.no_grad():
        result = score(model, held_out)
    print(result.item(), float(result.requires_grad), float(seen.requires_grad))
